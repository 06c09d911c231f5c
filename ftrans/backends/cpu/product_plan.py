"""How a product is cut up. The order of each sum follows from shapes alone."""

import math
from itertools import pairwise
from typing import NamedTuple

from ftrans.backends.cpu.nests import Blocked, strides_within
from ftrans.backends.cpu.target import Target
from ftrans.backends.cpu.tiles import TILE_ROWS
from ftrans.compiler.expressions import Accumulated, Axis, Index, substitute
from ftrans.compiler.frames import extents_of
from ftrans.compiler.schedule import ProductKernel

_DEEPEST = 320  # terms in one part of the sum, so that a tile's rows stay in the L1 cache
_PACKED_BYTES = 192 * 1024  # of the right operand's block, which stays in the L2 cache
_MOST_ROWS = 384
_FAR_BYTES = 256  # beyond this stride, reading in place is slower than packing


class ProductPlan(NamedTuple):
    """A task takes a block of `rows` and `columns`, and a part of the sum at a time.

    The summed axes form three `groups`: outer, segment and step. The left operand has constant
    strides along the last two, and a part is a block of `segments` and `steps`.
    """

    groups: list[list[Axis]]
    segments: Blocked
    steps: Blocked
    rows: Blocked
    columns: Blocked
    packs_left: bool
    packs_right: bool
    writes_result: bool  # there is no epilogue, and tiles go straight to memory
    cycles: int


def _evenly(extent: int, blocks: int, unit: int = 1) -> Blocked:
    return Blocked(extent, min(-(-extent // (blocks * unit)) * unit, extent))


def _grouped_terms(kernel: ProductKernel) -> list[list[Axis]]:
    runs: list[list[Axis]] = []
    stride = kernel.left.offset.stride
    for axis in kernel.summed:
        # Long axes stay apart, so that the right operand also has constant strides along them.
        if runs and axis.extent < 32 and stride(runs[-1][-1]) == (stride(axis) or 0) * axis.extent:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    *outer, segment, step = [list[Axis](), *runs]
    return [[axis for run in outer for axis in run], segment, step]


def plan_product(kernel: ProductKernel, target: Target, task_cycles: int) -> ProductPlan:
    epilogue, size = kernel.nests[0], kernel.left.dtype.itemsize
    (batch, row, column), lanes = epilogue.axes, target.vector_bytes // size
    panel, groups = lanes * target.tile_vectors, _grouped_terms(kernel)
    outer, segment_count, step_count = (math.prod(extents_of(group)) for group in groups)
    steps = _evenly(step_count, -(-step_count // _DEEPEST), 8)
    segments = _evenly(segment_count, -(-segment_count // max(_DEEPEST // steps.size, 1)))
    terms, last = outer * segment_count * step_count, kernel.summed[-1]

    def in_vectors(offset: Index) -> bool:
        return strides_within([offset], column, min(panel, column.extent)) == [1]

    right = kernel.right.offset
    stride, run = right.stride(last) or 0, (groups[1] if segments.size > 1 else []) + groups[2]
    in_order = all(right.stride(a) == (right.stride(b) or 0) * b.extent for a, b in pairwise(run))
    near = abs(stride) * size <= _FAR_BYTES or row.extent <= TILE_ROWS
    # Tiles read whole vectors, so the last one must not leave the buffer.
    (rounded_up,) = substitute(
        [right], {column: Axis("rounded", -(-column.extent // lanes) * lanes).index}
    )
    inside = not column.extent % lanes or rounded_up.high < kernel.right.buffer.size
    packs_right = not (near and in_order and in_vectors(right) and inside)
    left = kernel.left.offset
    packs_left = (
        abs(left.stride(last) or 0) * size > _FAR_BYTES
        and left.stride(row) == 1
        and column.extent > 3 * panel
        and row.extent >= TILE_ROWS
    )
    first, *others = epilogue.statements
    separable = all(not {row, column} <= term.axes for term in first.offset.children)
    writes_result = (
        not others
        and type(first.value) is Accumulated
        and separable
        and not column.extent % lanes
        and in_vectors(first.offset)
    )

    def cycles(rows: Blocked, columns: Blocked) -> float:
        """Of one task. Cutting rows repeats the packing on the right, and columns on the left."""
        height, vectors = -(-rows.size // 2) * 2, -(-columns.size // lanes)
        reading = (5 if packs_right else 0.5) * vectors + (0.7 if packs_left else 0.15) * height
        return (
            terms * (height * vectors / 2 + reading)
            + height * vectors * (epilogue.cost + 4) / 2
            + 200
        )

    def elapsed(blocks: tuple[Blocked, Blocked]) -> float:
        tasks = batch.extent * blocks[0].blocks * blocks[1].blocks
        if tasks == 1 or target.threads == 1:
            return tasks * cycles(*blocks)
        # More tasks than threads let a quick thread take over from one that is held up.
        slack = 1 + 0.02 * min(target.threads / tasks, 1) * (cycles(*blocks) > 100_000)
        return -(-tasks // target.threads) * cycles(*blocks) * slack + task_cycles

    widest = min(max(_PACKED_BYTES // (size * segments.size * steps.size), panel), 512)
    fewest = -(-row.extent // _MOST_ROWS), -(-column.extent // widest)
    more = [(count, 1) for count in range(4)] + [
        (0, 2**k) for k in range(1, target.threads.bit_length() + 1)
    ]
    rows, columns = min(
        (
            (
                _evenly(row.extent, (fewest[0] + a) * b, 2 if row.extent < 64 else TILE_ROWS),
                _evenly(column.extent, (fewest[1] + c) * d, panel),
            )
            for c, d in more
            for a, b in more
        ),
        key=elapsed,
    )
    total = int(batch.extent * rows.blocks * columns.blocks * cycles(rows, columns))
    return ProductPlan(
        groups, segments, steps, rows, columns, packs_left, packs_right, writes_result, total
    )
