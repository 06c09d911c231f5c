"""Segment reductions against masked NumPy reductions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ftrans
from ftrans import ops
from ftrans.testing import check_grads

IDS = np.array([2, 0, -1, 2, 7, 0, 2])
DATA = np.random.default_rng(0).normal(size=(7, 2))
REDUCTIONS = [
    (ops.segment_sum, np.add, 0),
    (ops.segment_prod, np.multiply, 1),
    (ops.segment_max, np.maximum, -np.inf),
    (ops.segment_min, np.minimum, np.inf),
]


@pytest.mark.parametrize("bucket_size", [None, 3])
@pytest.mark.parametrize(("function", "ufunc", "identity"), REDUCTIONS)
def test_ids_out_of_range_are_left_out(function, ufunc, identity, bucket_size):
    def reduce(data, ids=IDS):
        return function(data, ids, 3, bucket_size=bucket_size)

    expected = [ufunc.reduce(DATA[IDS == each], initial=identity) for each in range(3)]
    assert_allclose(reduce(DATA), expected)
    assert_allclose(ftrans.jit(reduce)(DATA, IDS), expected)
    check_grads(lambda data: reduce(data)[::2], [DATA], order=2)


def test_the_number_of_segments_follows_from_known_ids():
    assert ops.segment_sum(np.ones(7, np.int32), IDS).tolist() == [2, 0, 3, 0, 0, 0, 0, 1]
    assert ops.segment_sum(np.ones(7, np.int32), IDS, 2, mode="clip").tolist() == [3, 4]


def test_a_python_number_is_summed_at_the_default_width():
    sums = ops.segment_sum(1.0, IDS, 3)
    assert (sums.tolist(), sums.dtype) == ([2, 0, 3], np.float32)


def test_buckets_of_booleans():
    assert ops.segment_max(IDS == 2, IDS, 3, bucket_size=2).tolist() == [False, False, True]
    assert ops.segment_min(IDS == 2, IDS, 3, bucket_size=2).tolist() == [False, True, True]


def test_ids_must_fit_the_data():
    with pytest.raises(ValueError, match=r"\(3,\).*\(7, 2\)"):
        ops.segment_sum(DATA, IDS[:3], 3)
