import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
import ftrans.numpy as jnp
from ftrans import grad, lax, vmap
from ftrans.testing import check_grads, check_transforms
from tests.support.ways import both_ways


def newton_root(a):
    return lax.while_loop(lambda x: jnp.abs(x * x - a) > 1e-13 * a, lambda x: (x + a / x) / 2, a)


def iterate(x, rate, steps):
    """Each step differs, so replaying the wrong one is noticed."""
    return lax.fori_loop(0, steps, lambda i, x: x + rate * jnp.sin(x + i), x)


def iterate_with_slopes(x, rate, steps):
    dx, drate = np.ones_like(x), np.zeros_like(x)
    for i in range(steps):
        gain = 1 + rate * np.cos(x + i)
        x, dx, drate = x + rate * np.sin(x + i), dx * gain, drate * gain + np.sin(x + i)
    return dx, drate.sum()


@both_ways
def test_newton_iteration_to_second_order_under_vmap(jit):
    a = np.array([0.01, 2.0, 3e4])
    assert_allclose(jit(vmap(grad(newton_root)))(a), 0.5 * a**-0.5, 1e-9)
    assert_allclose(jit(grad(lambda a: vmap(newton_root)(a).sum()))(a), 0.5 * a**-0.5, 1e-9)
    assert_allclose(jit(vmap(grad(grad(newton_root))))(a), -0.25 * a**-1.5, 1e-7)
    assert_allclose(jit(ftrans.hessian(newton_root))(a[1]), -0.25 * a[1] ** -1.5, 1e-7)


def test_reverse_mode_at_every_trip_count():
    x = np.array([0.3, -1.0])
    gradient = ftrans.jit(grad(lambda x, rate, n: iterate(x, rate, n).sum(), (0, 1)))
    for steps in [*range(35), 63, 64, 65, 1000]:
        found, expected = gradient(x, 0.01, steps), iterate_with_slopes(x, 0.01, steps)
        assert_allclose(found[0], expected[0], 1e-10)
        assert_allclose(found[1], expected[1], 1e-10)
    assert gradient.cache_info().misses == 1


def test_memory_does_not_depend_on_the_trip_count():
    def loss(x, steps):
        return ftrans.jit(iterate)(x, 0.01, steps).sum()

    x = jnp.zeros(1000)
    saved = ftrans.tree.leaves(ftrans.vjp(lambda x: loss(x, 500), x)[1])
    assert sum(leaf.size for leaf in saved) < 3 * x.size
    assert ftrans.debug.explain(grad(loss), x, 10**6).peak_bytes < 50 * x.nbytes


def test_nested_loops_with_a_branch_keep_every_law():
    def f(x, w):
        def outer(state):
            t, y = state
            inner = lax.cond(y[0] > 0.2, lambda: newton_root(2 + y[1] ** 2), lambda: jnp.cos(y[1]))
            return t + 0.4 + 0.1 * jnp.tanh(inner), jnp.tanh(w @ y) * inner

        return lax.while_loop(lambda state: state[0] < 1.2, outer, (0.0, x))

    args = (np.array([0.5, -0.3]), np.array([[0.2, 0.9], [-0.7, 0.4]]))
    check_grads(ftrans.jit(f), args, order=2)
    check_transforms(f, args)


@both_ways
def test_finished_examples_leak_no_nan(jit):
    def shrink(x, w):
        # One more step would take the root of a negative number.
        return lax.while_loop(lambda x: x > 0, lambda x: jnp.sqrt(x) * w - 2, x)

    x, w = np.array([-1.0, 1.0, 16.0]), np.array(1.0)
    slopes = [1, 0.5, 1 / 8 / (2 * np.sqrt(2))]
    total = grad(lambda x, w: vmap(shrink, (0, None))(x, w).sum(), (0, 1))
    dx, dw = jit(total)(x, w)
    assert_allclose(dx, slopes)
    assert_allclose(dw, 1 + np.sqrt(2) + 4 / (2 * np.sqrt(2)))
    assert_allclose(jit(vmap(grad(shrink), (0, None)))(x, w), slopes)
    assert np.isfinite(jit(ftrans.jacrev(lambda x: total(x, w)[0]))(x)).all()


@both_ways
def test_a_discarded_example_does_not_loop_for_ever(jit):
    def halvings(n):
        def count():
            return lax.while_loop(lambda s: s[0] != 1, lambda s: (s[0] // 2, s[1] + 1), (n, 0))[1]

        return lax.cond(n > 0, count, lambda: -1)

    assert_array_equal(jit(vmap(halvings))(jnp.array([8, 0, 1])), [3, -1, 0])


@both_ways
@pytest.mark.parametrize("steps", [0, 1, 5])
def test_carries_that_swap_stay_or_are_replaced(jit, steps):
    def f(a, b, c, n):
        return lax.fori_loop(0, n, lambda _, s: (s[1], s[0] + s[1], s[2], c), (a, b, c, a))

    a, b, c = np.arange(9.0).reshape(3, 3)
    expected = (a, b, c, a)
    for _ in range(steps):
        expected = (expected[1], expected[0] + expected[1], c, c)
    assert_array_equal(jit(f)(a, b, c, steps), expected)
    check_grads(lambda *xs: jit(f)(*xs, steps), (a, b, c), order=1)


def test_a_narrow_counter_runs_up_to_a_bound_that_it_cannot_hold():
    def count(upper):
        return lax.fori_loop(jnp.int8(120), upper, lambda i, n: n + (i.dtype == "int8"), 0)

    assert count(300) == ftrans.jit(count)(300) == 180
