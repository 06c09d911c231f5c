"""`lax.sort` and `top_k`, on rows short and long enough for both ways of finding the order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ftrans
import ftrans.numpy as fnp
from ftrans import lax
from ftrans.testing import check_transforms

DTYPES = ["bool", "int8", "int32", "uint32", "int64", "float16", fnp.bfloat16, "float32", "float64"]


def rows_with_ties(dtype, length):
    rng = np.random.default_rng(0)
    if fnp.issubdtype(dtype, fnp.integer):
        pool = np.array([np.iinfo(dtype).min, 0, 1, 7, np.iinfo(dtype).max], dtype)
    else:
        pool = np.array([-np.nan, -np.inf, -2, -1e-40, -0.0, 0, 1.5, np.inf, np.nan]).astype(dtype)
    return rng.choice(pool, (3, length))


@pytest.mark.parametrize("length", [0, 1, 9, 1000])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_order_is_stable_in_both_directions(dtype, length):
    x = rows_with_ties(dtype, length)
    ranks = np.unique(x.astype(np.float64), return_inverse=True)[1]
    assert_array_equal(fnp.argsort(x), np.argsort(ranks, stable=True))
    falling = np.argsort(-ranks, stable=True)
    assert_array_equal(fnp.argsort(x.T, 0, descending=True), falling.T)
    for k in {0, length // 3, length}:
        values, positions = lax.top_k(x, k)
        assert_array_equal(positions, falling[:, :k])
        assert values.tobytes() == np.take_along_axis(x, falling[:, :k], 1).tobytes()


def test_later_keys_break_ties_and_the_rest_follow():
    arrays = np.int32([1, 0, 1, 0]), np.float32([5, 9, 2, 9]), np.arange(4)
    assert lax.sort(arrays, num_keys=2)[2].tolist() == [1, 3, 2, 0]
    assert ftrans.jit(lax.sort_key_val)(arrays[0], arrays[2])[1].tolist() == [1, 3, 0, 2]


def test_sorting_under_transformations():
    x = np.random.default_rng(0).permutation(12).reshape(3, 4) * 1.0
    check_transforms(lambda x: (lax.sort(x, 0), lax.top_k(x, 2)[0]), [2**x])


def test_bad_input():
    with pytest.raises(ValueError, match="cannot pick 4"):
        lax.top_k(np.zeros(3), 4)
    with pytest.raises(TypeError, match="one shape"):
        lax.sort((np.zeros(3), np.zeros(4)))
    with pytest.raises(ValueError, match="num_keys"):
        lax.sort(np.zeros(3), num_keys=2)
