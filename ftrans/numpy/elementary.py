"""Roots, exponentials, logarithms and trigonometry. Integers are converted to floats first."""

import math
from collections.abc import Callable

from ftrans.array import Array, as_array, literal
from ftrans.lax.operands import as_inexact, promote_pair
from ftrans.numpy.arithmetic import imag, real
from ftrans.numpy.floats import isinf
from ftrans.primitives import elementary
from ftrans.primitives import elementwise as ew
from ftrans.typing import ArrayLike

__all__ = [
    "acos",
    "acosh",
    "angle",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "exp",
    "exp2",
    "expm1",
    "heaviside",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "rad2deg",
    "radians",
    "sin",
    "sinc",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]


def sqrt(x: ArrayLike, /) -> Array:
    """The square root."""
    return elementary.sqrt(as_inexact(x))


def cbrt(x: ArrayLike, /) -> Array:
    """The real cube root."""
    return elementary.cbrt(as_inexact(x))


def exp(x: ArrayLike, /) -> Array:
    """`e ** x`."""
    return elementary.exp(as_inexact(x))


def exp2(x: ArrayLike, /) -> Array:
    """`2 ** x`."""
    return elementary.exp2(as_inexact(x))


def expm1(x: ArrayLike, /) -> Array:
    """`exp(x) - 1`, accurate also near zero."""
    return elementary.expm1(as_inexact(x))


def log(x: ArrayLike, /) -> Array:
    """The natural logarithm."""
    return elementary.log(as_inexact(x))


def log2(x: ArrayLike, /) -> Array:
    """The logarithm to base 2."""
    return elementary.log2(as_inexact(x))


def log10(x: ArrayLike, /) -> Array:
    """The logarithm to base 10."""
    return elementary.log10(as_inexact(x))


def log1p(x: ArrayLike, /) -> Array:
    """`log(1 + x)`, accurate also near zero."""
    return elementary.log1p(as_inexact(x))


def sin(x: ArrayLike, /) -> Array:
    """The sine of an angle in radians."""
    return elementary.sin(as_inexact(x))


def cos(x: ArrayLike, /) -> Array:
    """The cosine of an angle in radians."""
    return elementary.cos(as_inexact(x))


def tan(x: ArrayLike, /) -> Array:
    """The tangent of an angle in radians."""
    return elementary.tan(as_inexact(x))


def asin(x: ArrayLike, /) -> Array:
    """The inverse sine, in radians."""
    return elementary.asin(as_inexact(x))


def acos(x: ArrayLike, /) -> Array:
    """The inverse cosine, in radians."""
    return elementary.acos(as_inexact(x))


def atan(x: ArrayLike, /) -> Array:
    """The inverse tangent, in radians."""
    return elementary.atan(as_inexact(x))


def sinh(x: ArrayLike, /) -> Array:
    """The hyperbolic sine."""
    return elementary.sinh(as_inexact(x))


def cosh(x: ArrayLike, /) -> Array:
    """The hyperbolic cosine."""
    return elementary.cosh(as_inexact(x))


def tanh(x: ArrayLike, /) -> Array:
    """The hyperbolic tangent."""
    return elementary.tanh(as_inexact(x))


def asinh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic sine."""
    return elementary.asinh(as_inexact(x))


def acosh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic cosine."""
    return elementary.acosh(as_inexact(x))


def atanh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic tangent."""
    return elementary.atanh(as_inexact(x))


def atan2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The angle of the point `(x2, x1)`, from -pi to pi."""
    return elementary.atan2(*promote_pair(x1, x2, True))


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of a complex number, in radians or, with `deg`, in degrees."""
    radians = atan2(imag(z), real(z))
    return rad2deg(radians) if deg else radians


def deg2rad(x: ArrayLike, /) -> Array:
    """Convert degrees to radians."""
    return ew.mul(as_inexact(x), math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Convert radians to degrees."""
    return ew.mul(as_inexact(x), 180 / math.pi)


def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow on the way. The derivative at the origin is zero."""
    x, y = promote_pair(x1, x2, True)
    if x.type.kind == "c":
        raise ValueError("hypot does not accept complex numbers. Take their `abs` first.")
    larger = ew.stop_gradient(ew.maximum(ew.absolute(x), ew.absolute(y)))
    infinite = ew.bit_or(isinf(x), isinf(y))
    special = ew.bit_or(ew.eq(larger, 0), infinite)
    scale = ew.select(special, 1, larger)
    x, y = (ew.div(ew.select(special, 1, side), scale) for side in (x, y))
    length = ew.mul(scale, elementary.sqrt(ew.add(ew.mul(x, x), ew.mul(y, y))))
    return ew.select(special, ew.select(infinite, math.inf, larger), length)


def _log_of_sum(x1: ArrayLike, x2: ArrayLike, correction: Callable[[Array], Array]) -> Array:
    """The larger operand plus `correction(smaller - larger)`."""
    x, y = promote_pair(x1, x2, True)
    # Choosing by `select` keeps the formula smooth at a tie, where `max` and `abs` have kinks.
    first = ew.gt(real(x), real(y))
    larger, smaller = ew.select(first, x, y), ew.select(first, y, x)
    infinite = ew.bit_and(ew.eq(x, y), isinf(x))
    gap = ew.sub(smaller, ew.select(infinite, 0, larger))
    total = ew.add(larger, correction(ew.select(infinite, 0, gap)))
    if x.type.kind == "c":
        total = ew.make_complex(ew.real(total), angle(exp(ew.make_complex(0, ew.imag(total)))))
    return ew.select(infinite, ew.stop_gradient(larger), total)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow. Where both are `-inf` the derivative is zero."""
    return _log_of_sum(x1, x2, lambda gap: log1p(exp(gap)))


def logaddexp2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`log2(2**x1 + 2**x2)`, without overflow, for real numbers."""
    if "c" in (as_array(x1).type.kind, as_array(x2).type.kind):
        raise TypeError("logaddexp2 does not accept complex numbers.")
    return _log_of_sum(x1, x2, lambda gap: ew.mul(log1p(exp2(gap)), 1 / math.log(2)))


def sinc(x: ArrayLike, /) -> Array:
    """`sin(pi * x) / (pi * x)`, which is 1 at zero."""
    phase = ew.mul(as_inexact(x), math.pi)
    # Near zero the derivatives of the quotient cancel, and those of its Taylor series do not.
    near = ew.lt(ew.absolute(phase), 0.5)
    small, large = ew.select(near, phase, 0), ew.select(near, 1, phase)
    squared = ew.mul(small, small)
    series: Array = literal(1, phase.dtype)
    for order in range(14, 0, -2):
        series = ew.sub(1, ew.mul(ew.mul(squared, 1 / (order * (order + 1))), series))
    return ew.select(near, series, ew.div(elementary.sin(large), large))


def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    x, at_zero = promote_pair(x1, x2, True)
    return ew.select(ew.eq(x, 0), at_zero, ew.maximum(ew.sign(x), 0))


arccos, arccosh = acos, acosh
arcsin, arcsinh = asin, asinh
arctan, arctan2, arctanh = atan, atan2, atanh
degrees, radians = rad2deg, deg2rad
