import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ftrans import random
from ftrans.nn import initializers

KEY = random.key(0)
SHAPE = (3, 40, 80)  # a fan-in of 120 and a fan-out of 240
VARIANCES = {
    "glorot_normal": 1 / 180,
    "glorot_uniform": 1 / 180,
    "he_normal": 2 / 120,
    "he_uniform": 2 / 120,
    "lecun_normal": 1 / 120,
    "lecun_uniform": 1 / 120,
    "normal": 1e-4,
    "truncated_normal": 0.7737e-4,
    "uniform": 1e-4 / 12,
}


@pytest.mark.parametrize("name", VARIANCES)
def test_variance(name):
    values = getattr(initializers, name)()(KEY, SHAPE)
    assert (values.shape, values.dtype) == (SHAPE, np.float32)
    assert_allclose(np.var(np.asarray(values)), VARIANCES[name], rtol=0.05)


@pytest.mark.parametrize("distribution", ["normal", "truncated_normal", "uniform"])
def test_complex_values_and_batch_axes(distribution):
    init = initializers.variance_scaling(3, "fan_out", distribution, batch_axis=0)
    assert_allclose(np.var(np.asarray(init(KEY, SHAPE, np.complex64))), 3 / 80, rtol=0.05)


@pytest.mark.parametrize("shape", [(6, 4), (4, 6), (2, 3, 4)])
def test_orthogonal(shape):
    matrix = np.asarray(initializers.orthogonal(2.0)(KEY, shape)).reshape(-1, shape[-1])
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_constants():
    assert_array_equal(initializers.constant(2.5)(KEY, (2,)), [2.5, 2.5])
    assert_array_equal(initializers.zeros(KEY, (2,)) + initializers.ones(KEY, (2,)), [1, 1])


def test_bad_input():
    with pytest.raises(ValueError, match="in_axis"):
        initializers.he_normal()(KEY, (3,))
    with pytest.raises(ValueError, match="'fan'"):
        initializers.variance_scaling(1, "fan", "normal")


@pytest.mark.peers
@pytest.mark.parametrize("name", [*VARIANCES, "orthogonal"])
def test_draws_the_numbers_that_jax_draws(name):
    jax = pytest.importorskip("jax")
    theirs = getattr(jax.nn.initializers, name)()(jax.random.key(0), (2, 3, 4), np.float32)
    assert_allclose(getattr(initializers, name)()(KEY, (2, 3, 4)), theirs, atol=1e-5)
