"""Powers and roots."""

import math

from ftrans.approximations import coefficients
from ftrans.approximations.exponentials import LN2, exp, reduce
from ftrans.approximations.logarithms import (
    extended_log,
    natural,
    positive_parts,
    widened_log,
)
from ftrans.approximations.values import (
    DOUBLE,
    SINGLE,
    Value,
    clamp,
    floor,
    fma,
    horner,
    ordered_sum,
    polynomial,
    sqrt,
    times_sign,
    two_product,
    where,
)


def _single_power(x: Value, y: Value) -> Value:
    exponent = clamp(widened_log(x) * y.convert(DOUBLE.dtype), -110, 90)
    n, scale = reduce(exponent, LN2[0])
    p = horner(fma(n, -LN2[0], exponent), (1, 1, *coefficients.EXP_PRECISE[0]))
    return (p * scale).convert(SINGLE.dtype)


def _double_power(x: Value, y: Value) -> Value:
    log_high, log_low = extended_log(x)
    unclamped, low = two_product(log_high, y)
    high = clamp(unclamped, -750, 712)
    n, scale = reduce(high, 2 * LN2[0])
    r = fma(n, -2 * LN2[0], high)
    r_low = fma(n, -2 * LN2[1], where(high.equals(unclamped), fma(log_low, y, low), 0))
    linear, error = ordered_sum(1, r)
    rest = fma(r * r, polynomial(r, coefficients.EXP_PRECISE), error)
    return (linear + fma(linear + rest, r_low, rest)) * scale * scale


def power(x: Value, y: Value) -> Value:
    """C's `pow`, with enough extra bits that a result which the dtype can hold is exact."""
    size = abs(x)
    result = _single_power(size, y) if x.format is SINGLE else _double_power(size, y)
    # Zero, infinity and NaN are their own powers, or the reciprocals of them.
    ordinary = (size > 0) & (size < math.inf)
    result = where(ordinary, result, where(y > 0, size, where(y < 0, 1 / size, y)))
    whole, half = floor(y).equals(y), y * 0.5
    result = where(whole & size.equals(1), 1, result)
    result = where(whole & floor(half).differs(half), times_sign(result, x), result)
    result = where(ordinary & (x < 0) & ~whole, math.nan, result)
    return where(y.equals(0) | x.equals(1), 1, result)


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


def cbrt(x: Value) -> Value:
    size = abs(x)
    guess = exp(natural(positive_parts(size)) * (1 / 3))
    # One step of Newton's method removes the error that the large logarithm brought.
    root = fma(size / (guess * guess) - guess, 1 / 3, guess)
    return where((size > 0) & (size < math.inf), times_sign(root, x), x)
