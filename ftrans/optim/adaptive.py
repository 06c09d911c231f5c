"""Transformations that scale each element by statistics of its past gradients."""

from typing import Any, NamedTuple

from ftrans import lax
from ftrans import numpy as jnp
from ftrans.array import Array
from ftrans.lax.operands import cast
from ftrans.optim import tree
from ftrans.optim.base import (
    GradientTransformation,
    Params,
    Updates,
    map_leaves,
    per_dtype,
    safe_increment,
    squared_magnitude,
    zero_count,
)


class ScaleByAdamState(NamedTuple):
    """The number of steps taken, and the averages of the gradients and of their squares."""

    count: Array  # type: ignore[assignment]
    mu: Updates
    nu: Updates


class ScaleByAmsgradState(NamedTuple):
    """Adam's state, and the largest second moment so far."""

    count: Array  # type: ignore[assignment]
    mu: Updates
    nu: Updates
    nu_max: Updates


class ScaleByBeliefState(NamedTuple):
    """The number of steps taken, the average gradient, and the average squared surprise."""

    count: Array  # type: ignore[assignment]
    mu: Updates
    nu: Updates


class ScaleByLionState(NamedTuple):
    """The number of steps taken, and the average gradient."""

    count: Array  # type: ignore[assignment]
    mu: Updates


class ScaleByRmsState(NamedTuple):
    """The average squared gradient."""

    nu: Updates


class ScaleByRmsWithCountState(NamedTuple):
    """The number of steps taken, and the average squared gradient."""

    count: Array  # type: ignore[assignment]
    nu: Updates


class ScaleByRStdDevState(NamedTuple):
    """The averages of the gradients and of their squares."""

    mu: Updates
    nu: Updates


class ScaleByRssState(NamedTuple):
    """The sum of all squared gradients."""

    sum_of_squares: Updates


class ScaleByAdaDeltaState(NamedTuple):
    """The averages of the squared gradients and of the squared updates."""

    e_g: Updates
    e_x: Updates


def _real_like(params: Params, value: Any = 0) -> Updates:
    """A start for sums of squared magnitudes, which are real for complex parameters too."""
    return tree.full_like(tree.real(params), value)


def _adam_start(params: Params, mu_dtype: Any = None) -> ScaleByAdamState:
    return ScaleByAdamState(zero_count(), tree.zeros_like(params, mu_dtype), _real_like(params))


def _adam_step(updates: Updates, state: Any, b1: Any, b2: Any) -> ScaleByAdamState:
    mu = tree.update_moment(updates, state.mu, b1, 1)
    nu = tree.update_moment_per_elem_norm(updates, state.nu, b2, 2)
    return ScaleByAdamState(safe_increment(state.count), mu, nu)


def _direction(updates: Updates, mu: Updates, b1: Any, count: Array, nesterov: bool) -> Updates:
    """The unbiased average gradient, which Nesterov's variant takes one step further."""
    if not nesterov:
        return tree.bias_correction(mu, b1, count)
    ahead = tree.bias_correction(mu, b1, safe_increment(count))
    return tree.update_moment(tree.bias_correction(updates, b1, count), ahead, b1, 1)


def _over_root(direction: Updates, square: Updates, eps: Any, eps_root: Any = 0) -> Updates:
    if not (isinstance(eps_root, (int, float)) and eps_root == 0):
        square = map_leaves(lambda v: v + eps_root, square)
    return map_leaves(lambda m, v: m / (jnp.sqrt(v) + eps), direction, square)


def scale_by_adam(
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    mu_dtype: Any = None,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """The average gradient over `sqrt(average square + eps_root) + eps`, both without bias."""

    def update(updates: Updates, state: ScaleByAdamState, params: Params = None) -> Any:
        count, mu, nu = _adam_step(updates, state, b1, b2)
        direction = _direction(updates, mu, b1, count, nesterov)
        updates = _over_root(direction, tree.bias_correction(nu, b2, count), eps, eps_root)
        return updates, ScaleByAdamState(count, tree.cast(mu, mu_dtype), nu)

    return GradientTransformation(lambda params: _adam_start(params, mu_dtype), update)


def scale_by_amsgrad(
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    mu_dtype: Any = None,
    bias_correction_mu: bool = True,
    bias_correction_nu: bool = True,
) -> GradientTransformation:
    """Adam's scaling, by the largest second moment so far instead of the latest."""

    def init(params: Params) -> ScaleByAmsgradState:
        return ScaleByAmsgradState(*_adam_start(params, mu_dtype), _real_like(params))

    def update(updates: Updates, state: ScaleByAmsgradState, params: Params = None) -> Any:
        count, mu, nu = _adam_step(updates, state, b1, b2)
        direction = tree.bias_correction(mu, b1, count) if bias_correction_mu else mu
        square = tree.bias_correction(nu, b2, count) if bias_correction_nu else nu
        largest = map_leaves(jnp.maximum, square, state.nu_max)
        state = ScaleByAmsgradState(count, tree.cast(mu, mu_dtype), nu, largest)
        return _over_root(direction, largest, eps, eps_root), state

    return GradientTransformation(init, update)


def scale_by_adamax(b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-8) -> GradientTransformation:
    """The average gradient over the decaying maximum of its magnitude."""

    def update(updates: Updates, state: ScaleByAdamState, params: Params = None) -> Any:
        count, mu = safe_increment(state.count), tree.update_moment(updates, state.mu, b1, 1)
        nu = tree.update_infinity_moment(updates, state.nu, b2, eps)
        return tree.div(tree.bias_correction(mu, b1, count), nu), ScaleByAdamState(count, mu, nu)

    return GradientTransformation(_adam_start, update)


def scale_by_belief(
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-16,
    eps_root: Any = 1e-16,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Adam's scaling, by how far the gradients lie from their average instead of from zero."""

    def update(updates: Updates, state: ScaleByBeliefState, params: Params = None) -> Any:
        count, mu = safe_increment(state.count), tree.update_moment(updates, state.mu, b1, 1)
        nu = tree.update_moment_per_elem_norm(tree.sub(updates, mu), state.nu, b2, 2)
        nu = map_leaves(lambda v: v + eps_root, nu)
        direction = _direction(updates, mu, b1, count, nesterov)
        updates = _over_root(direction, tree.bias_correction(nu, b2, count), eps)
        return updates, ScaleByBeliefState(count, mu, nu)

    return GradientTransformation(lambda params: ScaleByBeliefState(*_adam_start(params)), update)


def scale_by_radam(
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    threshold: Any = 5.0,
    *,
    nesterov: bool = False,
) -> GradientTransformation:
    """Plain momentum while the second moment rests on few steps, then a damped Adam."""

    def rectification(count: Array, dtype: Any) -> Array:
        """The damping, or -1 while the average is shorter than `threshold` steps."""
        steps = cast(count, jnp.promote_types(dtype, jnp.float32))
        longest, weight = 2 / (1 - b2) - 1, b2**steps
        length = longest - 2 * steps * weight / (1 - weight)
        ratio = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        ready = length >= threshold
        return jnp.where(ready, jnp.sqrt(jnp.where(ready, ratio, 1)), -1)

    def update(updates: Updates, state: ScaleByAdamState, params: Params = None) -> Any:
        count, mu, nu = state = _adam_step(updates, state, b1, b2)
        direction = _direction(updates, mu, b1, count, nesterov)
        adam = _over_root(direction, tree.bias_correction(nu, b2, count), eps, eps_root)
        damping = per_dtype(lambda dtype: rectification(count, dtype))
        updates = map_leaves(
            lambda m, a: jnp.where(damping(m) < 0, m, damping(m) * a), direction, adam
        )
        return updates, state

    return GradientTransformation(_adam_start, update)


def scale_by_yogi(
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-3,
    eps_root: Any = 0.0,
    initial_accumulator_value: Any = 1e-6,
) -> GradientTransformation:
    """Adam's scaling, with a second moment that moves by at most a share of the latest square."""

    def init(params: Params) -> ScaleByAdamState:
        return _adam_start(params)._replace(nu=_real_like(params, initial_accumulator_value))

    def approach(g: Array, v: Array) -> Array:
        square = squared_magnitude(g)
        return v - (1 - b2) * jnp.sign(v - square) * square

    def update(updates: Updates, state: ScaleByAdamState, params: Params = None) -> Any:
        count, mu = safe_increment(state.count), tree.update_moment(updates, state.mu, b1, 1)
        nu = map_leaves(approach, updates, state.nu)
        unbiased = tree.bias_correction(mu, b1, count), tree.bias_correction(nu, b2, count)
        return _over_root(*unbiased, eps, eps_root), ScaleByAdamState(count, mu, nu)

    return GradientTransformation(init, update)


def scale_by_lion(b1: Any = 0.9, b2: Any = 0.99, mu_dtype: Any = None) -> GradientTransformation:
    """The sign of a blend, by `b1`, of the gradient and its average, which decays by `b2`."""

    def update(updates: Updates, state: ScaleByLionState, params: Params = None) -> Any:
        signs = map_leaves(jnp.sign, tree.update_moment(updates, state.mu, b1, 1))
        mu = tree.cast(tree.update_moment(updates, state.mu, b2, 1), mu_dtype)
        return signs, ScaleByLionState(safe_increment(state.count), mu)

    return GradientTransformation(
        lambda params: ScaleByLionState(zero_count(), tree.zeros_like(params, mu_dtype)), update
    )


def _over_deviation(updates: Updates, square: Updates, eps: Any, eps_in_sqrt: bool) -> Updates:
    if eps_in_sqrt:
        return map_leaves(lambda g, v: g * lax.rsqrt(v + eps), updates, square)
    return _over_root(updates, square, eps)


def scale_by_rms(
    decay: Any = 0.9,
    eps: Any = 1e-8,
    initial_scale: Any = 0.0,
    eps_in_sqrt: bool = True,
    bias_correction: bool = False,
) -> GradientTransformation:
    """Divide each gradient by the root of its average square."""

    def init(params: Params) -> Any:
        nu = _real_like(params, initial_scale)
        return (
            ScaleByRmsWithCountState(zero_count(), nu) if bias_correction else ScaleByRmsState(nu)
        )

    def update(updates: Updates, state: Any, params: Params = None) -> Any:
        square = tree.update_moment_per_elem_norm(updates, state.nu, decay, 2)
        state = state._replace(nu=square)
        if bias_correction:
            state = state._replace(count=safe_increment(state.count))
            square = tree.bias_correction(square, decay, state.count)
        return _over_deviation(updates, square, eps, eps_in_sqrt), state

    return GradientTransformation(init, update)


def scale_by_stddev(
    decay: Any = 0.9,
    eps: Any = 1e-8,
    initial_scale: Any = 0.0,
    eps_in_sqrt: bool = True,
    bias_correction: bool = False,
) -> GradientTransformation:
    """Divide each gradient by its recent standard deviation."""

    def init(params: Params) -> Any:
        moments = tree.zeros_like(params), _real_like(params, initial_scale)
        if bias_correction:
            return ScaleByAdamState(zero_count(), *moments)
        return ScaleByRStdDevState(*moments)

    def update(updates: Updates, state: Any, params: Params = None) -> Any:
        mu = tree.update_moment(updates, state.mu, decay, 1)
        nu = tree.update_moment_per_elem_norm(updates, state.nu, decay, 2)
        state = state._replace(mu=mu, nu=nu)
        if bias_correction:
            state = state._replace(count=safe_increment(state.count))
            mu, nu = tree.bias_correction((mu, nu), decay, state.count)
        # Under a steady gradient, rounding can take the difference below zero.
        variance = map_leaves(lambda m, v: jnp.maximum(v - squared_magnitude(m), 0), mu, nu)
        return _over_deviation(updates, variance, eps, eps_in_sqrt), state

    return GradientTransformation(init, update)


def scale_by_rss(initial_accumulator_value: Any = 0.1, eps: Any = 1e-7) -> GradientTransformation:
    """Divide each gradient by the root of the sum of all its squares so far."""

    def update(updates: Updates, state: ScaleByRssState, params: Params = None) -> Any:
        sums = tree.add(map_leaves(squared_magnitude, updates), state.sum_of_squares)
        updates = map_leaves(
            lambda g, s: jnp.where(s > 0, lax.rsqrt(s + eps), 0) * g, updates, sums
        )
        return updates, ScaleByRssState(sums)

    return GradientTransformation(
        lambda params: ScaleByRssState(_real_like(params, initial_accumulator_value)), update
    )


def scale_by_adadelta(rho: Any = 0.9, eps: Any = 1e-6) -> GradientTransformation:
    """Scale each gradient by the size of recent updates over that of recent gradients."""

    def update(updates: Updates, state: ScaleByAdaDeltaState, params: Params = None) -> Any:
        e_g = tree.update_moment_per_elem_norm(updates, state.e_g, rho, 2)
        updates = map_leaves(
            lambda g, above, below: jnp.sqrt((above + eps) / (below + eps)) * g,
            updates,
            state.e_x,
            e_g,
        )
        e_x = tree.update_moment_per_elem_norm(updates, state.e_x, rho, 2)
        return updates, ScaleByAdaDeltaState(e_g, e_x)

    return GradientTransformation(
        lambda params: ScaleByAdaDeltaState(_real_like(params), _real_like(params)), update
    )
