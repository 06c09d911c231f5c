"""The derivative rules of the elementary and special primitives, against mpmath's."""

import mpmath
import numpy as np
import pytest

import ftrans
import ftrans.numpy as fnp
from benchmarks.accuracy import CASES
from ftrans.trace import Primitive

POINTS = {
    "acosh": [1.3, 20],
    "erfcx": [-1.5, 0.3, 7.9, 8.1, 1e4],
    "digamma": [-2.3, -0.6, 0.3, 1, 12],
    "bessel_i1e": [-3, 5e-5, 0.3, 20],
    "bessel_i0e": [-3, 0.3, 20],
}


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.name != "ndtri"], ids=lambda case: case.name
)
def test_first_and_second_derivatives(case):
    primitive = Primitive.registry[case.name]
    first = [2.5] * (len(primitive.partials) - 1)
    slope = ftrans.grad(lambda x: primitive(*first, x))
    for x in POINTS.get(case.name, [0.3, 0.8]):
        with mpmath.workdps(30):
            exact = mpmath.diffs(lambda x: case.exact(*map(mpmath.mpf, first), x), mpmath.mpf(x), 2)
            expected = [float(value) for value in exact][1:]
        point = fnp.asarray(x, np.float64)
        np.testing.assert_allclose(slope(point), expected[0], rtol=1e-11)
        np.testing.assert_allclose(ftrans.grad(slope)(point), expected[1], rtol=1e-7)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_atan2_derivatives_survive_squares_that_leave_the_range(scale):
    found = ftrans.grad(fnp.arctan2, (0, 1))(np.float32(3 * scale), np.float32(4 * scale))
    np.testing.assert_allclose(found, [4 / 25 / scale, -3 / 25 / scale], rtol=1e-6)
