import numpy as np
import pytest

import ftrans
from ftrans import lax
from ftrans import numpy as jnp


def awkward(dtype, shape):
    if np.dtype(dtype).kind == "i":
        values = [np.iinfo(dtype).min, -1, 0, 2, np.iinfo(dtype).max]
    else:
        values = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, -1.5, -2.5, 2.0]
    return np.random.default_rng(0).choice(np.array(values, dtype), shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_short_rows_sort_as_in_numpy(dtype):
    x = awkward(dtype, (300, 4))
    np.testing.assert_array_equal(ftrans.jit(jnp.argsort)(x), np.argsort(x, kind="stable"))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_top_k_takes_the_first_of_equal_elements(dtype):
    x = awkward(dtype, (300, 11))
    expected = 10 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1][:, :3]
    np.testing.assert_array_equal(ftrans.jit(lambda v: lax.top_k(v, 3)[1])(x), expected)
