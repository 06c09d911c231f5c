"""Logarithms of probabilities: the logistic function, softmax, entropies and divergences."""

import math
from typing import Any

import ftrans.numpy as fnp
from ftrans.array import Array
from ftrans.lax import softmax as shared
from ftrans.lax.operands import promote
from ftrans.primitives.elementary import logistic
from ftrans.transforms.custom import custom_jvp
from ftrans.typing import ArrayLike


def expit(x: ArrayLike) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return logistic(*promote(x, inexact=True))


@custom_jvp
def _logit(p: Array) -> Array:
    # Near one half the odds are near 1, and their logarithm would lose its digits.
    return fnp.where(p < 0.25, fnp.log(p / (1 - p)), fnp.log1p((2 * p - 1) / (1 - p)))


_logit.defjvps(lambda tangent, result, p: tangent / (p * (1 - p)))


def logit(x: ArrayLike) -> Array:
    """The inverse of `expit`, `log(x / (1 - x))`."""
    return _logit(*promote(x, inexact=True))


def softmax(x: ArrayLike, /, *, axis: Any = None) -> Array:
    """`exp(x)`, scaled to sum to 1 over `axis`: by default over the whole array."""
    return shared.softmax(x, axis)


def log_softmax(x: ArrayLike, /, *, axis: Any = None) -> Array:
    """The logarithm of `softmax`, without underflow."""
    return shared.log_softmax(x, axis)


def xlogy(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log(y)`, but 0 where `x` is 0. If `log(y)` is not finite there, derivatives are 0."""
    x, y = promote(x, y, inexact=True)
    void = (x == 0) & ((y <= 0) | (y == math.inf))
    return x * fnp.log(fnp.where(void, 1, y)) + 0  # the sum turns -0.0 into 0.0


def xlog1py(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log1p(y)`, with the conventions of `xlogy` where `x` is 0."""
    x, y = promote(x, y, inexact=True)
    void = (x == 0) & ((y <= -1) | (y == math.inf))
    return x * fnp.log1p(fnp.where(void, 0, y)) + 0


@custom_jvp
def _x_log_x(x: Array) -> Array:
    return xlogy(x, x)


_x_log_x.defjvps(lambda tangent, result, x: tangent * (fnp.log(x) + 1))


def entr(x: ArrayLike) -> Array:
    """The entropy term `-x * log(x)`: 0 at zero, and `-inf` for a negative `x`."""
    (x,) = promote(x, inexact=True)
    return fnp.where(x < 0, -math.inf, 0 - _x_log_x(fnp.where(x < 0, 1, x)))


def rel_entr(p: ArrayLike, q: ArrayLike) -> Array:
    """The term `p * log(p / q)` of a relative entropy: 0 if `p` is 0, and `inf` if undefined."""
    p, q = promote(p, q, inexact=True)
    undefined = ((p < 0) & (q == q)) | ((q < 0) & (p == p)) | ((q == 0) & (p > 0))
    edge = undefined | ((p == 0) & (q >= 0))
    p, q = fnp.where(edge, 1, p), fnp.where(edge, 1, q)
    # Two logarithms cannot overflow as a ratio can, but they cancel when p is close to q.
    close = (p < 2 * q) & (q < 2 * p)
    excess = fnp.where(close, p - q, 0) / fnp.where(close, q, 1)
    log_ratio = fnp.where(close, fnp.log1p(excess), fnp.log(p) - fnp.log(q))
    return fnp.where(undefined, math.inf, p * log_ratio)


def kl_div(p: ArrayLike, q: ArrayLike) -> Array:
    """`rel_entr(p, q) - p + q`, which is never negative."""
    p, q = promote(p, q, inexact=True)
    return rel_entr(p, q) + (q - p)


def _expm1_over(power: Array, logarithm: Array) -> Array:
    """`expm1(power * logarithm) / power`, by its series where the derivatives would cancel."""
    z = power * fnp.where((power == 0) & fnp.isinf(logarithm), 0, logarithm)
    small = abs(z) < 0.1
    near, series = fnp.where(small, z, 0), fnp.ones_like(z)
    for k in range(11, 1, -1):
        series = 1 + series * near / k
    return fnp.where(small, logarithm * series, fnp.expm1(z) / fnp.where(small, 1, power))


def boxcox(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """Box and Cox's transformation `(x ** lmbda - 1) / lmbda`, or `log(x)` if `lmbda` is 0."""
    x, lmbda = promote(x, lmbda, inexact=True)
    return _expm1_over(lmbda, fnp.log(x))


def boxcox1p(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """`boxcox(1 + x, lmbda)`, accurate for a small `x`."""
    x, lmbda = promote(x, lmbda, inexact=True)
    return _expm1_over(lmbda, fnp.log1p(x))
