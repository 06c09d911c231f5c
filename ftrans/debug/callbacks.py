"""Printing, checking and calling Python from transformed and compiled functions."""

import string
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ftrans import promotion, pytrees
from ftrans.array import Array, ArrayType, HostArray, as_array, from_host, is_array_like, literal
from ftrans.primitives import callbacks, effects
from ftrans.primitives import elementwise as ew
from ftrans.primitives.reductions import reduce_min
from ftrans.source import Source
from ftrans.transforms.static import static_key

_ALWAYS = literal(True, promotion.bool_)


@dataclass(frozen=True)
class _Held:
    """Any object as a parameter of an equation, compared as `jit` compares static values."""

    value: Any = field(compare=False)
    key: Hashable

    @staticmethod
    def of(value: Any) -> "_Held":
        return _Held(value, static_key(value))


@dataclass(frozen=True)
class _Call:
    """A function with its arguments, apart from the arrays: `None` marks their places."""

    function: _Held
    structure: pytrees.Structure
    leaves: tuple[_Held | None, ...]

    def with_arrays(self, buffers: tuple[HostArray, ...]) -> Any:
        # A compiled program reuses its memory, and the user may keep what they are given.
        arrays = (from_host(np.array(buffer)) for buffer in buffers)
        leaves = [next(arrays) if leaf is None else leaf.value for leaf in self.leaves]
        arguments: Any = self.structure.unflatten(leaves)
        return self.function.value(*arguments[0], **arguments[1])

    def __call__(self, *buffers: HostArray, results: callbacks.Types) -> list[HostArray]:
        self.with_arrays(buffers)
        return []

    def __repr__(self) -> str:
        return getattr(self.function.value, "__name__", None) or repr(self.function.value)


def _prepare(function: Any, args: Any, kwargs: Any) -> tuple[_Call, list[Array]]:
    if not callable(function):
        raise TypeError(f"A callback must be callable, but got a {type(function).__name__}.")
    leaves, structure = pytrees.flatten((args, kwargs))
    others = tuple(None if is_array_like(leaf) else _Held.of(leaf) for leaf in leaves)
    arrays = [as_array(leaf) for leaf in leaves if is_array_like(leaf)]
    return _Call(_Held.of(function), structure, others), arrays


def callback(
    callback: Callable[..., Any],
    /,
    *args: Any,
    ordered: bool = False,
    partitioned: bool = False,
    **kwargs: Any,
) -> None:
    """Call `callback(*args, **kwargs)` with concrete arrays whenever the program gets here.

    Under `vmap` it is called for each example, if any argument is mapped. An exception that it
    raises reaches the caller of the transformed function. Calls always keep their order and see
    whole arrays, so either value of `ordered` and `partitioned` is honoured.
    """
    call, arrays = _prepare(callback, args, kwargs)
    callbacks.debug_callback.bind(_ALWAYS, *arrays, callback=call, results=())


@dataclass(frozen=True)
class _Printer:
    template: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        sys.stdout.write(self.template.format(*args, **kwargs) + "\n")


class _FieldChecker(string.Formatter):
    """Finds fields without a value and values without a field, but formats nothing."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        first = field_name.partition(".")[0].partition("[")[0]
        return None, super().get_field(first, args, kwargs)[1]

    def format_field(self, value: Any, format_spec: str) -> str:
        return ""

    def check_unused_args(self, used_args: Any, args: Any, kwargs: Any) -> None:
        unused = [name for name in (*range(len(args)), *kwargs) if name not in used_args]
        if unused:
            raise ValueError(
                f"The format string has no field for the arguments {unused}. Write `{{}}` or "
                "`{name}` where each belongs, and do not use an f-string."
            )


def print(
    fmt: str,
    /,
    *args: Any,
    ordered: bool = False,
    partitioned: bool = False,
    skip_format_check: bool = False,
    **kwargs: Any,
) -> None:
    """Print `fmt.format(*args, **kwargs)` with the values that the running program has here.

    Pass traced values as arguments: an f-string is formatted once, before they are known.
    See `callback` for the order of calls and for `vmap`.
    """
    if not isinstance(fmt, str):
        raise TypeError('debug.print takes a format string first, as in `debug.print("{}", x)`.')
    if not skip_format_check:
        _FieldChecker().vformat(fmt, args, kwargs)
    callback(_Printer(fmt), *args, **kwargs)


@dataclass(frozen=True)
class _FailedCheck:
    message: _Call

    def __call__(self, source: Source | None, *details: HostArray) -> AssertionError:
        return AssertionError(f"{self.message.with_arrays(details)} (debug.check at {source})")


def check(condition: Any, message: str, /, *args: Any, **kwargs: Any) -> None:
    """Raise `AssertionError` unless every element of the boolean `condition` is true.

    Unlike `assert`, this works on traced values, and in compiled code a check that holds costs
    no call to Python. Further arguments are formatted into `message`. Under `vmap` they are
    those of the first example that fails.
    """
    if not isinstance(message, str):
        raise TypeError(f"debug.check needs a string as its message, not {message!r}.")
    holds = as_array(condition)
    if holds.type.kind != "b":
        raise TypeError(
            f"debug.check needs a boolean condition, such as `x > 0`, not {holds.type}."
        )
    if args or kwargs:
        _FieldChecker().vformat(message, args, kwargs)
        call, details = _prepare(message.format, args, kwargs)
    else:
        call, details = _prepare(str, (message,), {})
    failed = ew.bit_not(reduce_min(holds, range(holds.ndim)))
    effects.fail.bind(failed, *details, error=_FailedCheck(call))


@dataclass(frozen=True)
class _CheckedCall:
    """A call whose results have to be as they were declared."""

    call: _Call
    structure: pytrees.Structure

    def __call__(self, *buffers: HostArray, results: callbacks.Types) -> list[HostArray]:
        returned = self.call.with_arrays(buffers)
        try:
            leaves = self.structure.flatten_up_to(returned)
        except ValueError:
            raise ValueError(
                f"The callback {self!r} returned {pytrees.describe(pytrees.flatten(returned)[1])}"
                f", but `result_shape_dtypes` is {pytrees.describe(self.structure)}."
            ) from None
        values = [np.asarray(leaf) for leaf in leaves]
        for position, (value, type) in enumerate(zip(values, results, strict=True)):
            kind = promotion.KINDS.get(value.dtype, "?")
            if value.shape != type.shape or kind.replace("u", "i") != type.kind.replace("u", "i"):
                raise ValueError(
                    f"The callback {self!r} returned {value.dtype}{list(value.shape)} as "
                    f"result{pytrees.leaf_paths(self.structure)[position]}, but "
                    f"`result_shape_dtypes` declares {type}."
                )
        return [np.array(x, type.dtype, order="C") for x, type in zip(values, results, strict=True)]

    def __repr__(self) -> str:
        return repr(self.call)


_VMAP_METHODS = {
    None: "sequential",
    "sequential": "sequential",
    "sequential_unrolled": "sequential",
    "expand_dims": "expand_dims",
    "broadcast_all": "broadcast_all",
    "legacy_vectorized": "legacy_vectorized",
}


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: None = None,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Return `callback(*args, **kwargs)`, computed by Python on concrete arrays.

    `result_shape_dtypes` is a pytree of objects with the `shape` and `dtype` of each result;
    results are rounded to those widths. The function must have no effects, as a call may be
    repeated or left out, and it has no derivative unless `custom_jvp` or `custom_vjp` gives one.

    Under `vmap` it is called for each example, unless `vmap_method` says that it takes a leading
    axis itself. Arguments that are not mapped then get an axis of 1 (`"expand_dims"`), one of
    the batch's size (`"broadcast_all"`), or none (`"legacy_vectorized"`).
    """
    if sharding is not None:
        raise NotImplementedError("pure_callback does not support `sharding`.")
    if vmap_method not in _VMAP_METHODS:
        raise ValueError(f"vmap_method must be one of {list(_VMAP_METHODS)}, not {vmap_method!r}.")
    call, arrays = _prepare(callback, args, kwargs)
    method = _VMAP_METHODS[vmap_method]
    return _bind_declared(callbacks.pure_callback, call, arrays, result_shape_dtypes, method=method)


def io_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: None = None,
    ordered: bool = False,
    **kwargs: Any,
) -> Any:
    """Like `pure_callback`, for a function with effects: no call is left out, and calls always
    keep their order. Its results have no derivative."""
    if sharding is not None:
        raise NotImplementedError("io_callback does not support `sharding`.")
    call, arrays = _prepare(callback, args, kwargs)
    return _bind_declared(callbacks.debug_callback, call, arrays, result_shape_dtypes)


def effects_barrier() -> None:
    """Wait for the callbacks of earlier calls. Those have all run by the time a call returns."""


def _bind_declared(
    primitive: callbacks.Callback,
    call: _Call,
    arrays: list[Array],
    result_shape_dtypes: Any,
    **params: Any,
) -> Any:
    declared, structure = pytrees.flatten(result_shape_dtypes)
    if not all(hasattr(leaf, "shape") and hasattr(leaf, "dtype") for leaf in declared):
        raise TypeError(
            "Each leaf of `result_shape_dtypes` needs a shape and a dtype, as an array or an "
            f"`ftrans.ShapeDtypeStruct` has, but got {result_shape_dtypes!r}."
        )
    results = primitive.bind(
        _ALWAYS,
        *arrays,
        callback=_CheckedCall(call, structure),
        results=tuple(ArrayType(tuple(x.shape), promotion.as_dtype(x.dtype)) for x in declared),
        **params,
    )
    return structure.unflatten(results)
