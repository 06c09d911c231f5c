"""Products and convolutions of awkward shapes. Whole numbers make every order of a sum exact."""

import numpy as np
import pytest

import ftrans
from tests.support import exact_programs
from tests.support.exact_programs import whole_numbers


@pytest.mark.parametrize("seed", range(24))
def test_products_through_views_and_with_epilogues(seed):
    exact_programs.check(exact_programs.products, seed)


@pytest.mark.parametrize("seed", range(12))
def test_convolutions_and_their_gradients(seed):
    exact_programs.check(exact_programs.convolutions, seed)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(2, 641, 2), (7, 9, 17), (385, 321, 131), (13, 700, 1031)])
def test_each_transposition_against_numpy(sizes, dtype):
    rows, terms, columns = sizes
    a, b = whole_numbers(0, rows, terms, dtype=dtype), whole_numbers(1, terms, columns, dtype=dtype)
    products = ftrans.jit(lambda a, b, at, bt: [x @ y for x in (a, at.T) for y in (b, bt.T)])
    for product in products(a, b, a.T.copy(), b.T.copy()):
        np.testing.assert_array_equal(product, a @ b, strict=True)


def test_a_nan_reaches_only_its_own_row_and_column():
    a, b = whole_numbers(0, 23, 330), whole_numbers(1, 330, 37)
    a[-1, -1] = b[0, -1] = np.nan
    np.testing.assert_array_equal(ftrans.jit(lambda a, b: a @ b + 1)(a, b), a @ b + 1)
