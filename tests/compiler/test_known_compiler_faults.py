"""Faults that other libraries have had: the compiled program against the plain one.

Every expected value comes from mathematics, NumPy or float64 finite differences.
"""

import itertools

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import lax
from tests.support.exactness import arr, plain_and_jit, same


def test_static_arguments_that_compare_equal():
    """Cache key: 1, 1.0 and True are equal in Python but give different programs."""
    mask = arr([True, False, True], np.bool_)
    bare = ftrans.jit(lambda m, k: m * k, static_argnums=1)
    nested = ftrans.jit(lambda m, options: m * options[0], static_argnums=1)
    calls = [(1, "i"), (1.0, "f"), (True, "b"), (1, "i")]
    for k, kind in calls:
        assert np.asarray(bare(mask, k)).dtype.kind == kind, f"static {k!r}"
    for k, kind in calls:
        assert np.asarray(nested(mask, (k,))).dtype.kind == kind, f"static {(k,)!r}"


def test_identities_that_do_not_hold_for_floats():
    """Algebraic rewrite: x*0, x-x, x/x and x+0 folded in spite of NaN, inf and -0.0."""
    x = np.tile(np.array([-0.0, 0.0, np.inf, -np.inf, np.nan, -2.5, 3.0], np.float32), 5)
    formulas = {
        "x * 0": lambda v: v * 0.0,
        "x - x": lambda v: v - v,
        "x / x": lambda v: v / v,
        "0 - x": lambda v: 0.0 - v,
        "x + 0": lambda v: v + 0.0,
    }
    for name, formula in formulas.items():
        with np.errstate(all="ignore"):
            want = formula(x)
        for run in plain_and_jit(formula):
            same(run(arr(x, np.float32)), want, name)


@pytest.mark.filterwarnings("ignore:.*donat")
def test_shift_within_one_buffer():
    """Buffer reuse: an update written in place reads elements it has already overwritten."""

    def shift(v):
        return v.at[1:].set(v[:-1])

    def shift_three_times(v):
        return lax.fori_loop(0, 3, lambda _, carry: shift(carry), v)

    for size in (9, 70_001):
        start = np.arange(size, dtype=np.float32)
        for f, steps in ((shift, 1), (shift_three_times, 3)):
            want = np.maximum(start - steps, 0)
            kept = arr(start, np.float32)
            same(ftrans.jit(f)(kept), want)
            same(kept, start, "an argument that was not donated")
            same(ftrans.jit(f, donate_argnums=0)(arr(start, np.float32) * 1), want, "donated")


def test_one_program_many_input_layouts():
    """Layout: a program compiled for contiguous input misreads reversed or strided input."""

    def f(v):
        return jnp.zeros_like(v).at[::-1].add(3 * v[:, ::-1]) + v.T.reshape(4, 6)

    pool = np.arange(8 * 18, dtype=np.float32).reshape(8, 18)
    block = pool[:4, :6].copy()
    layouts = {
        "row-major": block,
        "column-major": np.asfortranarray(block),
        "rows reversed": block[::-1],
        "both reversed": block[::-1, ::-1],
        "gaps and an offset": pool[1::2, 2::3],
        "zero stride": np.broadcast_to(pool[3, :6], (4, 6)),
    }
    compiled = ftrans.jit(f)
    for name, v in layouts.items():
        want = 3 * v[::-1, ::-1] + v.T.reshape(4, 6)
        same(compiled(v), want, name)
        same(f(jnp.asarray(v)), want, name)


def test_integer_overflow_wraps_inside_fused_code():
    """Integer overflow: a fused intermediate is kept wider than its dtype, or assumed to fit."""
    wide = np.tile(np.array([2**31 - 1, -(2**31), 2**30, -7, 0], np.int32), 7)
    narrow = np.tile(np.array([0, 3, 128, 200, 255], np.uint8), 7)
    cases = {
        "double, then widen": (wide, lambda v: (v + v).astype(np.int64)),
        "successor is larger": (wide, lambda v: v + 1 > v),
        "double, then halve": (wide, lambda v: (v * 2) // 2),
        "negate, then compare": (narrow, lambda v: -v < 100),
        "add, then widen": (narrow, lambda v: (v + v).astype(np.int32)),
    }
    for name, (x, formula) in cases.items():
        for run in plain_and_jit(formula):
            same(run(arr(x, x.dtype)), formula(x), name)


def test_nan_in_max_argmax_and_sort():
    """NaN ordering: comparisons in compiled code skip a NaN, depending on where it sits."""

    def summary(xp, v):
        v = v * 2
        return xp.max(v), xp.min(v), xp.maximum(v, 0.25), xp.sort(v), xp.argmax(v), xp.argmin(v)

    runs = plain_and_jit(lambda v: summary(jnp, v))
    for places, nan in itertools.product(([0], [29], [66], [11, 50]), (np.nan, -np.nan)):
        x = np.random.default_rng(0).normal(size=67).astype(np.float32)
        x[places] = nan
        for run in runs:
            *values, largest, smallest = run(arr(x, np.float32))
            for got, want in zip(values, summary(np, x)[:4], strict=True):
                same(got, want, f"NaN at {places}")
            assert int(largest) == int(smallest) == places[0]


def test_empty_contraction_and_reductions():
    """Empty arrays: a loop that runs zero times skips the work that was fused into it."""

    def f(a, b, c):
        return a @ b + 2 * c, jnp.sum(a, axis=1) + 5, jnp.prod(a, axis=1) * 3, jnp.exp(a)

    a, b = arr(np.ones((3, 0)), np.float32), arr(np.ones((0, 4)), np.float32)
    c = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    wants = (2 * c, np.full(3, 5), np.full(3, 3), np.ones((3, 0)))
    for run in plain_and_jit(f):
        for got, want in zip(run(a, b, arr(c, np.float32)), wants, strict=True):
            same(got, want.astype(np.float32))
    for run in plain_and_jit(ftrans.grad(lambda *args: jnp.sum(f(*args)[0]), argnums=(0, 2))):
        da, dc = run(a, b, arr(c, np.float32))
        same(da, np.ones((3, 0), np.float32))
        same(dc, np.full((3, 4), 2, np.float32))
