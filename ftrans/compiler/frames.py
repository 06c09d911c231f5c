"""Choosing the axes of a nest: dropping, splitting, joining and ordering them."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise, takewhile

from ftrans.compiler.expressions import Axis, Index, Node, Position, Quotient, Remainder, as_index
from ftrans.compiler.schedule import Nest
from ftrans.primitives.shapes import ravel, unravel


def axes_for(extents: Sequence[int], prefix: str = "i") -> tuple[Axis, ...]:
    return tuple([Axis(f"{prefix}{number}", extent) for number, extent in enumerate(extents)])


def extents_of(axes: Sequence[Axis]) -> list[int]:
    return [axis.extent for axis in axes]


def flat_index(axes: Sequence[Axis]) -> Index:
    return as_index(ravel([axis.index for axis in axes], extents_of(axes)))


def cuts_of(extents: Sequence[int]) -> set[int]:
    """The sizes of the leading parts, which say where a flat range is cut into axes."""
    return {1, *accumulate(extents, operator.mul)}


def extents_between(cuts: set[int]) -> list[int] | None:
    pairs = list(pairwise(sorted(cuts)))
    return None if any(b % a for a, b in pairs) else [b // a for a, b in pairs]


@lru_cache(maxsize=1024)
def counted_by(old: tuple[Axis, ...], new: tuple[Axis, ...]) -> dict[Axis, Index]:
    return dict(zip(old, unravel(flat_index(new), extents_of(old)), strict=True))


def reframed(nest: Nest, axes: Sequence[Axis]) -> Nest:
    """Visit the same points in the same order, counted by other axes."""
    if tuple(axes) == nest.axes:
        return nest
    values = counted_by(nest.axes, tuple(axes))
    reduced = frozenset().union(*(values[axis].axes for axis in nest.reduced))
    return nest.over(axes, reduced, values)


def reordered(nest: Nest, axes: Sequence[Axis]) -> Nest:
    return Nest(tuple(axes), nest.reduced, nest.statements)


def indices_in(nest: Nest) -> list[Index]:
    positions = [node.index for node in nest.nodes if type(node) is Position]
    return [*(x.offset for x in nest.accesses), *positions]


def _wanted_cut(node: Node, axes: Sequence[Axis]) -> int | None:
    """A cut that would turn this division or remainder into plain axes."""
    if isinstance(node, (Quotient, Remainder)):
        for term, factor in node.dividend.terms:
            inner = node.divisor // factor if factor > 0 and not node.divisor % factor else 0
            if isinstance(term, Axis) and 1 < inner < term.extent and not term.extent % inner:
                return math.prod(extents_of(axes[: axes.index(term) + 1])) // inner
    return None


def without_divisions(nest: Nest) -> Nest:
    """Drop axes of extent 1, and split those that an index divides."""
    axes = tuple([axis for axis in nest.axes if axis.extent > 1])
    if axes != nest.axes:
        nest = Nest(axes, nest.reduced.intersection(axes), nest.statements)
    while cut := next(filter(None, (_wanted_cut(node, nest.axes) for node in nest.nodes)), None):
        extents = extents_between(cuts_of(extents_of(nest.axes)) | {cut})
        nest = reframed(nest, axes_for(extents or ()))
    return nest


def _runs(nest: Nest) -> list[list[Axis]]:
    """Groups of neighbouring axes that could be one, with every index still linear."""
    indices, runs = indices_in(nest), list[list[Axis]]()

    def can_join(outer: Axis, inner: Axis) -> bool:
        return (outer in nest.reduced) == (inner in nest.reduced) and all(
            (stride := index.stride(inner)) is not None
            and index.stride(outer) == stride * inner.extent
            for index in indices
        )

    for axis in nest.axes:
        if runs and can_join(runs[-1][-1], axis):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def with_fewest_axes(nest: Nest) -> Nest:
    runs = _runs(nest)
    if len(runs) == len(nest.axes):
        return nest
    axes = axes_for([math.prod(extents_of(run)) for run in runs])
    # The innermost axis of a run counts through all of it, and the others stay at zero.
    joined = {run[-1]: axis for run, axis in zip(runs, axes, strict=True)}
    values = {old: joined[old].index if old in joined else as_index(0) for old in nest.axes}
    reduced = frozenset(new for old, new in joined.items() if old in nest.reduced)
    return nest.over(axes, reduced, values)


def in_memory_order(nest: Nest) -> Nest:
    """Order a reduction's axes as its largest operand lies, which is best for the cache."""
    whole = [load for load in nest.loads if len(load.axes) == len(nest.axes)]
    if whole:
        offset = max(whole, key=lambda load: load.buffer.size).offset
        strides = {axis: offset.stride(axis) for axis in nest.axes}
        if None not in strides.values():
            nest = reordered(nest, sorted(nest.axes, key=lambda axis: -abs(strides[axis] or 0)))
    if nest.axes[0] not in nest.reduced:
        return nest
    # Summing over rows needs partial results for each group of rows: worth it only for many
    # rows, or when it lets a large operand be read in order.
    kept = [axis for axis in nest.axes if axis not in nest.reduced]
    width = math.prod(extents_of(kept))
    rows = math.prod(extents_of(_runs(nest)[0]))
    if not kept or (rows >= 8 and nest.size >= 32 * width and width <= (2**18 if whole else 4096)):
        return nest
    return reordered(nest, kept + [axis for axis in nest.axes if axis in nest.reduced])


def natural_rows(nest: Nest) -> int:
    """The most rows into which a nest can be cut while its inner loops stay simple."""
    alike = takewhile(
        lambda axis: (axis in nest.reduced) == (nest.axes[0] in nest.reduced), nest.axes
    )
    leading = extents_of(list(alike))
    # The axis that lies contiguous in memory, which is the one to vectorise, stays inside.
    in_order = len(leading) < len(nest.axes) and any(
        x.offset.stride(nest.axes[-1]) in (1, -1) for x in nest.loads
    )
    while len(leading) > 1:
        rows = math.prod(leading)
        if in_order and (nest.size // rows >= 512 or rows // leading[-1] < 32):
            break
        in_order = True
        leading.pop()
    return math.prod(leading)


def row_axes(cuts: Sequence[int]) -> tuple[Axis, ...]:
    """`cuts[0]` rows as a first axis, and inner axes between the other cuts."""
    return Axis("row", cuts[0]), *axes_for([b // a for a, b in pairwise(cuts)])
