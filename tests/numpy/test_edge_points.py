"""Values and gradients of elementwise functions at zeros, ties, infinities and extremes."""

import math

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import lax

INF = math.inf


@pytest.mark.parametrize(
    ("function", "point", "gradient"),
    [
        (jnp.maximum, (1.0, 1.0), (0.5, 0.5)),
        (jnp.logaddexp, (2.0, 2.0), (0.5, 0.5)),
        (jnp.logaddexp, (-INF, 3.0), (0, 1)),
        (jnp.logaddexp, (INF, 3.0), (1, 0)),
        (jnp.logaddexp, (-INF, -INF), (0, 0)),
        (jnp.logaddexp, (-1e300, -1e300), (0.5, 0.5)),
        (jnp.logaddexp2, (0.0, -INF), (1, 0)),
        (jnp.hypot, (0.0, 0.0), (0, 0)),
        (jnp.hypot, (0.0, -2.0), (0, -1)),
        (jnp.hypot, (3e200, 4e200), (0.6, 0.8)),
        (jnp.hypot, (3e-200, 4e-200), (0.6, 0.8)),
        (jnp.power, (0.0, 2.0), (0, 0)),
        (jnp.power, (0.0, 1.0), (1, 0)),
        (lambda x: x**0 + x**1 + x**2 + x**50, (0.0,), (1,)),
        (lambda x: x**3.0, (-2.0,), (12,)),
        (jnp.sinc, (0.0,), (0,)),
        (jnp.copysign, (2.0, -0.0), (-1, 0)),
        (jnp.floor_divide, (1.0, 0.0), (0, 0)),
        (jnp.remainder, (-7.0, 2.0), (1, 4)),
        (jnp.fmax, (1.0, math.nan), (1, 0)),
        (jnp.nan_to_num, (math.nan,), (0,)),
        (jnp.heaviside, (0.0, 0.3), (0, 1)),
        (lambda x: jnp.round(x, 2), (1e308,), (0,)),
        (lambda x: jnp.ldexp(x, 3), (0.0,), (8,)),
        (lambda x: jnp.abs(x * (1 + 1j)), (0.0,), (0,)),
        (lax.clamp, (0.0, 0.0, 1.0), (0, 0, 0)),
        (lax.clamp, (0.0, -1.0, 1.0), (1, 0, 0)),
        (lax.clamp, (0.0, 2.0, 1.0), (0, 0, 1)),
        (lambda x, y: lax.cumlogsumexp(jnp.stack([x, x, y]))[-1], (-INF, 1.0), (0, 1)),
    ],
)
def test_gradient_at(function, point, gradient):
    slope = ftrans.grad(function, tuple(range(len(point))))
    for run in (slope, ftrans.jit(slope)):
        np.testing.assert_allclose(run(*map(np.array, point)), gradient, rtol=1e-12)


def test_second_derivatives_where_the_formula_changes():
    second = lambda f: ftrans.grad(ftrans.grad(f))  # noqa: E731
    assert float(second(jnp.sinc)(0.0)) == pytest.approx(-(math.pi**2) / 3)
    assert float(second(jnp.sinc)(1e-7)) == pytest.approx(-(math.pi**2) / 3)
    assert float(second(lambda x: jnp.logaddexp(x, 0.0))(0.0)) == 0.25
    assert float(second(lambda x: jnp.hypot(x, 2.0))(0.0)) == 0.5


def test_logaddexp_keeps_a_tiny_term():
    assert float(jnp.logaddexp(0.0, -100.0)) == pytest.approx(math.exp(-100), rel=1e-14, abs=0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_ldexp_and_frexp_are_exact_over_the_whole_range(dtype):
    limits = np.finfo(dtype)
    x = np.array([limits.smallest_subnormal, 0.75 * limits.tiny, 1.1, -1.5, limits.max], dtype)
    exponents = np.array([*range(-2200, 2200, 3), 2**31 - 1, -(2**31)], "int32")[:, None]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(jnp.ldexp(x, exponents), np.ldexp(x, exponents))
    for got, want in zip(jnp.frexp(x), np.frexp(x), strict=True):
        np.testing.assert_array_equal(got, want)


def test_floor_division_of_floats_follows_python():
    pairs = [(1.0, 0.1), (-1.0, 0.1), (0.0, -3.0), (-0.0, 3.0), (1.0, -INF), (6.0, -3.0)]
    for x, y in pairs:
        assert str(tuple(map(float, jnp.divmod(x, y)))) == str(divmod(x, y))


def test_rounding_integers_to_tens():
    x = np.array([-25, -15, -14, 0, 5, 15, 16, 25], "int32")
    np.testing.assert_array_equal(jnp.round(x, -1), np.round(x, -1))


def test_gcd_of_the_slowest_pair():
    assert jnp.gcd(jnp.int32(1134903170), jnp.int32(1836311903)) == 1
    assert jnp.gcd(jnp.uint8(144), jnp.uint8(233)) == 1
