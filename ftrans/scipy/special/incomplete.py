"""The regularised incomplete gamma and beta functions.

Series and continued fractions are evaluated from their far end, to a depth worked out in advance
for each element. A test of convergence would stop at once where a whole parameter cuts the fraction
short, and leave the derivative in that parameter unfinished.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ftrans.numpy as fnp
from ftrans.array import Array
from ftrans.lax.control_flow import while_loop
from ftrans.primitives.elementwise import stop_gradient
from ftrans.primitives.special import lgamma
from ftrans.scipy.special.gammas import STIRLING_START, in_double, log_beta, stirling_remainder
from ftrans.scipy.special.normal import ndtr
from ftrans.trace import Tracer
from ftrans.transforms.custom import custom_jvp
from ftrans.transforms.derivatives import jvp
from ftrans.typing import ArrayLike

# Beyond this, a normal approximation is as accurate as rounding lets the series be.
_HUGE_SHAPE = 1e9
# The beta fraction reaches its accuracy at this depth for parameters up to about 1e14.
_DEEPEST = 400_000


def _fold_inwards(step: Callable[[Array, Array], Array], depth: Array) -> Array:
    """Apply `value = step(k, value)` for `k = depth, ..., 2, 1`, starting from zero."""
    depth = fnp.ceil(stop_gradient(depth))
    depth = fnp.where(depth > 0, fnp.minimum(depth, _DEEPEST), 0)

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        k, value = state
        return k - 1, fnp.where(k <= depth, step(k, value), value)

    start = fnp.max(depth, initial=0), fnp.zeros_like(depth)
    return while_loop(lambda state: state[0] > 0, advance, start)[1]


def _with_density(
    series: Callable[..., Array], density: Callable[..., Array]
) -> Callable[..., Array]:
    """`series(*parameters, x)`, whose derivative in `x` is `density(*parameters, x)`."""

    @partial(custom_jvp, nondiff_argnums=(0,))
    def function(traced: tuple[bool, ...], *operands: Array) -> Array:
        return series(*operands)

    @function.defjvp
    def rule(traced: tuple[bool, ...], primals: Sequence[Array], tangents: Any) -> Any:
        total = density(*primals) * tangents[-1]
        for position in [i for i, flag in enumerate(traced) if flag]:
            # A slope found in forward mode spares reverse mode a pass back through the loop.
            total = total + _slope(series, primals, position) * tangents[position]
        return function(traced, *primals), total

    return lambda *operands: function(
        tuple(isinstance(p, Tracer) for p in operands[:-1]), *operands
    )


def _slope(function: Callable[..., Array], operands: Sequence[Array], position: int) -> Array:
    before, x, after = operands[:position], operands[position], operands[position + 1 :]
    return jvp(lambda x: function(*before, x, *after), (x,), (fnp.ones_like(x),))[1]


def _log_gamma_weight(a: Array, x: Array) -> Array:
    """`log(x ** a * exp(-x) / gamma(a))`, without the cancellation that a large `a` brings."""
    peaked = (a >= STIRLING_START) & (x > 0.5 * a)
    large = fnp.where(peaked, a, STIRLING_START)
    excess = fnp.where(peaked, x - a, 0) / large
    height = 0.5 * fnp.log(large / (2 * math.pi)) - stirling_remainder(large)
    direct = a * fnp.log(x) - x - lgamma(a)
    return fnp.where(peaked, large * (fnp.log1p(excess) - excess) + height, direct)


def _gamma_series(upper: bool, a: Array, x: Array) -> Array:
    """For positive and finite operands: a series up to `a + 1`, and Legendre's fraction above."""
    below, huge = x < a + 1, a > _HUGE_SHAPE
    depth = fnp.minimum(9 * fnp.sqrt(a), 40 / abs(fnp.log(x / (a + 1))))
    depth = fnp.where(huge, 0, depth + fnp.where(below, 25, 15 + 110 / x))
    gap = x + 1 - a

    def step(k: Array, value: Array) -> Array:
        top = fnp.where(below, x * (1 + value), k * (a - k))
        return top / fnp.where(below, a + k, gap + 2 * k + value)

    value = _fold_inwards(step, depth)
    ratio = fnp.where(below, 1 + value, 1) / fnp.where(below, a, gap + value)
    tail = fnp.exp(_log_gamma_weight(a, x)) * ratio
    # Wilson and Hilferty's approximation: the cube root is nearly normal.
    large, excess = fnp.where(huge, a, 1), fnp.where(huge & (x > 0.5 * a), x - a, -0.5 * a)
    root = fnp.expm1(fnp.log1p(fnp.where(huge, excess, 0) / large) / 3)
    score = (root + 1 / (9 * large)) * 3 * fnp.sqrt(large)
    normal = ndtr(-score if upper else score)
    return fnp.where(huge, normal, fnp.where(below == upper, 1 - tail, tail))


def _gamma_density(a: Array, x: Array) -> Array:
    return fnp.exp(_log_gamma_weight(a, x) - fnp.log(x))


_LOWER_GAMMA = _with_density(partial(_gamma_series, False), _gamma_density)
_UPPER_GAMMA = _with_density(partial(_gamma_series, True), lambda a, x: -_gamma_density(a, x))


def _gamma_share(upper: bool, a: Array, x: Array) -> Array:
    usable = (a > 0) & (a < math.inf)
    inside, at_zero = usable & (x > 0) & (x < math.inf), usable & (x == 0)
    shape = fnp.where(usable, a, 1)
    result = (_UPPER_GAMMA if upper else _LOWER_GAMMA)(shape, fnp.where(inside, x, 1))
    # At zero the series' first terms stand in, for the sake of their derivatives.
    zero = fnp.where(at_zero, x, 1)
    first_terms = zero**shape * fnp.exp(-lgamma(shape)) * (1 / shape - zero / (shape + 1))
    limit = fnp.where(at_zero, first_terms, fnp.where(x > a, 1, 0))
    edge = fnp.where((a >= 0) & (x >= 0) & ((x != a) | usable), limit, math.nan)
    return fnp.where(inside, result, 1 - edge if upper else edge)


def _gammainc(a: Array, x: Array) -> Array:
    return _gamma_share(False, a, x)


def _gammaincc(a: Array, x: Array) -> Array:
    return _gamma_share(True, a, x)


def gammainc(a: ArrayLike, x: ArrayLike) -> Array:
    """The share of the integral for `gamma(a)` that lies below `x`."""
    return in_double(_gammainc, a, x)


def gammaincc(a: ArrayLike, x: ArrayLike) -> Array:
    """`1 - gammainc(a, x)`, accurate also far out in the tail."""
    return in_double(_gammaincc, a, x)


def _log_beta_weight(a: Array, b: Array, x: Array) -> Array:
    return a * fnp.log(x) + b * fnp.log1p(-x) - log_beta(a, b)


def _beta_series(a: Array, b: Array, x: Array) -> Array:
    """For positive parameters and `0 < x < 1`. The fraction is taken from the nearer end."""
    weight = fnp.exp(_log_beta_weight(a, b, x))
    near = x * (a + b + 2) < a + 1
    a, b, x = fnp.where(near, a, b), fnp.where(near, b, a), fnp.where(near, x, 1 - x)

    def step(k: Array, value: Array) -> Array:
        middle = a + (2 * k - 1)
        even = k * ((b - k) / middle) * (x / (middle + 1))
        odd = (a + (k - 1)) / (a + (2 * k - 2)) * ((a + b + (k - 1)) / middle) * x
        return -odd / (1 + even / (1 + value))

    value = _fold_inwards(step, 110 + 8 * fnp.cbrt(fnp.minimum(a, b)) + fnp.zeros_like(x))
    tail = weight / (a * (1 + value))
    return fnp.where(near, tail, 1 - tail)


_LOWER_BETA = _with_density(
    _beta_series, lambda a, b, x: fnp.exp(_log_beta_weight(a, b, x) - fnp.log(x) - fnp.log1p(-x))
)


def _betainc(a: Array, b: Array, x: Array) -> Array:
    usable = (a > 0) & (a < math.inf) & (b > 0) & (b < math.inf)
    inside, at_end = usable & (x > 0) & (x < 1), usable & ((x == 0) | (x == 1))
    p, q = fnp.where(usable, a, 1), fnp.where(usable, b, 1)
    result = _LOWER_BETA(p, q, fnp.where(inside, x, 0.5))
    # At an end the series' first terms stand in, for the sake of their derivatives.
    own, other = fnp.where(x == 0, p, q), fnp.where(x == 0, q, p)
    zero = fnp.where(at_end, fnp.where(x == 0, x, 1 - x), 1)
    scale = fnp.exp(fnp.where(own <= 2, -log_beta(p, q), 0))
    first_terms = zero**own * scale * (1 / own + zero * (1 - other) / (own + 1))
    # A parameter of zero or infinity puts all the mass at one end.
    limit = fnp.where((x == 1) | ((x > 0) & (a < b)), 1, 0)
    limit = fnp.where(at_end, fnp.where(x == 0, first_terms, 1 - first_terms), limit)
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ((a != b) | usable)
    return fnp.where(inside, result, fnp.where(valid, limit, math.nan))


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """The share of the integral for `beta(a, b)` that lies below `x`."""
    return in_double(_betainc, a, b, x)
