"""Install the elementwise operators and methods of arrays. `array_methods.pyi` declares them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ftrans.array import Array, Concrete
from ftrans.array_methods import ArrayMethods
from ftrans.numpy import arithmetic, conversion, floats, logic
from ftrans.typing import DTypeLike

Binary = Callable[[Any, Any], Any]

_OPERANDS = (Array, float, int, np.ndarray, np.generic, complex)
# Left to themselves, these would repeat a list or compare unequal without a word.
_CONTAINERS = (list, tuple)


def _refuse(symbol: str, other: Any) -> Any:
    if isinstance(other, _CONTAINERS):
        raise TypeError(
            f"`{symbol}` does not combine an array with a {type(other).__name__}. "
            "Convert it with `ftrans.numpy.asarray`."
        )
    return NotImplemented


def _operator(symbol: str, function: Binary) -> Binary:
    def method(self: Array, other: Any) -> Any:
        return function(self, other) if isinstance(other, _OPERANDS) else _refuse(symbol, other)

    return method


def _reflected(symbol: str, function: Binary) -> Binary:
    def method(self: Array, other: Any) -> Any:
        return function(other, self) if isinstance(other, _OPERANDS) else _refuse(symbol, other)

    return method


def item(self: Array, *args: Any) -> Any:
    """The only element, or the one at the given index, as a Python number."""
    return self._value("int" if self.type.kind in "biu" else "float").item(*args)


def tolist(self: Array) -> Any:
    """The elements as nested Python lists."""
    return self._value("array").tolist()


def tobytes(self: Array, order: Any = "C") -> bytes:
    """The bytes of the elements."""
    return self._value("array").tobytes(order)


def astype(self: Array, dtype: DTypeLike | None, copy: bool = False, device: Any = None) -> Array:
    """Convert to `dtype`. A float too large for an integer dtype saturates, and NaN becomes 0."""
    return conversion.astype(self, dtype, copy=copy, device=device)


def copy(self: Array) -> Array:
    """An array with the same elements, which outlives the donation or deletion of this one."""
    return self.alias() if isinstance(self, Concrete) else self


def _round(self: Array, ndigits: int | None = None) -> Array:
    return floats.round(self).astype(int) if ndigits is None else floats.round(self, ndigits)


_ARITHMETIC: dict[str, tuple[str, Binary]] = {
    "add": ("+", arithmetic.add),
    "sub": ("-", arithmetic.subtract),
    "mul": ("*", arithmetic.multiply),
    "truediv": ("/", arithmetic.divide),
    "floordiv": ("//", arithmetic.floor_divide),
    "mod": ("%", arithmetic.remainder),
    "divmod": ("divmod", arithmetic.divmod),
    "pow": ("**", arithmetic.power),
    "and": ("&", logic.bitwise_and),
    "or": ("|", logic.bitwise_or),
    "xor": ("^", logic.bitwise_xor),
    "lshift": ("<<", logic.left_shift),
    "rshift": (">>", logic.right_shift),
}
_COMPARISONS: dict[str, tuple[str, Binary]] = {
    "eq": ("==", logic.equal),
    "ne": ("!=", logic.not_equal),
    "lt": ("<", logic.less),
    "le": ("<=", logic.less_equal),
    "gt": (">", logic.greater),
    "ge": (">=", logic.greater_equal),
}
_ATTRIBUTES: dict[str, Any] = {
    **{f"__{name}__": _operator(*entry) for name, entry in (_ARITHMETIC | _COMPARISONS).items()},
    **{f"__r{name}__": _reflected(*entry) for name, entry in _ARITHMETIC.items()},
    "__hash__": None,
    "__neg__": arithmetic.negative,
    "__pos__": arithmetic.positive,
    "__abs__": arithmetic.absolute,
    "__invert__": logic.invert,
    "__round__": _round,
    "__copy__": copy,
    "__deepcopy__": lambda self, memo: copy(self),
    "astype": astype,
    "clip": arithmetic.clip,
    "conj": arithmetic.conjugate,
    "conjugate": arithmetic.conjugate,
    "copy": copy,
    "item": item,
    "round": floats.round,
    "tobytes": tobytes,
    "tolist": tolist,
    "real": property(arithmetic.real),
    "imag": property(arithmetic.imag),
    "itemsize": property(lambda self: self.dtype.itemsize, doc="The bytes in one element."),
    "nbytes": property(lambda self: self.type.nbytes, doc="The bytes in all the elements."),
}

for _name, _attribute in _ATTRIBUTES.items():
    setattr(ArrayMethods, _name, _attribute)
