"""The general `gather` and `scatter`."""

import numpy as np
import pytest

import ftrans
from ftrans import lax

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
# Dimension numbers, the shape of a window, and the shape of the indices.
LAYOUTS = [
    (((1, 2), (0,), (0,)), (1, 4, 5), (6, 1)),
    (((0, 2), (1,), (2, 1)), (2, 1, 3), (6, 2)),
    (((), (0, 1, 2), (0, 1, 2)), (1, 1, 1), (2, 3, 3)),
    (((0, 1, 2), (), (1,)), (3, 2, 2), (1,)),
    (((1,), (2,), (2, 1), (0,), (1,)), (1, 2, 1), (2, 3, 2)),
]


def test_windows_are_read_and_written_where_the_indices_say():
    numbers, starts = ((1, 2), (0,), (0, 2)), np.array([[2, 1], [0, 4], [2, 1]])
    read = ftrans.jit(lax.gather, static_argnums=(2, 3))
    windows = read(X, starts, lax.GatherDimensionNumbers(*numbers), (1, 4, 2))
    np.testing.assert_array_equal(windows, [X[2, :, 1:3], X[0, :, 3:], X[2, :, 1:3]])
    expected = X.copy()
    expected[2, :, 1:3] *= 3  # the window that sticks out is dropped whole
    found = lax.scatter_add(X, starts, windows, lax.ScatterDimensionNumbers(*numbers))
    np.testing.assert_array_equal(found, expected)


def test_each_row_is_read_at_its_own_index_or_filled():
    numbers = lax.GatherDimensionNumbers((1,), (1,), (1,), (0,), (0,))
    found = lax.gather(X, np.int32([[3], [4], [0]]), numbers, (1, 1, 5), mode="fill", fill_value=-1)
    np.testing.assert_array_equal(found, [X[0, 3], np.full(5, -1), X[2, 0]])


def test_the_largest_unsigned_index_is_moved_to_the_end():
    numbers = lax.GatherDimensionNumbers((0, 1), (0,), (0,))
    found = lax.gather(X, np.uint64([2**64 - 1]), numbers, (1, 4, 5), mode="clip")
    np.testing.assert_array_equal(found, X[-1])


@pytest.mark.parametrize(
    ("numbers", "sizes", "shape", "message"),
    [
        (((1,), (0,), (0,)), (1, 4, 5), (2, 1), "account for each axis"),
        (((1, 2), (3,), (0,)), (1, 4, 5), (2, 1), "account for each axis"),
        (((1, 3), (0,), (0,)), (1, 4, 5), (2, 1), "window on distinct axes"),
        (((1, 2), (0,), (3,)), (1, 4, 5), (2, 1), "index distinct axes"),
        (((1, 2), (0,), (0, 0)), (1, 4, 5), (2, 2), "index distinct axes"),
        (((1, 2), (0,), (0,)), (1, 4, 5), (2, 2), "last axis of 1"),
        (((1, 2), (0,), (0,)), (2, 4, 5), (2, 1), "extent 1"),
        (((1, 2), (0,), (0,)), (1, 4, 6), (2, 1), "does not fit"),
        (((1,), (1,), (1,), (0,), (0,)), (1, 1, 5), (4, 1), "as long"),
    ],
)
def test_dimension_numbers_must_fit(numbers, sizes, shape, message):
    with pytest.raises(TypeError, match=message):
        lax.gather(X, np.zeros(shape, np.int32), lax.GatherDimensionNumbers(*numbers), sizes)


def test_a_scatter_checks_its_operand_and_its_updates():
    numbers = lax.ScatterDimensionNumbers((1, 2), (0,), (0,))
    with pytest.raises(TypeError, match="updates of"):
        lax.scatter(X, np.int32([[0]]), X[0], numbers)
    with pytest.raises(TypeError, match="operand with an axis"):
        lax.scatter(X[0, 0, 0], np.int32([[0]]), X, numbers)


@pytest.mark.peers
@pytest.mark.parametrize("mode", [None, "clip", "fill"])
@pytest.mark.parametrize(("numbers", "sizes", "shape"), LAYOUTS)
def test_against_jax(numbers, sizes, shape, mode):
    jax = pytest.importorskip("jax")
    indices = np.random.default_rng(0).integers(-1, 4, shape, np.int32)

    def results(lax):
        windows = lax.gather(X, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode=mode)
        updates = np.random.default_rng(1).integers(-3, 4, windows.shape).astype(np.float32)
        names = ["scatter_add", "scatter_sub", "scatter_mul", "scatter_max", "scatter_min"]
        arguments = X, indices, updates, lax.ScatterDimensionNumbers(*numbers)
        return [windows, *(getattr(lax, name)(*arguments, mode=mode) for name in names)]

    for found, expected in zip(results(lax), results(jax.lax), strict=True):
        np.testing.assert_array_equal(found, expected)
