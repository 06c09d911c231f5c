"""`lax.linalg`, checked by the equations that define its results."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ftrans.lax import linalg
from tests.support.matrices import adjoint, definite, normal, spread


def test_factors_multiply_back():
    a = definite(normal(2, 3, 3, dtype=complex))
    factor, (vectors, values) = linalg.cholesky(a), linalg.eigh(a)
    (q, r), (u, s, vh) = linalg.qr(a), linalg.svd(a)
    assert_allclose(factor @ adjoint(factor), a)
    assert_allclose(vectors * values[:, None] @ adjoint(vectors), a)
    assert_allclose(q @ r, a)
    assert_allclose(u * s[:, None] @ vh, a)
    assert_allclose(linalg.svd(a, compute_uv=False), s)


def test_lu_gives_the_order_that_its_pivots_make():
    a = normal(5, 5)
    factors, pivots, order = map(np.asarray, linalg.lu(a))
    assert_allclose((np.tril(factors, -1) + np.eye(5)) @ np.triu(factors), a[order])
    assert_array_equal(linalg.lu_pivots_to_permutation(pivots, 5), order)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=4)), ids=str)
def test_triangular_solve_from_either_side(flags):
    left_side, lower, transpose_a, conjugate_a = flags
    options = dict(zip(["left_side", "lower", "transpose_a", "conjugate_a"], flags, strict=True))
    given = spread(normal(3, 3, dtype=complex))
    a = np.tril(given) if lower else np.triu(given)
    a = a.T if transpose_a else a
    a = a.conj() if conjugate_a else a
    for b in (normal(3, 2) if left_side else normal(2, 3), normal(3)):
        x = np.asarray(linalg.triangular_solve(given, b, **options))
        assert_allclose(a @ x if left_side else x @ a, b)
