"""`jit`: trace once for each kind of argument, and run compiled code."""

import inspect
import struct
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ftrans import pytrees
from ftrans.array import Array, Concrete, as_array, deleted_error, is_array_like, type_of
from ftrans.control.base import interpreting
from ftrans.control.call import call
from ftrans.device import Device, Executable, device_for
from ftrans.interpreters.batch import named_axes
from ftrans.ir import Program
from ftrans.settings import active
from ftrans.trace import Evaluator, Tracer, context, require_concrete, stage
from ftrans.transforms.trees import (
    argument_names,
    as_positions,
    flatten_arrays,
    leaf_names,
    name_of,
    require_callable,
)

_MOST_ENTRIES = 256


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    maxsize: int
    currsize: int


@dataclass(eq=False)
class Entry:
    """A traced function. `captured` are constants of the function, never values from a call."""

    program: Program
    captured: list[Array]
    outputs: pytrees.Structure
    donated: tuple[bool, ...]
    executables: dict[Device, Executable] = field(default_factory=dict)


def static_key(value: Any) -> Hashable:
    """Tell apart values that compare equal but trace differently: 1, 1.0 and True; 0.0 and -0.0."""
    if isinstance(value, (float, complex)):
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, np.generic):
        return type(value), value.tobytes()
    if isinstance(value, tuple):
        return type(value), tuple(map(static_key, value))
    return type(value), value


def _positions_and_names(
    fun: Any, numbers: Any, names: Any, what: str
) -> tuple[set[int], set[str]]:
    """An argument may be passed either way, so complete each list from the other."""
    positions = set(as_positions(() if numbers is None else numbers, f"{what}_argnums"))
    keywords = {names} if isinstance(names, str) else set(names or ())
    if not positions and not keywords:
        return positions, keywords
    try:
        parameters = list(inspect.signature(fun).parameters.values())
    except (TypeError, ValueError):
        return positions, keywords
    kinds = {parameter.kind for parameter in parameters}
    unknown = keywords - {parameter.name for parameter in parameters}
    if unknown and inspect.Parameter.VAR_KEYWORD not in kinds:
        raise ValueError(
            f"{what}_argnames has {sorted(unknown)}, which {name_of(fun)} does not take."
        )
    if inspect.Parameter.VAR_POSITIONAL not in kinds and any(
        p >= len(parameters) for p in positions
    ):
        raise ValueError(f"{what}_argnums={numbers} is out of range for {name_of(fun)}.")
    for position, parameter in enumerate(parameters):
        either_way = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        if either_way and (position in positions or parameter.name in keywords):
            positions.add(position)
            keywords.add(parameter.name)
    return positions, keywords


class Jitted:
    """A function compiled by `jit`."""

    def __init__(self, fun: Callable[..., Any], static: Any, donated: Any) -> None:
        update_wrapper(self, fun, updated=())
        self._fun = fun
        self._static = _positions_and_names(fun, *static, "static")
        self._donated = _positions_and_names(fun, *donated, "donate")
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._hits = self._misses = 0

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def cache_info(self) -> CacheInfo:
        """How many calls reused a trace (`hits`) and how many traced the function (`misses`)."""
        return CacheInfo(self._hits, self._misses, _MOST_ENTRIES, len(self._entries))

    def clear_cache(self) -> None:
        """Forget all traces and compiled code."""
        self._entries.clear()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active.settings.disable_jit:
            return self._fun(*args, **kwargs)
        entry, operands = self._find(args, kwargs)
        operands = entry.captured + operands
        if not isinstance(context.interpreter, Evaluator) or interpreting():
            return entry.outputs.unflatten(call.bind(*map(as_array, operands), body=entry.program))
        require_concrete([x for x in operands if isinstance(x, Array)])
        device = device_for(operands)
        if device not in entry.executables:
            entry.executables[device] = device.compile(entry.program, entry.donated)
        return entry.outputs.unflatten(entry.executables[device](operands))

    def _find(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Entry, list[Any]]:
        """The entry for these arguments, traced now if need be, and the operands among them."""
        labels: list[Any] = [*range(len(args)), *kwargs]
        values = [*args, *kwargs.values()]

        def listed(positions: set[int], keywords: set[str]) -> list[bool]:
            return [
                x in keywords
                or x in positions
                or (isinstance(x, int) and x - len(args) in positions)
                for x in labels
            ]

        def names() -> list[str]:
            return [*argument_names(self._fun, len(args)), *kwargs]

        is_static = listed(*self._static)
        dynamic, static = pytrees.partition(is_static, values)
        leaves, structure = pytrees.flatten(dynamic)
        traced = list(map(is_array_like, leaves))
        others, operands = pytrees.partition(traced, leaves)

        def operand_names() -> list[str]:
            return pytrees.chosen(
                traced, leaf_names(pytrees.partition(is_static, names())[0], dynamic)
            )

        for number, x in enumerate(operands):
            if isinstance(x, Concrete) and x.is_deleted():
                raise deleted_error(x, f"The argument {operand_names()[number]}")
        for number, value in enumerate(static):
            _require_hashable(
                value, lambda number=number: pytrees.chosen(is_static, names())[number]
            )  # type: ignore[misc]
        types = tuple(map(type_of, operands))
        key = (
            structure,
            tuple(labels),
            tuple(traced),
            types,
            static_key((*static, *others)),
            active.settings,
            named_axes(),
        )
        with self._lock:
            entry = self._entries.get(key)
            if entry is not None:
                self._entries.move_to_end(key)
                self._hits += 1
                return entry, operands
            self._misses += 1
        outputs = []

        def flat(*inputs: Array) -> list[Array]:
            rebuilt = structure.unflatten(pytrees.merge(traced, others, inputs))
            positional, named = pytrees.cut(pytrees.merge(is_static, rebuilt, static), len(args))  # type: ignore[arg-type]
            result = self._fun(*positional, **dict(zip(kwargs, named, strict=True)))
            results, found = flatten_arrays(result, f"The result of {name_of(self._fun)}")
            outputs.append(found)
            return results

        program, captured = stage(flat, types, f"jit of {name_of(self._fun)}", operand_names)
        flags = pytrees.partition(is_static, listed(*self._donated))[0]
        donated = pytrees.chosen(traced, pytrees.broadcast_prefix(flags, structure, "donation"))
        entry = Entry(program, captured, outputs[0], (False,) * len(captured) + tuple(donated))
        if not any(isinstance(x, Tracer) for x in captured):
            with self._lock:
                self._entries[key] = entry
                if len(self._entries) > _MOST_ENTRIES:
                    self._entries.popitem(last=False)
        return entry, operands


def _require_hashable(value: Any, name: Callable[[], str]) -> None:
    try:
        hash(value)
    except TypeError:
        raise ValueError(
            f"The static argument {name()} is a {type(value).__name__}, which is not hashable. "
            "Pass a tuple or a frozen dataclass, or if it is an array, do not make it static."
        ) from None


def jit(
    fun: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    inline: bool = False,
) -> Any:
    """Compile `fun` to native code, once for each combination of shapes and dtypes.

    Static arguments are ordinary Python values while tracing, and each new one traces again.
    Donated arguments are deleted by the call, which may reuse their memory for its results.
    `inline` changes nothing: the compiler always inlines nested calls.
    """
    static, donated = (static_argnums, static_argnames), (donate_argnums, donate_argnames)
    if fun is None:
        return partial(Jitted, static=static, donated=donated)
    require_callable(fun, "jit")
    return Jitted(fun, static, donated)
