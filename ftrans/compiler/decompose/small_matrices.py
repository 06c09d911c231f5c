"""Factorisations and solves of small real matrices, a column at a step.

Each step updates the whole stack of matrices under a mask, so it is one elementwise kernel. The
mask is a `select`, never a product with zero, so that infinities spread no further than in LAPACK.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ftrans.array import Array
from ftrans.primitives import elementwise as ew
from ftrans.primitives import linalg_base as la
from ftrans.primitives import linalg_solve
from ftrans.primitives.elementary import sqrt
from ftrans.primitives.linalg_solve import reorder_rows, triangular_solve
from ftrans.primitives.reductions import first_position, reduce_max, reduce_min
from ftrans.primitives.shapes import broadcast, concatenate, iota, reduce_sum, reshape, slice_axis
from ftrans.trace import Params, Primitive

# Beyond this, the steps cost more to compile and to run than a call to LAPACK.
LARGEST_SIZE = 12


def decompose_small(primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
    if primitive not in _RULES or not all(x.size for x in operands):
        return None
    first = operands[0]
    size = params["size"] if primitive is linalg_solve.pivot_order else max(first.shape[-2:])
    if first.type.kind == "c" or size > LARGEST_SIZE:
        return None
    return _RULES[primitive](*operands, **params)


def _row(a: Array, position: int) -> Array:
    return la.rows(a, position, position + 1)


def _column(a: Array, position: int) -> Array:
    return la.columns(a, position, position + 1)


def _cholesky(a: Array) -> Array:
    """Symmetric elimination, after which each column is divided by the root of its pivot."""
    row, column = la.positions(a)
    for step in range(a.shape[-1] - 1):
        current = _column(a, step)
        update = ew.mul(current, la.transposed(ew.div(current, _row(current, step))))
        a = ew.select(ew.gt(column, step), ew.sub(a, update), a)
    pivots = la.as_row(la.diagonal(a))
    roots = sqrt(pivots)
    factor = ew.select(ew.eq(row, column), roots, ew.div(a, roots))
    definite = la.as_column(ew.gt(reduce_min(pivots, [a.ndim - 1]), 0))
    return la.triangle(ew.select(definite, factor, math.nan), lower=True)


def _triangular_solve(a: Array, b: Array, *, lower: bool, unit_diagonal: bool) -> Array:
    """Take each unknown out of the later rows in turn, and divide by the diagonal at the end."""
    size, row = a.shape[-1], la.positions(a)[0]
    is_later = ew.gt if lower else ew.lt
    for step in range(size - 1) if lower else range(size - 1, 0, -1):
        current, unknown = _column(a, step), _row(b, step)
        if not unit_diagonal:
            unknown = ew.div(unknown, _row(current, step))
        b = ew.select(is_later(row, step), ew.sub(b, ew.mul(current, unknown)), b)
    return b if unit_diagonal else ew.div(b, la.as_column(la.diagonal(a)))


def _swap(size: int, step: int, pivot: Array) -> Array:
    """The order of rows that exchanges row `step` with row `pivot`, of shape (..., 1)."""
    row = iota(size, pivot.dtype)
    return ew.select(ew.eq(row, step), pivot, ew.select(ew.eq(row, pivot), step, row))


def _pivot_order(pivots: Array, *, size: int) -> Array:
    axis = pivots.ndim - 1
    order = broadcast(la.as_column(iota(size)), (*pivots.shape[:-1], size, 1))
    for step in range(pivots.shape[-1]):
        pivot = ew.clamp(slice_axis(pivots, axis, step, step + 1), 0, size - 1)
        order = reorder_rows(order, _swap(size, step, pivot))
    return reshape(order, order.shape[:-1])


def _lu(a: Array) -> list[Array]:
    height, width = a.shape[-2:]
    (row, column), down = la.positions(a), (a.ndim - 2,)
    pivots = []
    for step in range(min(height - 1, width)):
        sizes = ew.select(ew.ge(row, step), ew.absolute(_column(a, step)), -1)
        pivots.append(first_position(sizes, reduce_max(sizes, down), down))
        a = reorder_rows(a, _swap(height, step, pivots[-1]))
        current = _column(a, step)
        pivot = _row(current, step)
        # The whole column is zero if its pivot is, and stays so: the matrix is singular.
        multipliers = ew.div(current, ew.select(ew.eq(pivot, 0), 1, pivot))
        rest = ew.select(ew.gt(column, step), ew.sub(a, ew.mul(multipliers, _row(a, step))), a)
        a = ew.select(ew.gt(row, step), ew.select(ew.eq(column, step), multipliers, rest), a)
    if height <= width:  # the last row has no other to swap with
        pivots.append(
            broadcast(slice_axis(iota(height), 0, height - 1, height), (*a.shape[:-2], 1))
        )
    all_pivots = concatenate(pivots, a.ndim - 2)
    return [a, all_pivots, _pivot_order(all_pivots, size=height)]


def _factored_solve(a: Array, factors: Array, order: Array, b: Array, *, transposed: bool) -> Array:
    if not transposed:
        halfway = triangular_solve(factors, reorder_rows(b, order), lower=True, unit_diagonal=True)
        return triangular_solve(factors, halfway, lower=False)
    factors = la.transposed(factors)
    halfway = triangular_solve(factors, b, lower=True)
    shuffled = triangular_solve(factors, halfway, lower=False, unit_diagonal=True)
    row, column = la.positions(a)
    inverse = reduce_sum(ew.select(ew.eq(la.as_row(order), row), column, 0), [a.ndim - 1])
    return reorder_rows(shuffled, inverse)


_RULES: dict[Primitive, Callable[..., Any]] = {
    linalg_solve.cholesky: _cholesky,
    linalg_solve.triangular_solve: _triangular_solve,
    linalg_solve.pivot_order: _pivot_order,
    linalg_solve.lu: _lu,
    linalg_solve.factored_solve: _factored_solve,
}
