"""Derivatives of `scipy.linalg` that the table of linear algebra does not reach."""

import numpy as np
import pytest
import scipy.linalg

import ftrans
from ftrans.scipy import linalg
from tests.support.matrices import normal


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
def test_polar_has_a_derivative_where_singular_values_are_equal(shape, side):
    a, direction = np.eye(*shape, dtype=complex), normal(*shape, dtype=complex)
    found = ftrans.jvp(lambda a: linalg.polar(a, side), (a,), (direction,))[1]
    ahead, behind = (scipy.linalg.polar(a + step * direction, side) for step in (1e-6, -1e-6))
    for slope, after, before in zip(found, ahead, behind, strict=True):
        np.testing.assert_allclose(slope, (after - before) / 2e-6, atol=1e-8)


@pytest.mark.parametrize("trans", [0, 1])
def test_lu_solve_can_be_transposed(trans):
    a, b = normal(3, 3), normal(3)
    factors = linalg.lu_factor(a)
    (found,) = ftrans.linear_transpose(lambda b: linalg.lu_solve(factors, b, trans), b)(b)
    np.testing.assert_allclose(found, np.linalg.solve(a if trans else a.T, b))
