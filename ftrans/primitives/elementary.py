"""Roots, exponentials, logarithms and trigonometric functions."""

import numpy as np

from ftrans.array import Array, HostArray
from ftrans.primitives.elementwise import Elementwise, add, bit_and, div, eq, mul, neg, select, sub


def _logistic(x: HostArray) -> HostArray:
    one = x.dtype.type(1)
    if x.dtype.kind == "c":
        return one / (one + np.exp(-x))
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, one) / (one + small)


def _power_base_partial(t: Array, out: Array, x: Array, y: Array) -> Array:
    # x**0 is constant, and must not become 0 * x**-1 at zero.
    lowered = select(bit_and(eq(x, 0), eq(y, 0)), 0, sub(y, 1))
    return mul(t, mul(y, power(x, lowered)))


def _power_exponent_partial(t: Array, out: Array, x: Array, y: Array) -> Array:
    return mul(t, mul(out, log(select(eq(x, 0), 1, x))))


sqrt = Elementwise("sqrt", np.sqrt, "fc", lambda t, out, x: mul(t, div(0.5, out)), cost=6)
rsqrt = Elementwise(
    "rsqrt", lambda x: np.reciprocal(np.sqrt(x)), "fc",
    lambda t, out, x: mul(t, mul(-0.5, div(out, x))),
    cost=10,
)
exp = Elementwise("exp", np.exp, "fc", lambda t, out, x: mul(t, out), cost=16)
expm1 = Elementwise("expm1", np.expm1, "fc", lambda t, out, x: mul(t, exp(x)), cost=20)
log = Elementwise("log", np.log, "fc", lambda t, out, x: div(t, x), cost=25)
log1p = Elementwise("log1p", np.log1p, "fc", lambda t, out, x: div(t, add(x, 1)), cost=30)
tanh = Elementwise(
    "tanh", np.tanh, "fc", lambda t, out, x: mul(t, mul(add(1, out), sub(1, out))), cost=20
)
logistic = Elementwise(
    "logistic", _logistic, "fc", lambda t, out, x: mul(t, mul(out, sub(1, out))), cost=22
)
sin: Elementwise = Elementwise("sin", np.sin, "fc", lambda t, out, x: mul(t, cos(x)), cost=30)
cos = Elementwise("cos", np.cos, "fc", lambda t, out, x: mul(t, neg(sin(x))), cost=30)
power: Elementwise = Elementwise(
    "pow", np.power, "fc", _power_base_partial, _power_exponent_partial, cost=80
)
