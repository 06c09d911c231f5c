"""Small factorisations and solves, as elementwise steps, give what LAPACK gives."""

import numpy as np
import pytest

import ftrans
from ftrans.compiler.decompose.small_matrices import LARGEST_SIZE
from ftrans.primitives import linalg_solve as solving
from tests.support.decomposition import both_ways

SHAPES = [(1, 1), (2, 2), (3, 5, 5), (2, 1, 4, 4), (12, 12)]


def check(function, *arguments):
    found, expected, left = both_ways(function, *arguments)
    assert not any(primitive.is_library_call for primitive, *_ in left)
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-9, atol=1e-11)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("shape", SHAPES)
def test_cholesky_reads_the_lower_triangle(shape):
    a = normal(*shape)
    unread = np.triu(np.full(shape, np.nan), 1)
    check(solving.cholesky, a @ a.mT + np.eye(shape[-1]) + unread)


def test_cholesky_is_nan_for_just_the_matrices_that_are_not_definite():
    stack = [np.eye(2), -np.eye(2), np.ones((2, 2)), np.diag([1, np.nan]), np.diag([np.inf, 4])]
    check(solving.cholesky, np.array(stack))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit_diagonal", [False, True])
def test_triangular_solve(shape, lower, unit_diagonal):
    a = normal(*shape) + 4 * np.eye(shape[-1])
    for count in (1, 3):
        b = normal(*shape[:-1], count)
        check(lambda a, b: solving.triangular_solve(a, b, lower, unit_diagonal), a, b)


@pytest.mark.parametrize("shape", [*SHAPES, (5, 3), (2, 3, 5), (1, 4), (4, 1)])
def test_lu_picks_the_same_pivots(shape):
    check(solving.lu, normal(*shape))


@pytest.mark.parametrize("count", [0, 2, 6])
def test_pivots_give_the_same_order(count):
    pivots = np.random.default_rng(0).integers(-1, 9, (3, count + 1))
    check(lambda pivots: solving.pivot_order(pivots, 7), pivots)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("transposed", [False, True])
def test_solve(shape, transposed):
    def solve(a, b):
        factors, _, order = solving.lu(a)
        return solving.factored_solve.bind(a, factors, order, b, transposed=transposed)

    check(solve, normal(*shape), normal(*shape[:-1], 2))


@pytest.mark.parametrize(
    "a", [[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[0, 1], [0, 2]], [[1, 0], [0, 0]]]
)
def test_singular_matrices_give_the_same_infinities(a):
    a = np.array(a, float)
    check(solving.lu, a)
    check(solving.solve, a, np.ones((2, 1)))
    check(solving.solve, a, np.eye(2))


def test_the_largest_size_compiles_and_agrees():
    a, b = normal(2, LARGEST_SIZE, LARGEST_SIZE), normal(2, LARGEST_SIZE, 3)
    np.testing.assert_allclose(ftrans.jit(solving.solve)(a, b), np.linalg.solve(a, b), atol=1e-9)


@pytest.mark.parametrize("a", [np.eye(LARGEST_SIZE + 1), np.eye(2, dtype=complex), np.eye(0)])
def test_other_matrices_are_left_to_lapack(a):
    *_, left = both_ways(solving.cholesky, a)
    assert [primitive for primitive, *_ in left] == [solving.cholesky]
