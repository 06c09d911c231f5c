"""Product kernels. A task computes one block of the result in scratch, then runs the epilogue on it.

For each part of the sum, a panel of the right operand is packed so that it stays in the L1 cache
while tiles of rows stream past it. The left operand is read where it lies, through a table of row
offsets, which makes a convolution an implicit product. The order of each sum follows from shapes.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from ftrans.backends.cpu.evaluate import Evaluator
from ftrans.backends.cpu.kernels import CYCLES_PER_TASK, KernelWriter, Launch
from ftrans.backends.cpu.llvm import Module, Value, constant
from ftrans.backends.cpu.nests import Blocked, Vector, strides_within
from ftrans.backends.cpu.tiles import TILE_ROWS, tile_function, transposed
from ftrans.compiler.expressions import (
    Accumulated,
    Axis,
    Buffer,
    Expr,
    Index,
    Load,
    as_index,
    position,
    substitute,
    transform,
)
from ftrans.compiler.frames import extents_of
from ftrans.compiler.schedule import Nest, ProductKernel, Statement, roots_of, with_roots
from ftrans.primitives.shapes import unravel
from ftrans.promotion import int64

_DEEPEST = 320  # terms in one part of the sum
_MOST_ROWS, _MOST_COLUMN_BYTES = 192, 1024  # of a block, which shares the L2 cache with its rows
_FAR_BYTES = 256  # a stride from which on reading in place is slower than packing


def _evenly(extent: int, most: int, unit: int = 1) -> Blocked:
    """The fewest blocks of at most about `most`, as equal as whole `unit`s allow."""
    size = -(-extent // -(-extent // most))
    return Blocked(extent, min(-(-size // unit) * unit, extent))


def _as_value(count: Value | int) -> Value:
    return constant(count) if isinstance(count, int) else count


class ProductWriter(KernelWriter):
    def __init__(self, module: Module, kernel: ProductKernel) -> None:
        super().__init__(module, True)
        self.kernel, self.dtype = kernel, kernel.left.dtype
        self.lanes = self.target.vector_bytes // self.dtype.itemsize
        self.panel_width = self.lanes * self.target.tile_vectors
        self.batch, self.row, self.column = kernel.nests[0].axes
        epilogue = kernel.nests[0]
        self.cycles = (kernel.flops // 2 + epilogue.size * (epilogue.cost + 4)) // (2 * self.lanes)
        self._choose_blocks()
        self._choose_parts()

    def _choose_blocks(self) -> None:
        height, width = _MOST_ROWS, _MOST_COLUMN_BYTES // self.dtype.itemsize
        threads = self.target.threads
        wanted = min(self.cycles // CYCLES_PER_TASK, 2 * threads) if threads > 1 else 1
        while True:
            self.rows = _evenly(self.row.extent, height, TILE_ROWS)
            self.columns = _evenly(self.column.extent, width, self.panel_width)
            self.tasks = self.batch.extent * self.rows.blocks * self.columns.blocks
            balanced = (
                wanted < 2 or not self.tasks % min(threads, wanted) or self.tasks >= 8 * threads
            )
            if self.tasks >= wanted and balanced:
                return
            # Fewer rows mean packing the right operand more often, so columns are cut first.
            if self.columns.size > max(self.panel_width, self.rows.size // 2):
                width = self.columns.size - self.panel_width
                width = max(min(width, -(-self.column.extent // (self.columns.blocks + 1))), 1)
            elif self.rows.size > 2 * TILE_ROWS:
                height = min(
                    self.rows.size - TILE_ROWS, -(-self.row.extent // (self.rows.blocks + 1))
                )
            else:
                return

    def _choose_parts(self) -> None:
        """See the sum as (outer, segment, step), with constant left strides along the last two."""
        runs: list[list[Axis]] = []
        stride = self.kernel.left.offset.stride
        for axis in self.kernel.summed:
            if runs and stride(runs[-1][-1]) == (stride(axis) or 0) * axis.extent:
                runs[-1].append(axis)
            else:
                runs.append([axis])
        *outer, segment, step = [[], *runs]
        self.groups = [[axis for run in outer for axis in run], segment, step]
        self.outer_count, segments, steps = (math.prod(extents_of(group)) for group in self.groups)
        self.steps = _evenly(steps, _DEEPEST, self.lanes)
        self.segments = _evenly(segments, max(_DEEPEST // self.steps.size, 1))
        self.depth = self.segments.size * self.steps.size
        self.strides = [stride(group[-1]) or 0 if group else 0 for group in (segment, step)]

    def _digits(self, number: Value, *extents: int) -> list[Value]:
        digits = []
        for extent in reversed(extents):
            digits.append(self.integer("urem", number, extent))
            number = self.integer("udiv", number, extent)
        return digits[::-1]

    def _block(self, name: str, blocked: Blocked, number: Value) -> tuple[Index, Axis, Value | int]:
        """Where a block starts, an axis that runs through it, and its length."""
        length = blocked.length(self, number)
        start = self.axis(f"{name}_block", blocked.blocks, number).index * blocked.size
        return start, self.within(name, blocked.size, blocked.last, length), length

    def _copy(
        self,
        axes: list[Axis],
        target: Buffer,
        offset: Index,
        value: Expr,
        vector: Vector | None = None,
    ) -> None:
        self.nest(Nest(tuple(axes), frozenset(), (Statement(target, offset, value),)), vector)

    def _address(self, buffer: Buffer, offset: Index) -> Value:
        return Evaluator(self, self.pointer, self.bound).address(buffer, offset)

    def emit(self) -> Launch:
        kernel = self.kernel
        batch, row_block, column_block = self._digits(
            self.task, self.batch.extent, self.rows.blocks, self.columns.blocks
        )
        first_row, self.own_row, self.height = self._block("own_row", self.rows, row_block)
        self.first_column, own_column, self.breadth = self._block(
            "own_column", self.columns, column_block
        )
        self.point = {
            self.batch: self.axis("own_batch", self.batch.extent, batch).index,
            self.row: first_row + self.own_row.index,
        }
        # An odd number of cache lines to a row keeps a tile's rows in different cache sets.
        line = 64 // self.dtype.itemsize
        self.pitch = (-(-self.columns.size // line) | 1) * line
        self.result = self.in_scratch(Buffer(self.dtype, self.rows.size * self.pitch))
        self.offsets = self.in_scratch(Buffer(int64, self.rows.size))
        self.packs_left = (
            abs(self.strides[1]) * self.dtype.itemsize > _FAR_BYTES
            and self.columns.size > 2 * self.panel_width
            and kernel.left.offset.stride(self.row) == 1
        )
        (self.row_offset,) = substitute(
            [kernel.left.offset], self.point | dict.fromkeys(kernel.summed, as_index(0))
        )
        own = self.own_row.index
        self.packed_row = own // TILE_ROWS * (TILE_ROWS * self.depth) + own % TILE_ROWS
        table = position(self.packed_row if self.packs_left else self.row_offset, int64)
        self._copy([self.own_row], self.offsets, own, table, Vector(self.own_row, 1))
        with self.loop(self.outer_count * self.segments.blocks * self.steps.blocks) as part:
            self._one_part(part.counter)
        total = Load(self.result, own * self.pitch + own_column.index)
        epilogue = kernel.nests[0].over(
            (self.own_row, own_column),
            frozenset(),
            self.point | {self.column: self.first_column + own_column.index},
        )
        roots = transform(
            roots_of(epilogue.statements), lambda node: total if type(node) is Accumulated else node
        )
        self.nest(Nest(epilogue.axes, frozenset(), with_roots(epilogue.statements, roots)))
        return self.finish(self.tasks, self.cycles)

    def _one_part(self, number: Value) -> None:
        outer, segment_block, step_block = self._digits(
            number, self.outer_count, self.segments.blocks, self.steps.blocks
        )
        first_segment, self.segment, segments = self._block("segment", self.segments, segment_block)
        first_step, self.step, self.length = self._block("step", self.steps, step_block)
        flat = [
            self.axis("outer", self.outer_count, outer).index,
            first_segment + self.segment.index,
            first_step + self.step.index,
        ]
        for group, index in zip(self.groups, flat, strict=True):
            self.point.update(zip(group, unravel(index, extents_of(group)), strict=True))
        self.term = self.segment.index * self.steps.size + self.step.index
        self.at_first_term = {self.segment: as_index(0), self.step: as_index(0)}
        left, segment_stride, stride = self._left_operand()
        adding = self.smaller(number, constant(1))
        for panel, right, right_stride, vectors in self._panels():
            for tile, rows in self._tiles():
                self.call(
                    tile_function(self.module, self.dtype, rows, vectors),
                    left, self._address(self.offsets, tile), _as_value(segments), constant(segment_stride),
                    _as_value(self.length), constant(stride), right, constant(right_stride),
                    self._address(self.result, tile * self.pitch + panel), constant(self.pitch), adding,
                )  # fmt: skip

    def _left_operand(self) -> tuple[Value, int, int]:
        """Its address at the first term, to which row offsets are added, and its two strides."""
        (left,) = substitute([self.kernel.left], self.point)
        if not self.packs_left:
            (first,) = substitute([left.offset], self.at_first_term)
            return self._address(left.buffer, first - self.row_offset), *self.strides  # type: ignore[return-value]
        packed = self.in_scratch(Buffer(self.dtype, (self.rows.size + TILE_ROWS) * self.depth))
        offset = self.packed_row + self.term * TILE_ROWS
        self._copy(
            [self.segment, self.step, self.own_row],
            packed,
            offset,
            left,
            Vector(self.own_row, TILE_ROWS),
        )
        return self.pointer(packed), self.steps.size * TILE_ROWS, TILE_ROWS

    @contextmanager
    def _times(
        self, name: str, count: Value | int, extent: int, first: Value | int = 0
    ) -> Iterator[Index]:
        with self.loop(count) as repeat:
            value = self.integer("add", repeat.counter, first)
            yield self.axis(self.fresh(name), max(extent, 2), value).index

    def _pieces(
        self, name: str, blocked: Blocked, length: Value | int, unit: int
    ) -> Iterator[tuple[Index, int]]:
        """Loop over the whole units of a block, then over a last short one: each start and size."""
        whole = length // unit if isinstance(length, int) else self.integer("udiv", length, unit)
        most = -(-blocked.size // unit)
        if whole != 0:
            with self._times(name, whole, most) as number:
                yield number * unit, unit
        if blocked.last % unit:
            once = (
                1
                if isinstance(length, int)
                else self.smaller(self.integer("urem", length, unit), constant(1))
            )
            with self._times(name, once, most, whole) as number:
                yield number * unit, blocked.last % unit

    def _tiles(self) -> Iterator[tuple[Index, int]]:
        return self._pieces("tile", self.rows, self.height, TILE_ROWS)

    def _panels(self) -> Iterator[tuple[Index, Value, int, int]]:
        """For each panel: its first column in the block, its address, its stride and its vectors."""
        packed = None
        for first, count in self._pieces("panel", self.columns, self.breadth, self.panel_width):
            column, vectors = Axis("in_panel", count), -(-count // self.lanes)
            (right,) = substitute(
                [self.kernel.right],
                self.point | {self.column: self.first_column + first + column.index},
            )
            stride = right.offset.stride(self.step)
            in_order = stride is not None and (
                self.segment.extent == 1
                or right.offset.stride(self.segment) == stride * self.steps.size
            )
            if (
                in_order
                and right.offset.stride(column) == 1
                and not count % self.lanes
                and (abs(stride) * self.dtype.itemsize <= _FAR_BYTES or self.rows.size <= TILE_ROWS)
            ):
                (start,) = substitute([right.offset], self.at_first_term | {column: as_index(0)})
                yield first, self._address(right.buffer, start), stride, vectors
                continue
            packed = packed or self.in_scratch(Buffer(self.dtype, self.depth * self.panel_width))
            if not self._pack_transposed(packed, right, column):
                offset = self.term * self.panel_width + column.index
                self._copy(
                    [self.segment, self.step, column], packed, offset, right, Vector(column, count)
                )
            yield first, self.pointer(packed), self.panel_width, vectors

    def _pack_transposed(self, packed: Buffer, right: Load, column: Axis) -> bool:
        """If the operand is contiguous along the sum, pack it in squares turned in registers."""
        side, steps = min(self.lanes, 8), self.steps
        aligned = not steps.size % side and not steps.last % side
        stride = (
            strides_within([right.offset], self.step, side)[0]
            if aligned
            else right.offset.stride(self.step)
        )
        if stride != 1 or steps.last < side or right.offset.stride(column) == 1:
            return False
        length = _as_value(self.length)
        squares = self.integer("udiv", self.integer("add", length, side - 1), side)
        segments = (
            self.short[self.segment].length if self.segment in self.short else self.segment.extent
        )
        full, spare = divmod(column.extent, side)
        for count, first, size in ((full, 0, side), (bool(spare), full, spare)):
            if not count:
                continue
            with (
                self._times("segment", segments, self.segment.extent) as segment,
                self._times("square", int(count), full + 1, first) as square,
                self.loop(squares) as repeat,
            ):
                evaluator = Evaluator(self, self.pointer, self.bound)
                if aligned:
                    step = evaluator.bind(repeat.counter, steps.size // side) * side
                else:  # the last square steps back to stay inside, and copies some terms again
                    start = self.smaller(
                        self.integer("mul", repeat.counter, side), self.integer("sub", length, side)
                    )
                    step = evaluator.bind(start, steps.size)
                place = {self.segment: segment, self.step: step + evaluator.use_lanes(side, side)}
                loads = [
                    substitute([right], place | {column: square * side + min(i, size - 1)})[0]
                    for i in range(side)
                ]
                corner = (
                    (segment * steps.size + step) * self.panel_width
                    + square * side
                    + evaluator.lane.index
                )
                for i, vector in enumerate(transposed(self, evaluator.evaluate(loads))):
                    evaluator.store(packed, corner + i * self.panel_width, vector)
        return True


def emit_product(module: Module, kernel: ProductKernel) -> list[Launch]:
    return [ProductWriter(module, kernel).emit()]
