"""Faults that other libraries have had: stale values, shared memory and errors.

Every expected value comes from mathematics, NumPy or float64 finite differences.
"""

import re

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from tests.support.exactness import arr, close, plain_and_jit, same

GAIN = 2.0


def stage(x):
    return x * GAIN


def test_rebound_global_and_closure_variable(monkeypatch):
    """Stale value: jit keeps using a closure variable, global or function that was rebound."""
    offset = 1.0

    @ftrans.jit
    def f(x):
        return stage(x) + offset

    x = arr([1, 2, 3], np.float32)
    close(f(x), [3, 5, 7], np.float32)
    offset = 10.0
    close(f(x), [12, 14, 16], np.float32, note="closure variable")
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    close(f(x), [15, 20, 25], np.float32, note="global read by a function that f calls")
    monkeypatch.setitem(globals(), "stage", lambda v: v * v)
    close(f(x), [11, 14, 19], np.float32, note="global function")


def test_array_is_independent_of_its_numpy_source():
    """Aliasing: an array shares memory with a NumPy array that is overwritten later."""
    makers = {
        "array": jnp.array,
        "asarray": jnp.asarray,
        "reshape": lambda v: jnp.reshape(v, (-1,)),
        "jit of the identity": ftrans.jit(lambda v: v),
        "jit of a no-op": ftrans.jit(lambda v: v * 1),
    }
    want = np.arange(4096, dtype=np.float32)
    for name, make in makers.items():
        # Large and 64-byte aligned, which is when skipping the copy is most tempting.
        room = np.empty(4096 + 16, np.float32)
        first = -room.ctypes.data % 64 // 4
        source = room[first : first + 4096]
        source[:] = want
        made = make(source)
        assert float(jnp.sum(made)) == 4095 * 4096 / 2
        source[:] = -1
        same(made, want, name)


def test_out_of_range_index_raises():
    """Bounds check: a compiled gather or scatter clamps, drops or reads past the end."""
    x = arr([10, 20, 30, 40], np.float32)
    good = arr([3, -4], np.int32)
    cases = [
        (lambda v, i: v[i] * 2, [80, 20]),
        (lambda v, i: v.at[i].add(1.0), [11, 20, 30, 41]),
        (ftrans.grad(lambda v, i: jnp.sum(v[i])), [1, 0, 0, 1]),
    ]
    for f, want in cases:
        for run in plain_and_jit(f):
            close(run(x, good), want, np.float32)
            for bad in ([0, 4], [-5, 0]):
                with pytest.raises(IndexError):
                    np.asarray(run(x, arr(bad, np.int32)))
            close(run(x, good), want, np.float32, note="a valid call after the error")


def test_shape_mismatch_names_both_shapes():
    """Shape check: operands that do not fit are accepted, or refused without their shapes."""
    a, b = arr(np.ones((13, 5)), np.float32), arr(np.ones((7, 11)), np.float32)
    cases = {
        "add": lambda p, q: p + q,
        "add whose result is unused": lambda p, q: (p + q, p)[1],
        "indexed add": lambda p, q: p.at[:].add(q),
        "matmul": lambda p, q: p @ q,
    }
    for name, f in cases.items():
        for run in plain_and_jit(f):
            with pytest.raises((TypeError, ValueError)) as caught:
                run(a, b)
            for shape in (r"13\s*[,x]\s*5", r"7\s*[,x]\s*11"):
                assert re.search(shape, str(caught.value)), f"{name}: {caught.value}"
