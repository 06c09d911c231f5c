import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
import ftrans.numpy as jnp
from ftrans import vmap
from tests.support.ways import both_ways

CUBE = np.arange(24.0).reshape(2, 3, 4)


@both_ways
@pytest.mark.parametrize("source", range(-3, 3))
@pytest.mark.parametrize("destination", [0, 1, -1])
def test_any_axis_in_and_out(jit, source, destination):
    expected = np.stack([row.sum(0) for row in np.moveaxis(CUBE, source, 0)], destination)
    assert_array_equal(jit(vmap(lambda x: x.sum(0), source, destination))(CUBE), expected)


@both_ways
def test_axes_as_pytrees(jit):
    def f(tree, shift, *, scale):
        return {"mapped": (tree["a"] + tree["b"][0]) * scale + tree["b"][1], "shared": shift * 2}

    mapped = vmap(f, ({"a": 1, "b": (0, None)}, None), {"mapped": 1, "shared": None})
    a, b, scale = CUBE[0], np.arange(4.0), np.arange(1.0, 5)
    found = jit(mapped)({"a": a, "b": (b, 7.0)}, 1.5, scale=scale)
    assert_array_equal(found["mapped"], (a + b) * scale + 7)
    assert found["shared"] == 3


@both_ways
def test_nested_maps_and_closures(jit):
    x, y = np.arange(3.0), np.arange(4.0)
    outer = vmap(lambda a: vmap(lambda b: (a * b, a, b))(y))
    for found, expected in zip(jit(outer)(x), (np.outer(x, y), x[:, None], y), strict=True):
        assert_array_equal(found, np.broadcast_to(expected, (3, 4)), strict=True)


@both_ways
def test_axis_size_and_empty_batches(jit):
    assert_array_equal(jit(vmap(lambda: jnp.arange(2), axis_size=3))(), [[0, 1]] * 3)
    assert jit(vmap(ftrans.grad(lambda x: jnp.max(x @ x.T))))(np.ones((0, 2, 3))).shape == (0, 2, 3)


@both_ways
def test_per_example_gradients(jit):
    w, x = np.array([0.1, -0.2, 0.3, 0.0]), CUBE[0]
    found = jit(vmap(ftrans.grad(lambda w, x: jnp.sin(w @ x)), (None, 0)))(w, x)
    assert_allclose(found, np.cos(x @ w)[:, None] * x)


@both_ways
def test_integer_arguments_have_float0_cotangents_under_vmap_and_jit(jit):
    gradient = ftrans.grad(lambda x, n: x * n, (0, 1), allow_int=True)
    dx, dn = jit(vmap(gradient))(np.ones(3), np.arange(3))
    assert_array_equal(dx, [0, 1, 2])
    assert (dn.shape, dn.dtype) == ((3,), ftrans.dtypes.float0)


def test_python_scalars_become_arrays_of_the_default_width():
    assert vmap(lambda x: 1.5)(np.ones(2)).dtype == np.float32


def test_no_examples_fail_no_check():
    found = ftrans.vmap(lambda i: jnp.arange(3.0)[i])(jnp.zeros(0, int))
    assert found.shape == (0,)
