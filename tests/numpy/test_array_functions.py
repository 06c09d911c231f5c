"""The functions that are not elementwise, against NumPy and JAX and under transformations."""

import re
import warnings

import numpy as np
import pytest

import ftrans
import ftrans.numpy as fnp
from ftrans.testing import check_grads, check_transforms
from tests.support.expressions import SHAPES
from tests.support.numpy_table import EXPRESSIONS

TOLERANCES = {"float16": 2e-2, "float32": 2e-5, "complex64": 2e-5}


def cases(without="", only=""):
    chosen = [case for case in EXPRESSIONS if set(without + only) & set(case.flags) == set(only)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.text[:60])


def dtypes_of(case):
    if not any(name in SHAPES for name in case.names):
        return ["float32"]
    exact = [] if "F" in case.flags else ["int32", "uint8", "bool"]
    return ["float32", "float64", *exact, *([] if "R" in case.flags else ["complex64"])]


def assert_same(ours, theirs, tolerance, dtypes=False):
    ours, theirs = ftrans.tree.leaves(ours), ftrans.tree.leaves(theirs)
    assert len(ours) == len(theirs)
    for number, (got, wanted) in enumerate(zip(ours, map(np.asarray, theirs), strict=True)):
        assert isinstance(got, ftrans.Array)
        assert got.shape == wanted.shape, f"result {number}"
        assert not dtypes or got.dtype == wanted.dtype, f"result {number}"
        # Some of NumPy's results come from float32 arrays of the table, whatever the others are.
        close = max(tolerance, TOLERANCES.get(got.dtype.name, 0))
        np.testing.assert_allclose(
            np.asarray(got), wanted, close, close, err_msg=f"result {number}"
        )


def from_numpy(case, arguments):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return case.function(np)(*arguments)


def test_the_table_leaves_no_function_out():
    modules = """calculus editing einstein functional grids joining matrices nan_reductions padding
    polynomials products quantiles reductions reshaping searching sets sorting statistics taking"""
    public = {name for module in modules.split() for name in getattr(fnp, module).__all__}
    used = {name for case in EXPRESSIONS for name in re.findall(r"\w+", case.text)}
    # These have tests of their own: the first returns no array, and NumPy runs the rest in place.
    assert public - used == {"einsum_path", "fill_diagonal", "place", "put", "put_along_axis"}


@cases()
def test_eager_results_are_numpys(case):
    for dtype in dtypes_of(case):
        arguments = case.arguments(dtype)
        expected = from_numpy(case, arguments)
        assert_same(case.function(fnp)(*arguments), expected, TOLERANCES.get(dtype, 1e-6))


@cases(without="E")
def test_compiled_results_are_numpys(case):
    arguments = case.arguments("float32")
    assert_same(ftrans.jit(case.function(fnp))(*arguments), from_numpy(case, arguments), 2e-5)


def of_floats(case):
    """The expression as a function of its varying arrays, with float results in one vector."""
    given = dict(zip(case.names, case.arguments("float64"), strict=True))
    varying = [name for name in given if name in SHAPES]

    def function(*arrays):
        results = case.function(fnp)(*(given | dict(zip(varying, arrays, strict=True))).values())
        floats = [x for x in ftrans.tree.leaves(results) if x.dtype == np.float64]
        return fnp.concatenate([fnp.zeros(1), *floats], None)

    return function, [given[name] for name in varying]


@cases(without="N", only="E")
def test_derivatives_where_shapes_depend_on_values(case):
    function, arguments = of_floats(case)
    if arguments:
        check_grads(function, arguments, order=2)


@cases(without="EN")
def test_the_laws_of_transformations_hold(case):
    function, arguments = of_floats(case)
    with ftrans.disable_jit():
        assert check_transforms(function, arguments)


@cases(without="E")
def test_vmap_is_a_loop(case):
    function, first = case.function(fnp), case.arguments("float32")
    second = [
        np.flip(x) if name in SHAPES else x for name, x in zip(case.names, first, strict=True)
    ]
    if first:
        mapped = ftrans.vmap(function)(*map(np.stack, zip(first, second, strict=True)))
        looped = ftrans.tree.map(lambda *x: np.stack(x), function(*first), function(*second))
        assert_same(mapped, looped, 2e-5, dtypes=True)


@pytest.mark.peers
@cases(without="J")
def test_results_and_dtypes_are_jaxs(case):
    jnp = pytest.importorskip("jax.numpy")
    arguments = case.arguments("float32")
    assert_same(case.function(fnp)(*arguments), case.function(jnp)(*arguments), 2e-5, dtypes=True)
