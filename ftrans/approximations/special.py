"""The error functions, the gamma family and Bessel functions."""

import math

from ftrans.approximations import coefficients
from ftrans.approximations.coefficients import Table
from ftrans.approximations.exponentials import exp
from ftrans.approximations.logarithms import log, log1p, log_anywhere, natural, normal_parts
from ftrans.approximations.powers import power
from ftrans.approximations.trigonometry import sin_pi, tan_pi
from ftrans.approximations.values import (
    SINGLE,
    Value,
    at_most,
    clamp,
    fma,
    is_infinite,
    nearest,
    polynomial,
    sqrt,
    times_sign,
    two_product,
    unless,
    where,
)

_DIGAMMA_ROOT = (1.4616321449683622, 9.549995429965697e-17)
_BERNOULLI_NUMBERS = (
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
    -174611 / 330,
)  # fmt: skip
# Where 1 - x**2 is below this, `erf_inv` takes its tail: one uniform sample in 800.
_TAIL = math.exp(-6)


def _ratio(x: Value, numerator: Table, denominator: Table) -> Value:
    return polynomial(x, numerator) / polynomial(x, denominator)


def _on_half_line(x: Value, table: Table, at_zero: float, knee: float) -> Value:
    """A function that is smooth from zero to infinity, as a polynomial in `x / (x + knee)`."""
    x = at_most(x, 1e30)
    u = x / (x + knee)
    return fma(u, polynomial(fma(u, 2, -1), table), at_zero)


def _positive_erfcx(x: Value) -> Value:
    return _on_half_line(x, coefficients.ERFCX, 1, 3) * 0.5 / (x + 0.5)


def _positive_erfc(x: Value) -> Value:
    x = at_most(x, 30)
    square, error = two_product(x, x)
    scaled = _positive_erfcx(x)
    return fma(-error, scaled, scaled) * exp(-square)


def erf(x: Value) -> Value:
    if x.format is SINGLE:
        # Beyond 4 the ratio stays as it is, so the product passes 1 and is clamped to it.
        tables = coefficients.ERF_WHOLE_NUMERATOR, coefficients.ERF_WHOLE_DENOMINATOR
        return clamp(x * _ratio(at_most(x * x, 16), *tables), -1, 1)
    size = abs(x)
    far = times_sign(1 - _positive_erfcx(size) * exp(-(x * x)), x)
    return where(size < 1, x * polynomial(x * x, coefficients.ERF), far)


def erfc(x: Value) -> Value:
    tail = _positive_erfc(abs(x))
    return where(x < 0, 2 - tail, tail)


def erfcx(x: Value) -> Value:
    scaled, size = _positive_erfcx(abs(x)), at_most(-x, 30)
    square, error = two_product(size, size)
    return where(x < 0, fma(exp(square), fma(error, 2, 2), -scaled), scaled)


def _central_erf_inv(x: Value, gap: Value) -> Value:
    """After Giles, a polynomial in the logarithm of `gap = 1 - x**2`."""
    return x * polynomial(-3 - natural(normal_parts(gap)), coefficients.ERF_INV)


def _tail_erf_inv(gap: Value) -> Value:
    w = -log_anywhere(gap)
    centred = natural(normal_parts(w)) - w.by_width(3.25, 4.25)
    size = sqrt(w) * polynomial(centred, coefficients.ERF_INV_TAIL)
    return where(gap > 0, size, w)


def _erf_inv(x: Value, gap: Value) -> Value:
    size = unless(~(gap > _TAIL), _tail_erf_inv, gap, _central_erf_inv(abs(x), gap))
    return times_sign(size, x)


def erf_inv(x: Value) -> Value:
    return _erf_inv(x, fma(-x, x, 1))


def ndtri(p: Value) -> Value:
    return _erf_inv(fma(p, 2, -1), fma(-p, p, p) * 4) * math.sqrt(2)


def _lgamma_reflection(x: Value) -> Value:
    """`lgamma(x) + lgamma(-x)` for `x > 0`."""
    offset = abs(x - nearest(x))
    sine = where(offset < 1e-9, offset, sin_pi(offset) * (1 / math.pi))
    return -(log_anywhere(sine) + log_anywhere(x))


def lgamma(x: Value) -> Value:
    size = abs(x)
    logarithm, below_one = log(size), size < 1
    # The zeros at 1 and 2 are factors, so the result is accurate beside them too.
    d = where(below_one, size, size - 1)
    near = d * (d - 1) * _ratio(d, coefficients.LGAMMA_NUMERATOR, coefficients.LGAMMA_DENOMINATOR)
    near = where(below_one, near - logarithm, near + 0)  # the sum turns -0.0 into 0.0
    inverse = 1 / size
    constant = (math.log(2 * math.pi) - 1) / 2
    series = fma(inverse, polynomial(inverse * inverse, coefficients.STIRLING), constant)
    positive = where(size < 8, near, fma(size - 0.5, logarithm - 1, series))
    reflected = unless(x < 0, _lgamma_reflection, size, size) - positive
    # From here on every number is whole, so every negative one is a pole.
    reflected = where(size < 2.0**x.format.fraction_bits, reflected, math.inf)
    return where(x < 0, reflected, positive)


def _digamma_reflection(x: Value) -> Value:
    """`digamma(1 - x) - digamma(x)`."""
    offset = x - nearest(x)
    return where(offset.equals(0), math.nan, math.pi / tan_pi(offset))


def digamma(x: Value) -> Value:
    y = where(x < 0, 1 - x, x)
    high, low = x.format.split(*_DIGAMMA_ROOT)
    ratio = _ratio(y, coefficients.DIGAMMA_NUMERATOR, coefficients.DIGAMMA_DENOMINATOR)
    inverse = 1 / y
    series = fma(inverse, polynomial(inverse * inverse, coefficients.DIGAMMA_TAIL), 0.5)
    positive = where(y < 8, (y - high - low) * ratio / y, fma(-inverse, series, log(y)))
    return positive - unless(x < 0, _digamma_reflection, x, x.constant(0))


def zeta(s: Value, q: Value) -> Value:
    """The first terms, then Euler and Maclaurin's formula, all relative to the very first."""
    direct, corrections = s.by_width((4, 5), (9, 10))
    inverse = 1 / q
    *ratios, last = [exp(-s * log1p(inverse * k)) for k in range(1, direct + 1)]
    start = q + direct
    step = 1 / start
    rising, tail = s * step, start / (s - 1) + 0.5
    for k, bernoulli in enumerate(_BERNOULLI_NUMBERS[:corrections], 1):
        tail = fma(rising, bernoulli / math.factorial(2 * k), tail)
        rising = rising * ((s + (2 * k - 1)) * step) * ((s + 2 * k) * step)
    total = where(last.equals(0), 0, last * tail)
    for ratio in reversed(ratios):
        total = total + ratio
    # One factor of 1 / q is held back, or the power would vanish before the result does.
    scale = where(q < 2.0**100, (total + 1) / q, 1 / (s - 1))
    result = where(s.equals(1), math.inf, where(q.equals(0), math.inf, power(q, 1 - s) * scale))
    return where((s >= 1) & (q >= 0), result, math.nan)


def bessel_i0e(x: Value) -> Value:
    size = abs(x)
    return _on_half_line(size, coefficients.I0E, 1, 5) / sqrt(size + 1)


def bessel_i1e(x: Value) -> Value:
    size = abs(x)
    slope = where(is_infinite(x), 1, size / (size + 1))
    return times_sign(_on_half_line(size, coefficients.I1E, 0.5, 5) * slope / sqrt(size + 1), x)
