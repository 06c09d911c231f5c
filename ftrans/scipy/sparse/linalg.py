"""Conjugate gradients, differentiated implicitly."""

from collections.abc import Callable
from typing import Any

from ftrans import boundary as _boundary
from ftrans import lax, tree
from ftrans import numpy as jnp
from ftrans.array import Array

__all__ = ["cg"]


def _as_function(operator: Any) -> Callable[[Any], Any]:
    if operator is None:
        return lambda x: x
    return operator if callable(operator) else lambda x: jnp.matmul(operator, x)


def _inner(x: Any, y: Any) -> Any:
    return sum(tree.leaves(tree.map(lambda a, b: jnp.vdot(a, b).real, x, y)))


def _moved(x: Any, length: Any, direction: Any) -> Any:
    return tree.map(lambda a, b: a + length * b, x, direction)


def cg(
    A: Any, b: Any, x0: Any = None, *, tol: float = 1e-5, atol: float = 0.0,
    maxiter: int | None = None, M: Any = None,
) -> tuple[Any, None]:  # fmt: skip
    """Solve `A(x) = b` for a Hermitian positive definite `A`, and return `(x, None)`.

    `A` and the preconditioner `M` are matrices or linear functions, and `b` may be a pytree. It
    stops when the residual's norm is at most `max(tol * norm(b), atol)`, or after `maxiter` steps.
    """
    b, precondition = tree.map(jnp.asarray, b), _as_function(M)
    start = tree.map(jnp.zeros_like, b) if x0 is None else x0
    limit = 10 * sum(leaf.size for leaf in tree.leaves(b)) if maxiter is None else maxiter

    def solve(product: Callable[[Any], Any], target: Any) -> Any:
        enough = jnp.maximum(tol**2 * _inner(target, target), atol**2)

        def is_running(state: Any) -> Array:
            _, residual, _, _, count = state
            return (_inner(residual, residual) > enough) & (count < limit)

        def step(state: Any) -> Any:
            x, residual, direction, size, count = state
            image = product(direction)
            length = size / _inner(direction, image)
            x, residual = _moved(x, length, direction), _moved(residual, -length, image)
            guess = precondition(residual)
            new_size = _inner(residual, guess)
            return x, residual, _moved(guess, new_size / size, direction), new_size, count + 1

        residual = _moved(target, -1, product(start))
        guess = precondition(residual)
        first = (start, residual, guess, _inner(residual, guess), 0)
        return lax.while_loop(is_running, step, first)[0]

    is_real = not any(map(jnp.iscomplexobj, tree.leaves(b)))
    return lax.custom_linear_solve(_as_function(A), b, solve, solve, symmetric=is_real), None


_boundary.publish(globals())
