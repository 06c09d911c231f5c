"""The error function and the standard normal distribution."""

import math

import ftrans.numpy as fnp
from ftrans.array import Array
from ftrans.lax.operands import promote
from ftrans.primitives import special
from ftrans.transforms.custom import custom_jvp
from ftrans.typing import ArrayLike

_ROOT_HALF = math.sqrt(0.5)


def erfinv(x: ArrayLike) -> Array:
    """The inverse of the error function."""
    return special.erf_inv(*promote(x, inexact=True))


def erfcx(x: ArrayLike) -> Array:
    """`exp(x ** 2) * erfc(x)`, which stays in range for a large `x`."""
    return special.erfcx(*promote(x, inexact=True))


def ndtr(x: ArrayLike) -> Array:
    """The probability that a standard normal variable is below `x`."""
    (x,) = promote(x, inexact=True)
    return 0.5 * special.erfc(x * -_ROOT_HALF)


def ndtri(p: ArrayLike) -> Array:
    """The inverse of `ndtr`."""
    return special.ndtri(*promote(p, inexact=True))


@custom_jvp
def _log_ndtr(x: Array) -> Array:
    scaled_tail, exponent = 0.5 * special.erfcx(abs(x) * _ROOT_HALF), -0.5 * x * x
    negative = x < 0
    return fnp.where(
        negative, fnp.log(scaled_tail) + exponent, fnp.log1p(-scaled_tail * fnp.exp(exponent))
    )


def _log_ndtr_slope(x: Array) -> Array:
    negative = x < 0
    left, right = fnp.where(negative, x, 0), fnp.where(negative, 0, x)
    from_left = math.sqrt(2 / math.pi) / special.erfcx(left * -_ROOT_HALF)
    from_right = fnp.exp(-0.5 * right * right) / (math.sqrt(2 * math.pi) * ndtr(right))
    return fnp.where(negative, from_left, from_right)


_log_ndtr.defjvps(lambda tangent, result, x: tangent * _log_ndtr_slope(x))


def log_ndtr(x: ArrayLike, series_order: int = 3) -> Array:
    """`log(ndtr(x))`, accurate in both tails.

    `series_order` is the least order of accuracy asked of the left tail, from 0 to 30. The result
    is right to rounding, so it meets every one.
    """
    if not isinstance(series_order, int) or not 0 <= series_order <= 30:
        raise ValueError(f"series_order must be an integer from 0 to 30, not {series_order!r}.")
    return _log_ndtr(*promote(x, inexact=True))
