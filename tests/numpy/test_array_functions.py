"""The functions that are not elementwise, against NumPy and JAX and under transformations."""

import re

import ftrans.numpy as fnp
from tests.support.numpy_table import EXPRESSIONS
from tests.support.table import table_tests

TestExpressions = table_tests(EXPRESSIONS)


def test_the_table_leaves_no_function_out():
    modules = """calculus editing einstein functional grids joining matrices nan_reductions padding
    polynomials products quantiles reductions reshaping searching sets sorting statistics taking"""
    public = {name for module in modules.split() for name in getattr(fnp, module).__all__}
    used = {name for case in EXPRESSIONS for name in re.findall(r"\w+", case.text)}
    # These have tests of their own: the first returns no array, and NumPy runs the rest in place.
    assert public - used == {"einsum_path", "fill_diagonal", "place", "put", "put_along_axis"}
