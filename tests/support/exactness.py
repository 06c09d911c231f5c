"""Strict comparisons for the tests of known faults."""

import numpy as np

import ftrans
import ftrans.numpy as jnp


def arr(values, dtype):
    """A library array that shares nothing with `values`."""
    return jnp.asarray(np.array(values, dtype=dtype))


def plain_and_jit(f):
    return f, ftrans.jit(f)


def same(got, want, note=""):
    """Equal shape, dtype and values; NaN equals NaN, and 0.0 differs from -0.0."""
    got, want = np.asarray(got), np.asarray(want)
    np.testing.assert_array_equal(got, want, err_msg=note, strict=True)
    if want.dtype.kind == "f":
        zero = want == 0
        np.testing.assert_array_equal(np.signbit(got)[zero], np.signbit(want)[zero], err_msg=note)


def close(got, want, dtype=np.float64, rtol=1e-9, atol=1e-12, note=""):
    got, want = np.asarray(got), np.asarray(want, dtype=np.float64)
    assert (got.shape, got.dtype) == (want.shape, np.dtype(dtype)), note
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, equal_nan=False, err_msg=note)


def finite_differences(f, x, step=1e-5):
    """Central differences of a scalar NumPy function of a float64 array."""
    slope = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[index] = step
        slope[index] = (f(x + nudge) - f(x - nudge)) / (2 * step)
    return slope
