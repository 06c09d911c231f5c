"""Writing LLVM IR as text, which is ten times quicker than building it from objects."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ftrans import promotion
from ftrans.backends.cpu.target import Target
from ftrans.promotion import DType

POINTER = np.dtype(np.object_)  # stands for LLVM's `ptr`
_TYPES = {dtype: f"i{8 * dtype.itemsize}" for dtype in promotion.KINDS} | {
    promotion.bool_: "i1",
    promotion.float32: "float",
    promotion.float64: "double",
    POINTER: "ptr",
}


def type_name(dtype: DType, width: int = 1) -> str:
    """Keys and 16-bit floats are held as their bits."""
    return _TYPES[dtype] if width == 1 else f"<{width} x {_TYPES[dtype]}>"


class Scope:
    """The body of a function or a loop. Code added to it runs before any loop still open in it."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.lines: list[str] = []


ANYWHERE = Scope(-1)


class Value(NamedTuple):
    text: str
    dtype: DType
    width: int = 1
    scope: Scope = ANYWHERE

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.width)

    @property
    def is_constant(self) -> bool:
        return self.text[0] != "%"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def constant(value: Any, dtype: DType = promotion.int64) -> Value:
    if type(value) is int and dtype == promotion.int64:
        return Value(str(value), dtype)
    array, kind = np.asarray(value, dtype), _TYPES[dtype]
    if kind in ("float", "double"):
        return Value("0x" + struct.pack(">d", float(array)).hex(), dtype)
    if kind == "i1":
        return Value("true" if array else "false", dtype)
    return Value(str(int(array.view(f"i{dtype.itemsize}"))), dtype)


def constant_vector(values: Sequence[Any], dtype: DType) -> Value:
    return Value(f"<{', '.join(str(constant(x, dtype)) for x in values)}>", dtype, len(values))


class Module:
    """Functions with the same text are defined once, so twelve equal layers compile once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.names: dict[str, str] = {}
        self.declarations: dict[str, None] = {}

    def add(self, function: Function, name: str = "") -> str:
        body = "\n".join(function.scopes[0].lines)
        text = f"({', '.join(map(str, function.parameters))}) #0 {{\n{body}\n}}"
        return self.names.setdefault(
            f"{function.returns} @{{name}}{text}", name or f"f{len(self.names)}"
        )

    def __str__(self) -> str:
        functions = [
            f"define {text.replace('{name}', name, 1)}" for text, name in self.names.items()
        ]
        bits = 8 * self.target.vector_bytes
        attributes = f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" }}'
        return "\n".join([*self.declarations, *functions, attributes, ""])


class Repeat:
    """An open loop. Set `carried` to what the next trip gets; afterwards it holds the last values."""

    def __init__(self, counter: Value, carried: list[Value]) -> None:
        self.counter, self.carried = counter, carried


class Function:
    def __init__(self, module: Module, parameters: Sequence[DType], returns: str = "void") -> None:
        self.module, self.target, self.returns = module, module.target, returns
        self.scopes = [Scope(0)]
        self.parameters = [
            Value(f"%p{i}", dtype, 1, self.scopes[0]) for i, dtype in enumerate(parameters)
        ]
        self.count = 0

    def fresh(self, prefix: str = "v") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def line(self, text: str) -> None:
        self.scopes[-1].lines.append(text)

    def value(self, text: str, dtype: DType, width: int = 1, scope: Scope | None = None) -> Value:
        scope = scope or self.scopes[-1]
        self.count += 1
        scope.lines.append(f"%v{self.count} = {text}")
        return Value(f"%v{self.count}", dtype, width, scope)

    def external(
        self,
        name: str,
        arguments: Sequence[Value],
        dtype: DType,
        width: int = 1,
        scope: Scope | None = None,
    ) -> Value:
        result = type_name(dtype, width)
        self.module.declarations[
            f"declare {result} @{name}({', '.join(x.type for x in arguments)})"
        ] = None
        return self.value(
            f"call {result} @{name}({', '.join(map(str, arguments))})", dtype, width, scope
        )

    def call(self, name: str, *arguments: Value) -> None:
        self.line(f"call void @{name}({', '.join(map(str, arguments))})")

    def integer(self, operation: str, x: Value, y: Value | int) -> Value:
        return self.value(f"{operation} {x}, {y if isinstance(y, int) else y.text}", x.dtype)

    def smaller(self, x: Value, y: Value) -> Value:
        return self.external("llvm.smin.i64", [x, y], promotion.int64)

    def offset(
        self, pointer: Value, dtype: DType, count: Value | int, scope: Scope | None = None
    ) -> Value:
        if count == 0:
            return pointer
        count = constant(count) if isinstance(count, int) else count
        return self.value(
            f"getelementptr i{8 * dtype.itemsize}, {pointer}, {count}", POINTER, 1, scope
        )

    @contextmanager
    def loop(self, count: Value | int, carried: Sequence[Value] = ()) -> Iterator[Repeat]:
        """Repeat `count` times. Only a count that is a `Value` may be zero."""
        label, scope, outer = self.fresh("L"), Scope(len(self.scopes)), self.scopes[-1]
        inside = [x._replace(text=f"%{self.fresh()}", scope=scope) for x in carried]
        repeat = Repeat(Value(f"%{label}.i", promotion.int64, 1, scope), inside)
        self.scopes.append(scope)
        yield repeat
        self.scopes.pop()
        limit = count if isinstance(count, int) else count.text
        edges = [
            f"[{a.text}, %{label}.before], [{b.text}, %{label}.end]"
            for a, b in zip(carried, repeat.carried, strict=True)
        ]
        outer.lines += [
            f"br label %{label}.before\n{label}.before:\n%{label}.any = icmp sgt i64 {limit}, 0",
            f"br label %{label}"
            if isinstance(count, int)
            else f"br i1 %{label}.any, label %{label}, label %{label}.after",
            f"{label}:\n%{label}.i = phi i64 [0, %{label}.before], [%{label}.next, %{label}.end]",
            *(f"{x.text} = phi {x.type} {edge}" for x, edge in zip(inside, edges, strict=True)),
            *scope.lines,
            f"br label %{label}.end\n{label}.end:\n%{label}.next = add nuw nsw i64 %{label}.i, 1",
            f"%{label}.done = icmp eq i64 %{label}.next, {limit}",
            f"br i1 %{label}.done, label %{label}.after, label %{label}\n{label}.after:",
        ]
        if isinstance(count, int):
            repeat.carried = [x._replace(scope=outer) for x in repeat.carried]
        else:
            repeat.carried = [
                self.value(f"phi {x.type} {edge}", x.dtype, x.width)
                for x, edge in zip(inside, edges, strict=True)
            ]
