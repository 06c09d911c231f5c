"""Logarithms, and the inverse hyperbolic functions built on them."""

import math
from typing import NamedTuple

from ftrans.approximations import coefficients
from ftrans.approximations.exponentials import LN2
from ftrans.approximations.values import (
    DOUBLE,
    SINGLE,
    Value,
    fma,
    horner,
    ordered_sum,
    polynomial,
    sqrt,
    times_sign,
    two_product,
    unless,
    where,
)

_LOG10_E = (math.log10(math.e), 1.098319650216765e-17)
_ONE_THIRD = (1 / 3, 2.0**-54 / 3)


class Parts(NamedTuple):
    """A number `(1 + fraction) * 2 ** (steps * unit)`, with `1 + fraction` within √2 of 1."""

    fraction: Value
    steps: Value
    unit: float


def _shift(x: Value) -> Value:
    """What to add to the bits of a positive normal number to bring it within √2 of 1."""
    one_step = 1 << x.format.fraction_bits
    return (x.format.bits_of(math.sqrt(0.5)) + one_step - 1 - x.bits()) & -one_step


def _parts(fraction: Value, shift: Value) -> Parts:
    if shift.format is SINGLE:
        return Parts(fraction, shift.convert(SINGLE.dtype), -(2.0**-23))
    # Before AVX-512 no vector instruction converts 64-bit integers.
    biased = ((shift + (1 << 62)) >> 52) | DOUBLE.bits_of(2.0**52)
    return Parts(fraction, biased.as_float() - (2.0**52 + 1024), -1.0)


def normal_parts(x: Value) -> Parts:
    shift = _shift(x)
    return _parts((x.bits() + shift).as_float() - 1, shift)


def positive_parts(x: Value) -> Parts:
    """`normal_parts` for subnormal numbers too."""
    subnormal = x < 2.0 ** (1 - x.format.bias)
    fraction, steps, unit = normal_parts(where(subnormal, x * 2.0**64, x))
    return Parts(fraction, where(subnormal, steps - 64 / unit, steps), unit)


def with_limits(x: Value, logarithm: Value) -> Value:
    """Mend a logarithm of `x` where `x` is not positive and finite."""
    logarithm = where(x < math.inf, logarithm, x)
    return where(x > 0, logarithm, where(x.equals(0), -math.inf, x.constant(math.nan)))


def _log1p_near_zero(f: Value) -> Value:
    if f.format is SINGLE:
        return fma(f * f, polynomial(f, coefficients.LOG), f)
    # log(1 + f) = 2 atanh(s), and 2s = f - sf, which leaves the leading term exact.
    s = f / (f + 2)
    square = s * s
    return fma(-s, fma(square * -2, polynomial(square, coefficients.LOG), f), f)


def natural(parts: Parts) -> Value:
    return fma(parts.steps, parts.unit * LN2[0], _log1p_near_zero(parts.fraction))


def _binary(parts: Parts) -> Value:
    return fma(_log1p_near_zero(parts.fraction), 1 / LN2[0], parts.steps * parts.unit)


def _is_unusual(x: Value, top_binades: int = 0) -> Value:
    """Whether `x` is anything but a positive normal number below the top few binades."""
    # The addition carries infinities and NaNs into the sign bit, so one comparison finds all.
    one_step = 1 << x.format.fraction_bits
    return x.bits() + (1 + top_binades) * one_step < (2 + top_binades) * one_step


def log_anywhere(x: Value) -> Value:
    """`log` without a branch."""
    return with_limits(x, natural(positive_parts(x)))


def log(x: Value) -> Value:
    return unless(_is_unusual(x), log_anywhere, x, natural(normal_parts(x)))


def _log2_anywhere(x: Value) -> Value:
    return with_limits(x, _binary(positive_parts(x)))


def log2(x: Value) -> Value:
    return unless(_is_unusual(x), _log2_anywhere, x, _binary(normal_parts(x)))


def log1p(x: Value) -> Value:
    rounded = x + 1
    shift = _shift(rounded)
    scale = (shift + x.format.bits_of(1)).as_float()
    # Scaling `x` itself, not the rounded sum, keeps its low bits and the sign of a zero.
    usual = natural(_parts(fma(x, scale, -(1 - scale)), shift))
    return unless(_is_unusual(rounded, top_binades=2), log_anywhere, rounded, usual)


def widened_log(x: Value) -> Value:
    """The logarithm of a positive float32, as a float64 with about 34 good bits."""
    fraction, steps, unit = positive_parts(x)
    f = fraction.convert(DOUBLE.dtype)
    s = f / (f + 2)
    series = horner(s * s, tuple(2 * c for c in (1, *coefficients.LOG_PRECISE[0])))
    return fma(steps.convert(DOUBLE.dtype), unit * LN2[0], s * series)


def extended_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a positive float64, as a sum of two with about 64 good bits."""
    f, steps, unit = positive_parts(x)
    # log(1 + f) = 2 * (s + s**3 / 3 + ...) with s = f / (2 + f). Two terms need the extra bits.
    divisor, divisor_low = ordered_sum(2, f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) * inverse
    square, square_low = two_product(s, s)
    cube, cube_low = two_product(square, s)
    third, third_low = two_product(cube, _ONE_THIRD[0])
    cube_low = fma(square_low, s, cube_low)
    third_low = fma(cube_low, _ONE_THIRD[0], fma(cube, _ONE_THIRD[1], third_low))
    low = fma(s_low, fma(square, square + 1, 1), third_low)
    low = fma(cube * square, polynomial(square, coefficients.LOG_PRECISE), low)
    half, half_low = ordered_sum(s, third)
    whole, whole_low = two_product(steps, unit * LN2[0])
    high, error = ordered_sum(whole, half * 2)
    return ordered_sum(high, fma(half_low + low, 2, fma(steps, unit * LN2[1], whole_low) + error))


def log10(x: Value) -> Value:
    """Computed with extra bits, so that powers of ten give whole numbers."""
    if x.format is SINGLE:
        return with_limits(x, (widened_log(x) * _LOG10_E[0]).convert(SINGLE.dtype))
    high, low = extended_log(x)
    return with_limits(x, fma(high, _LOG10_E[0], fma(high, _LOG10_E[1], low * _LOG10_E[0])))


def _log1p_or_doubled(x: Value, small_argument: Value) -> Value:
    """`log1p(small_argument)`, or `log(2 * x)` where that is as good and squares may overflow."""
    huge = x > x.by_width(1e9, 1e18)
    logarithm = log1p(where(huge, x, small_argument))
    return where(huge, logarithm + LN2[0], logarithm)


def asinh(x: Value) -> Value:
    size = abs(x)
    excess = fma(size, size / (sqrt(fma(size, size, 1)) + 1), size)
    return times_sign(_log1p_or_doubled(size, excess), x)


def acosh(x: Value) -> Value:
    above = x - 1
    return where(x < 1, math.nan, _log1p_or_doubled(x, above + sqrt(fma(above, above, above * 2))))


def atanh(x: Value) -> Value:
    size = abs(x)
    return times_sign(log1p((size + size) / (1 - size)) * 0.5, x)
