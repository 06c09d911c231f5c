from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
import ftrans.numpy as jnp
from ftrans import grad, jit


def test_the_key_is_structure_shape_and_dtype():
    f = jit(lambda tree: sum(ftrans.tree.leaves(tree)) * 2)
    one = np.ones(2, np.float32)
    calls = [[one], [one * 3], (one,), [one[:1]], [one.astype(np.float64)], [jnp.array(one * 5)]]
    for tree in calls:
        assert_array_equal(f(tree), tree[0] * 2, strict=True)
    assert (f.cache_info().hits, f.cache_info().misses) == (2, 4)


def test_static_arguments_by_position_or_name():
    @partial(jit, static_argnames="count")
    def repeat(x, count, shift=0.0):
        return jnp.broadcast_to(x + shift, (count,))

    assert_array_equal(repeat(1.0, 2), [1, 1])
    assert_array_equal(repeat(1.0, count=3, shift=1.0), [2, 2, 2])
    assert_array_equal(repeat(count=1, x=4.0), [4])
    assert np.signbit(jit(lambda z: jnp.float32(z), static_argnums=0)(-0.0))


@pytest.mark.parametrize("outer", [lambda f: f, jit])
@pytest.mark.parametrize("inner", [lambda f: f, jit])
def test_nesting_with_grad_and_closures(outer, inner):
    def f(x):
        return inner(lambda y: (jnp.sin(x) * y, x, 2.0))(x * x)[0]

    for x in (0.5, 1.5):
        expected = np.cos(x) * x * x + 2 * x * np.sin(x)
        assert_allclose([outer(grad(f))(x), grad(outer(f))(x)], expected)


def test_results_that_are_arguments_constants_or_repeats():
    x, table = np.arange(3.0), np.array([5, 6])
    same, again, constant, nothing = jit(lambda x: (x, x, table, None))(x)
    x[:] = -1
    assert_array_equal([same, again], [[0, 1, 2]] * 2)
    assert_array_equal(constant, [5, 6])
    assert nothing is None


def test_donation_deletes_only_what_was_donated():
    state, step = {"w": jnp.arange(5.0)}, jnp.ones(5)
    view = state["w"][::-1]
    new = jit(lambda s, d: {"w": s["w"] + d}, donate_argnums=0)(state, step)
    assert (state["w"].is_deleted(), step.is_deleted()) == (True, False)
    assert_array_equal(new["w"], np.arange(1, 6))
    assert_array_equal(view, [4, 3, 2, 1, 0])


def test_disable_jit_shows_values():
    seen = []
    with ftrans.disable_jit():
        jit(lambda x: ftrans.lax.fori_loop(0, 2, lambda i, c: seen.append(int(i + c)) or c, x))(5)
    assert seen == [5, 6]
