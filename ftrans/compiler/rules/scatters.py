"""Rules for the transposes of indexing and windows, which put a few values among many zeros."""

import math
from itertools import accumulate, pairwise
from typing import Any

from ftrans.array import Array, Literal, Shape, literal
from ftrans.compiler.simplifier import Made, is_filled_with, made, requested, rewrites
from ftrans.ir import atom_key
from ftrans.primitives import elementwise as ew
from ftrans.primitives.contraction import contract
from ftrans.primitives.indexing import dynamic_slice, dynamic_update, gather, scatter
from ftrans.primitives.shapes import (
    broadcast,
    concatenate,
    iota_along,
    move_axis,
    pad,
    permute,
    reduce_sum,
    replaced,
    reshape,
    reverse,
    slice_axis,
)
from ftrans.primitives.windows import Window, Windows, overlap_add, sliding_windows
from ftrans.promotion import int64

_MOST_TERMS = 16  # a rule that looked at more would take time quadratic in a program's length


@rewrites(scatter)
def scatter_nothing(x: Array, updates: Array, *indices: Array, **_: Any) -> Array | None:
    return None if updates.size else x


@rewrites(scatter)
def scatter_one_per_row(
    x: Array, updates: Array, *indices: Array, combiner: str, batch: int
) -> Array | None:
    """Adding at one index in each row of zeros -> select(iota == index, update, 0), which fuses."""
    one_each = len(indices) == 1 and math.prod(indices[0].shape[batch:]) == 1
    if not (batch and one_each and combiner == "add" and is_filled_with(x, 0)):
        return None
    leading = (*x.shape[:batch], 1)
    index = reshape(indices[0], leading + (1,) * (x.ndim - batch - 1))
    if index.dtype.itemsize < 4:
        index = ew.convert(index, int64)
    hit = ew.eq(iota_along(x.shape, batch, index.dtype), index)
    return ew.select(hit, ew.add(x, reshape(updates, leading + x.shape[batch + 1 :])), x)


@rewrites(ew.add)
def accumulate_in_place(x: Array, y: Array) -> Array | None:
    """total + (updates among zeros) -> add the updates to total.

    The sum is regrouped, and a -0 of `total` that no update reaches keeps its sign.
    """
    for total, sparse in ((x, y), (y, x)):
        if x.shape == y.shape and (terms := _sparse_terms(sparse)):
            for primitive, (_, updates, *indices), params in terms:
                if primitive is scatter:
                    total = scatter(total, updates, indices, "add", params["batch"])
                else:
                    old = dynamic_slice(total, indices, updates.shape)
                    total = dynamic_update(total, ew.add(old, updates), indices)
            return total
    return None


def _sparse_terms(x: Array) -> list[Made]:
    """The updates among zeros of which `x` is the sum, if it is the sum of a few."""
    terms, pending = list[Made](), [x]
    while pending:
        term = pending.pop()
        primitive, operands, params = made(term)
        adds = primitive is dynamic_update or (primitive is scatter and params["combiner"] == "add")
        if not adds or term.shape != x.shape or len(terms) + len(pending) > _MOST_TERMS:
            return []
        if is_filled_with(operands[0], 0):
            terms.append(made(term))
        elif requested(term).primitive is ew.add:
            pending += requested(term).operands
        else:
            return []
    return terms


@rewrites(ew.add)
def add_padded_pieces(x: Array, y: Array) -> Array | None:
    """pad(a) + pad(b) -> concatenate the sums of the pieces: the gradient of a split."""
    left, right = made(x), made(y)
    both = left.primitive is concatenate and right.primitive is concatenate
    if not both or x.shape != y.shape or left.params != right.params:
        return None
    if not any(is_filled_with(piece, 0) for piece in (*left.operands, *right.operands)):
        return None
    axis = left.params["axis"]
    ends = [accumulate(piece.shape[axis] for piece in side.operands) for side in (left, right)]
    spans = list(pairwise(sorted({0, *ends[0], *ends[1]})))
    if len(spans) > _MOST_TERMS:
        return None
    return concatenate(
        [ew.add(slice_axis(x, axis, *s), slice_axis(y, axis, *s)) for s in spans], axis
    )


@rewrites(ew.add)
def add_zero_twice(x: Array, y: Array) -> Array | None:
    """(x + 0) + 0 -> x + 0."""
    for inner, zero in ((x, y), (y, x)):
        if type(zero) is Literal and is_filled_with(zero, 0) and made(inner).primitive is ew.add:
            earlier = [atom_key(z) for z in made(inner).operands if type(z) is Literal]
            if atom_key(zero) in earlier:
                return inner
    return None


@rewrites(overlap_add)
def transposed_convolution(x: Array, *, windows: Windows, shape: Shape) -> Array | None:
    """overlap_add(g * w) -> windows(pad(g)) * reverse(w), at stride 1.

    The sums are regrouped, and take in the zeros of the padding. As in the forward convolution,
    those make NaN of an infinite weight.
    """
    primitive, operands, params = requested(x)
    if primitive is not contract or any(window.stride != 1 for window in windows):
        return None
    labels = params["labels"]
    result, within = labels.result[: len(shape)], labels.result[len(shape) :]
    moving = [result[window.axis] for window in windows]
    for side in (0, 1):
        image, image_labels = operands[side], labels[side]
        taps, tap_labels = operands[1 - side], labels[1 - side]
        if set(moving) & set(tap_labels) or set(within) & set(image_labels):
            continue
        own = [
            w._replace(axis=image_labels.index(label))
            for w, label in zip(windows, moving, strict=True)
        ]
        widths = [(0, 0, 0)] * image.ndim
        for window in own:
            widths[window.axis] = (window.span - 1, window.span - 1, 0)
        patches = sliding_windows(pad(image, literal(0, x.dtype), widths), own)
        flipped = reverse(taps, [tap_labels.index(label) for label in within])
        return contract(
            patches, flipped, (image_labels + within, tap_labels, result), params["precision"]
        )
    return None


@rewrites(overlap_add)
def overlap_add_by_axis(x: Array, *, windows: Windows, shape: Shape) -> Array:
    if not x.size:
        return broadcast(literal(0, x.dtype), shape)
    x = ew.add(x, 0)  # every sum starts from +0
    for window in reversed(windows):
        tiled = window.stride == window.size and window.dilation == 1
        x = (_untile if tiled else _gather_overlaps)(x, window, shape[window.axis])
    return x


def _untile(x: Array, window: Window, extent: int) -> Array:
    """Windows that lie side by side only need their two axes joined."""
    axis = window.axis
    covered = x.shape[axis] * window.size
    x = reshape(move_axis(x, x.ndim - 1, axis + 1), replaced(x.shape[:-1], axis, covered))
    widths = [(0, extent - covered if other == axis else 0, 0) for other in range(x.ndim)]
    return pad(x, literal(0, x.dtype), widths)


def _gather_overlaps(x: Array, window: Window, extent: int) -> Array:
    """Each element sums what the windows that cover it hold for it."""
    axis, size, stride, dilation = window
    candidates = -(-size // stride) if dilation == 1 else size
    grid = extent, candidates
    place, within = iota_along(grid, 0), iota_along(grid, 1)
    if dilation == 1:
        within = ew.add(ew.rem(place, stride), ew.mul(within, stride))
    start = ew.sub(place, ew.mul(within, dilation))
    number = ew.div(start, stride)
    valid = ew.bit_and(ew.eq(ew.mul(number, stride), start), ew.lt(within, size))
    valid = ew.bit_and(valid, ew.bit_and(ew.ge(number, 0), ew.lt(number, x.shape[axis])))
    rest = [other for other in range(x.ndim - 1) if other != axis]
    found = gather(permute(x, [axis, x.ndim - 1, *rest]), [number, broadcast(within, grid)])
    found = ew.select(reshape(valid, (*grid, *[1] * len(rest))), found, 0)
    return reduce_sum(move_axis(move_axis(found, 1, found.ndim - 1), 0, axis), [found.ndim - 1])
