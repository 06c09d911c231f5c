"""Faults that other libraries have had: gradients at edge points.

Every expected value comes from mathematics, NumPy or float64 finite differences.
"""

import numpy as np

import ftrans
import ftrans.numpy as jnp
from tests.support.exactness import arr, close, finite_differences, plain_and_jit


def test_polynomial_derivatives_at_zero():
    """Power rule: 0 * x**-1 gives NaN where a polynomial is perfectly smooth."""
    coefficients = arr([7, 3, -2, 5], np.float64)
    exponents = arr([0, 1, 2, 3], np.int32)

    def with_python_exponents(x):
        return sum(coefficients[k] * x**k for k in range(4))

    def with_array_exponents(x):
        return jnp.sum(coefficients * x**exponents)

    for polynomial in (with_python_exponents, with_array_exponents):
        f = polynomial
        for order, want in enumerate([7, 3, -4, 30]):
            for run in plain_and_jit(f):
                close(run(arr(0, np.float64)), want, note=f"{polynomial.__name__}, order {order}")
            f = ftrans.grad(f)


def test_prod_and_cumprod_gradients_with_zeros():
    """Product rule: a gradient that divides by the input breaks when the input holds zeros."""
    x = np.array([[2.0, 0, -3, 5], [0, 4, 0, 2], [3, -2, 4, 0], [1.5, 2, -1, 3]])
    weights = np.arange(1.0, 17).reshape(4, 4)
    losses = [
        lambda xp, v: xp.sum(xp.cumprod(v, axis=1) * weights),
        lambda xp, v: xp.sum(xp.prod(v, axis=1) * weights[0]),
    ]
    for loss in losses:
        want = finite_differences(lambda v, loss=loss: loss(np, v), x)
        for run in plain_and_jit(ftrans.grad(lambda v, loss=loss: loss(jnp, v))):
            close(run(arr(x, np.float64)), want, atol=1e-6)


def test_gradients_of_broadcast_operands():
    """Broadcasting: a cotangent is not summed, or not spread, back to its operand's shape."""
    rng = np.random.default_rng(1)
    pick = rng.random((2, 3, 4)) < 0.5
    cases = {
        "einsum": ((3, 4), (3, 1), lambda xp, p, q: xp.einsum("ij,ij->i", p, q)),
        "where": ((3, 1), (4,), lambda xp, p, q: xp.where(pick, p, q)),
        "matmul": ((2, 1, 3, 4), (3, 4, 2), lambda xp, p, q: xp.matmul(p, q)),
    }
    for name, (shape_a, shape_b, op) in cases.items():
        a, b = rng.normal(size=shape_a), rng.normal(size=shape_b)

        def loss(xp, p, q, op=op):
            return xp.sum(xp.sin(op(xp, p, q)))

        want_a = finite_differences(lambda p, b=b, loss=loss: loss(np, p, b), a)
        want_b = finite_differences(lambda q, a=a, loss=loss: loss(np, a, q), b)
        for run in plain_and_jit(ftrans.grad(lambda p, q, loss=loss: loss(jnp, p, q), (0, 1))):
            da, db = run(arr(a, np.float64), arr(b, np.float64))
            close(da, want_a, atol=1e-7, note=name)
            close(db, want_b, atol=1e-7, note=name)
