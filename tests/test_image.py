"""Resizing, against what each kernel must reproduce."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ftrans.image import resize

METHODS = ["nearest", "linear", "cubic", "lanczos3", "lanczos5"]


def centres(count):
    return (np.arange(count) + 0.5) / count


@pytest.mark.parametrize(("method", "degree"), [("linear", 1), ("cubic", 2)])
def test_polynomials_are_reproduced_away_from_the_ends(method, degree):
    resized = resize(centres(10) ** degree, (23,), method)
    assert_allclose(resized[5:-5], centres(23)[5:-5] ** degree, rtol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_stays_constant(method):
    assert_allclose(resize(np.full((2, 7, 3), 5.0), (2, 4, 8), method), np.full((2, 4, 8), 5.0))
    assert resize(np.ones((2, 3)), (0, 4), method).shape == (0, 4)


def test_nearest_takes_the_cell_in_which_each_centre_lies():
    assert resize(np.arange(5), (3,), "nearest").tolist() == [0, 2, 4]
