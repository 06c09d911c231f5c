"""Checks for a table of functions: one `Row` for each, and `table_tests(rows)` to make the tests.

A row is compared with NumPy over dtypes, shapes and special values, compiled against eager, put
through `check_transforms` and, where JAX is installed, compared with JAX.
"""

import contextlib
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import ftrans
from ftrans import promotion
from ftrans.testing import check_transforms

DTYPES = {
    "b": ["bool"],
    "i": ["int8", "int32", "int64"],
    "u": ["uint8", "uint32"],
    "f": ["float16", "bfloat16", "float32", "float64"],
    "c": ["complex64", "complex128"],
}
COMPILED_DTYPES = ["bool", "int32", "uint8", "float32", "float64", "complex64"]
SPECIAL_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -7.5, np.inf, -np.inf, np.nan]


@dataclass
class Row:
    """`call(module, *operands)`, where `module` is `numpy` or `lax` of the library being tried."""

    name: str
    call: Callable[..., Any]
    shapes: Sequence[Sequence[tuple[int, ...]]]  # each entry has a shape for every operand
    kinds: str = "biufc"
    domain: tuple[float, float] = (-3, 3)
    reference: Callable[..., Any] | None = None  # by default, `call` with NumPy
    module: str = "numpy"
    special: bool = False  # elementwise: also try every combination of zeros, infinities and NaN
    widen: bool = True  # the reference computes in float64
    derivatives: bool = True
    in_jax: bool = True
    slack: float = 1  # a factor on the tolerance

    def function(self, library="ftrans"):
        module = importlib.import_module(f"{library}.{self.module}")
        return lambda *operands: self.call(module, *operands)

    def expected(self, operands):
        if self.widen:
            operands = [widened(x) for x in operands]
        with np.errstate(all="ignore"):
            return self.reference(*operands) if self.reference else self.call(np, *operands)

    def dtypes(self):
        return [np.dtype(name) for kind in self.kinds for name in DTYPES[kind]]

    def operands(self, dtype, shapes):
        rng = np.random.default_rng(0)
        return [random_array(rng, shape, dtype, *self.domain) for shape in shapes]

    def inputs(self, dtype, shapes):
        """Operands for each entry of `shapes`, and the special values where they apply."""
        found = [self.operands(dtype, each) for each in shapes]
        if self.special and promotion.KINDS[dtype] == "f":
            found.append(np.meshgrid(*[np.array(SPECIAL_FLOATS, dtype)] * len(shapes[0])))
        return found


def widened(x):
    wide = {"f": np.float64, "c": np.complex128}
    return x.astype(wide.get(promotion.KINDS[x.dtype], x.dtype))


def random_array(rng, shape, dtype, low, high):
    kind = promotion.KINDS[dtype]
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind in "iu":
        low = max(low, 0) if kind == "u" else low
        return np.asarray(rng.integers(np.ceil(low), np.floor(high) + 1, shape), dtype)
    values = rng.uniform(low, high, shape)
    if kind == "c":
        values = values + 1j * rng.uniform(0.1, 1, shape)
    return np.asarray(values).astype(dtype)


def assert_agree(got, want, note="", slack=1, same_dtype=False):
    """Equal structure, shapes, kinds and values; floats to a few roundings of what was got."""
    got, want = ftrans.tree.leaves(got), ftrans.tree.leaves(want)
    assert len(got) == len(want), note
    for x, y in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        kinds = [promotion.KINDS[v.dtype].replace("u", "i") for v in (x, y)]
        assert (x.shape, kinds[0]) == (y.shape, kinds[1]), f"{note}: {x!r} against {y!r}"
        assert not same_dtype or x.dtype == y.dtype, f"{note}: {x.dtype} against {y.dtype}"
        if kinds[0] not in "fc":
            np.testing.assert_array_equal(x, y, err_msg=note)
            continue
        # NumPy computes on small integers in float16, so the coarser of the two dtypes decides.
        tolerance = 4 * slack * max(float(ftrans.dtypes.finfo(v.dtype).eps) for v in (x, y))
        with np.errstate(all="ignore"):
            x, y = widened(x), widened(y.astype(x.dtype))
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance, err_msg=note)


def check_against_numpy(row):
    for dtype in row.dtypes():
        for operands in row.inputs(dtype, row.shapes):
            got = row.function()(*operands)
            note = f"{dtype}, shapes {[x.shape for x in operands]}"
            assert_agree(got, row.expected(operands), note, row.slack)


def check_compiled(row):
    """All the inputs go through one program, because compiling is what takes the time."""
    dtypes = [dtype for dtype in row.dtypes() if dtype.name in COMPILED_DTYPES]
    inputs = [operands for dtype in dtypes for operands in row.inputs(dtype, row.shapes[:1])]
    inputs += [row.operands(dtypes[-1], shapes) for shapes in row.shapes[1:]]
    function = row.function()
    results = ftrans.jit(lambda inputs: [function(*operands) for operands in inputs])(inputs)
    for got, operands in zip(results, inputs, strict=True):
        note = f"{operands[0].dtype}, shapes {[x.shape for x in operands]}" if operands else ""
        assert_agree(got, function(*operands), note, 2 * row.slack, same_dtype=True)


def check_laws(row):
    """Without compiling: `check_compiled` does that, and the rules of every primitive have
    compiled tests of their own."""
    dtype = np.dtype("float64") if "f" in row.kinds else row.dtypes()[-1]
    operands = row.operands(dtype, row.shapes[0])
    with ftrans.disable_jit():
        assert check_transforms(row.function(), operands, derivatives=row.derivatives)


def check_against_jax(row):
    jax = pytest.importorskip("jax")
    theirs, inputs = row.function("jax"), []
    for dtype in row.dtypes():
        if dtype.name in ("bool", "int32", "uint8", "float32", "complex64"):
            operands = row.operands(dtype, row.shapes[0])
            with contextlib.suppress(TypeError, ValueError):  # JAX refuses some that ftrans takes
                jax.eval_shape(theirs, *operands)
                inputs.append(operands)
    assert inputs, "JAX accepts none of the dtypes"
    results = jax.jit(lambda inputs: [theirs(*operands) for operands in inputs])(inputs)
    for want, operands in zip(results, inputs, strict=True):
        note = str([x.dtype for x in operands])
        assert_agree(row.function()(*operands), want, note, 4 * row.slack, same_dtype=True)


def table_tests(rows):
    """A class of tests for a test module to bind to a name that starts with `Test`."""

    def over(rows):
        return pytest.mark.parametrize("row", rows, ids=[row.name for row in rows])

    class TestTable:
        @over(rows)
        def test_agrees_with_numpy(self, row):
            check_against_numpy(row)

        @over(rows)
        def test_compiled_agrees_with_eager(self, row):
            check_compiled(row)

        @over(rows)
        def test_keeps_the_laws(self, row):
            check_laws(row)

        @pytest.mark.peers
        @over([row for row in rows if row.in_jax])
        def test_agrees_with_jax(self, row):
            check_against_jax(row)

    return TestTable
