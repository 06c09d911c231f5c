import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
import ftrans.numpy as jnp
from ftrans import grad, lax, vmap
from ftrans.testing import check_grads, check_transforms
from tests.support.ways import both_ways

RNG = np.random.default_rng(0)
W, U, H, XS = (RNG.normal(size=shape) / 2 for shape in [(3, 3), (2, 3), (3,), (5, 2)])


def recurrent(w, u, h, xs, reverse=False):
    def step(h, x):
        h = jnp.tanh(h @ w + x @ u)
        return h, {"h": h, "x": x}

    return lax.scan(step, h, xs, reverse=reverse)


@both_ways
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 1, 5])
def test_scan_is_a_loop(jit, reverse, length):
    h, rows = H, np.zeros((length, 3))
    for i in reversed(range(length)) if reverse else range(length):
        h = rows[i] = np.tanh(h @ W + XS[i] @ U)
    f = jit(lambda *args: recurrent(*args, reverse))
    last, stacked = f(W, U, H, XS[:length])
    assert_allclose(last, h)
    assert_allclose(stacked["h"], rows, strict=True)
    assert_array_equal(stacked["x"], XS[:length])
    check_grads(f, (W, U, H, XS[:length]), order=1)


def test_a_recurrent_network_keeps_every_law():
    check_transforms(recurrent, (W, U, H, XS))


def test_residuals_are_not_stacked_needlessly():
    w, u, xs = jnp.ones((40, 40)), jnp.ones((2, 40)), jnp.ones((100, 2))
    saved = ftrans.tree.leaves(ftrans.vjp(recurrent, w, u, jnp.ones(40), xs)[1])
    assert sum(x.size for x in saved) <= w.size + u.size + xs.size + 2 * 100 * 40


@both_ways
def test_a_property_that_takes_several_steps_to_reach_a_carry(jit):
    def f(x):
        return lax.scan(lambda c, _: ((c[1], c[2], x * c[2] + x), c[0]), (0.0, 0.0, 0.0), length=5)[
            1
        ]

    x = np.array([2.0, 3.0])
    assert_array_equal(jit(vmap(f))(x), [[0, 0, 0, 2, 6], [0, 0, 0, 3, 12]])
    for jacobian in (ftrans.jacfwd, ftrans.jacrev):
        assert_array_equal(jit(jacobian(f))(2.0), [0, 0, 0, 1, 5])


@pytest.mark.parametrize("way", ["eager", "jit", "disable_jit"])
def test_a_carry_widens_to_what_the_body_makes_of_it(way):
    def f(start, xs):
        return lax.scan(lambda c, x: (c + x, c), start, xs)

    with ftrans.disable_jit(way == "disable_jit"):
        for start, dtype in [(0, np.float32), (0.0, np.float64), (jnp.float32(0), np.float64)]:
            total, before = (ftrans.jit(f) if way == "jit" else f)(start, jnp.full(3, 0.5, dtype))
            assert_array_equal(before, np.array([0, 0.5, 1], dtype), strict=True)
            assert (total, total.dtype) == (1.5, dtype)


@both_ways
def test_work_hoisted_from_a_loop_of_no_steps_does_not_run(jit):
    def refuse(x):
        raise AssertionError("the body of an empty loop ran")

    def f(x, w):
        def step(c, _):
            return c * ftrans.pure_callback(refuse, w, w), None

        return lax.scan(step, x, length=0)[0]

    assert jit(grad(f))(jnp.float32(2), jnp.float32(3)) == 1


@both_ways
@pytest.mark.parametrize("batch_size", [None, 0, 1, 2, 5, 9])
def test_map(jit, batch_size):
    found = jit(lambda xs: lax.map(lambda p: p[0] @ p[1], xs, batch_size=batch_size))((XS, XS))
    assert_allclose(found, (XS * XS).sum(1))


@both_ways
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 2, 7, 8])
def test_associative_scan_of_a_product_that_does_not_commute(jit, reverse, length):
    matrices = RNG.normal(size=(length, 2, 2))
    order = slice(None, None, -1 if reverse else 1)
    expected = [np.linalg.multi_dot([np.eye(2), *matrices[order][: i + 1]]) for i in range(length)]
    f = jit(lambda m: lax.associative_scan(jnp.matmul, m, reverse))
    assert_allclose(f(matrices), np.array(expected)[order])
    check_grads(f, (matrices,), order=1)


@both_ways
def test_fori_loop_bounds(jit):
    total = jit(lambda a, b: lax.fori_loop(a, b, lambda i, total: total + i, 0))
    assert [total(-2, 5), total(3, 3), total(4, 1)] == [7, 0, 0]
