"""`custom_linear_solve` and `custom_root`, whose solvers here have no useful derivative."""

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import lax
from ftrans.testing import check_grads, check_transforms
from tests.support.matrices import definite, dominant, normal


def opaque_solve(matvec, b):
    matrix = ftrans.vmap(matvec, out_axes=1)(jnp.eye(len(b), dtype=b.dtype))
    return lax.stop_gradient(jnp.linalg.solve(matrix, b))


def solve(a, b, **options):
    options.setdefault("transpose_solve", opaque_solve)
    return lax.custom_linear_solve(lambda x: a @ x, b, opaque_solve, **options)


def conjugate_gradients(matvec, b):
    def step(state):
        x, residual, direction, count = state
        moved, size = matvec(direction), residual @ residual
        rate = size / (direction @ moved)
        residual = residual - rate * moved
        turned = residual + residual @ residual / size * direction
        return x + rate * direction, residual, turned, count + 1

    start = jnp.zeros_like(b), b, b, 0
    x, _, _, count = lax.while_loop(lambda s: s[1] @ s[1] > 1e-28 * (b @ b), step, start)
    return x, {"steps": count}


def bisect(f, guess):
    def halve(_, ends):
        middle = (ends[0] + ends[1]) / 2
        return jnp.where(f(middle) < 0, middle, ends[0]), jnp.where(f(middle) < 0, ends[1], middle)

    return lax.fori_loop(0, 60, halve, (guess * 0, guess * 10))[0]


def cube_root(y):
    return lax.custom_root(lambda x: x**3 - y, 1.0, bisect, lambda g, t: t / g(1.0))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_a_linear_solve_has_the_derivatives_of_its_equation(dtype):
    a, b = dominant(normal(3, 3, dtype=dtype)), normal(3, dtype=dtype)
    np.testing.assert_allclose(solve(a, b), np.linalg.solve(a, b))
    with ftrans.disable_jit():
        check_grads(solve, (a, b), order=2)


def test_a_linear_solve_keeps_the_laws():
    with ftrans.disable_jit():
        assert check_transforms(solve, (dominant(normal(3, 3)), normal(3)))


def test_an_iterative_symmetric_solve_with_aux_under_vmap_and_jit():
    def loss(shift, a, b):
        x, aux = lax.custom_linear_solve(
            lambda x: a @ x + shift * x, b, conjugate_gradients, symmetric=True, has_aux=True
        )
        return x @ b, aux["steps"]

    a, b, shifts = definite(normal(4, 4)), normal(4), np.array([0.0, 2.0])
    mapped = ftrans.vmap(ftrans.grad(loss, has_aux=True), (0, None, None))
    gradients, steps = ftrans.jit(mapped)(shifts, a, b)
    expected = [-np.sum(np.linalg.solve(a + shift * np.eye(4), b) ** 2) for shift in shifts]
    np.testing.assert_allclose(gradients, expected)
    assert all(3 <= count <= 6 for count in steps)


def test_the_unknown_may_be_a_pytree():
    def total(scale):
        def divide(_, b):
            return {"u": b["u"] / scale, "v": b["v"] / 2}

        def matvec(x):
            return {"u": x["u"] * scale, "v": x["v"] * 2}

        x = lax.custom_linear_solve(matvec, {"u": jnp.ones(3), "v": scale}, divide, divide)
        return x["u"].sum() + x["v"]

    assert ftrans.grad(total)(2.0) == pytest.approx(-3 / 4 + 1 / 2)


def test_reverse_mode_needs_a_transposed_solver():
    a = dominant(normal(3, 3))
    with pytest.raises(TypeError, match="Pass `transpose_solve`"):
        ftrans.grad(lambda b: solve(a, b, transpose_solve=None).sum())(np.ones(3))


def test_a_matvec_that_changes_shape_is_refused():
    with pytest.raises(TypeError, match=r"result of matvec is float64\[2\], but b is float64\[3\]"):
        solve(np.ones((2, 3)), np.ones(3))


def test_has_aux_needs_a_pair():
    with pytest.raises(TypeError, match=r"pair \(solution, aux\)"):
        solve(np.eye(3), np.ones(3), has_aux=True)


def test_a_root_does_not_depend_on_the_guess():
    def root(guess):
        return lax.custom_root(lambda x: x**3 - 8, guess, bisect, lambda g, t: t / g(1.0))

    assert ftrans.grad(root)(1.0) == 0


def test_a_root_has_the_derivatives_of_its_equation():
    assert cube_root(8.0) == pytest.approx(2)
    assert ftrans.grad(cube_root)(8.0) == pytest.approx(1 / 12)
    assert ftrans.jit(ftrans.grad(ftrans.grad(cube_root)))(8.0) == pytest.approx(-1 / 144)
    y = np.array([1.0, 27.0])
    gradient = ftrans.grad(lambda y: ftrans.vmap(cube_root)(y).sum())(y)
    np.testing.assert_allclose(gradient, y ** (-2 / 3) / 3)


def test_a_fixed_point_whose_solver_closes_over_its_parameters():
    def fixed_point(w, bias):
        def update(x):
            return jnp.tanh(w @ x + bias)

        def iterate(f, x):
            x = lax.fori_loop(0, 40, lambda _, x: lax.stop_gradient(update(x)), x)
            return x, jnp.abs(f(x)).max()

        def tangent_solve(g, y):
            return jnp.linalg.solve(ftrans.jacobian(g)(y), y)

        return lax.custom_root(lambda x: update(x) - x, np.zeros(2), iterate, tangent_solve, True)

    w, bias = normal(2, 2) / 4, normal(2)
    assert fixed_point(w, bias)[1] < 1e-14
    check_grads(lambda *x: fixed_point(*x)[0], (w, bias), order=1)
