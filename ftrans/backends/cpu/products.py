"""Product kernels.

For each part of the sum a task packs its block of the right operand into panels, then sweeps
strips of six rows across them. The epilogue runs on each strip while that is in the L1 cache. The
left operand is read where it lies, through a table of row offsets, so a convolution needs no copy.
"""

import math
from typing import Any

from ftrans.backends.cpu.evaluate import Evaluator
from ftrans.backends.cpu.kernels import KernelWriter, Launch, Surroundings, estimated_cycles, is_hot
from ftrans.backends.cpu.llvm import POINTER, Module, Value, constant
from ftrans.backends.cpu.nests import Blocked, Short, Vector
from ftrans.backends.cpu.product_plan import plan_product
from ftrans.backends.cpu.tiles import TILE_ROWS, square_side, tile_function, transposing_function
from ftrans.compiler import expressions
from ftrans.compiler.expressions import (
    Accumulated,
    Apply,
    Axis,
    Buffer,
    Index,
    Load,
    as_index,
    clamped,
    position,
    substitute,
    transform,
    walk,
)
from ftrans.compiler.frames import extents_of
from ftrans.compiler.schedule import Nest, ProductKernel, Statement, roots_of, with_roots
from ftrans.primitives.shapes import unravel
from ftrans.promotion import bool_, int64

_ZERO = as_index(0)
_ROWS_AHEAD = 6
_STRIPS_PER_PACK = 8  # three whole cache lines of float32
_PREFETCHED_BYTES = 256 * 1024  # an array of this size is probably not in the L2 cache


def _as_value(count: Any) -> Value:
    return constant(count) if isinstance(count, int) else count


def _at(offset: Index, point: dict[Axis, Index]) -> Index:
    return substitute([offset], point)[0]


class ProductWriter(KernelWriter):
    def __init__(self, module: Module, kernel: ProductKernel, around: Surroundings) -> None:
        super().__init__(module, is_hot(estimated_cycles(kernel, module.target), around))
        self.kernel, self.dtype = kernel, kernel.left.dtype
        self.plan = plan = plan_product(kernel, module.target, around.task_cycles)
        self.lanes = self.target.vector_bytes // self.dtype.itemsize
        self.panel_width = self.lanes * self.target.tile_vectors
        self.batch, self.row, self.column = kernel.nests[0].axes
        self.depth = plan.segments.size * plan.steps.size
        self.outer_count = math.prod(extents_of(plan.groups[0]))
        self.parts = self.outer_count * plan.segments.blocks * plan.steps.blocks
        # An odd number of cache lines to a row keeps a tile's rows in different cache sets.
        line = 64 // self.dtype.itemsize
        self.pitch = (-(-plan.columns.size // line) | 1) * line
        self.strips_per_pack = min(-(-plan.rows.size // TILE_ROWS), _STRIPS_PER_PACK)
        self.packed_strip = (-(-self.depth * TILE_ROWS // line) | 1) * line
        self.point: dict[Axis, Index] = {}

    def _digits(self, number: Value, *extents: int) -> list[Value]:
        digits = []
        for extent in reversed(extents[1:]):
            digits.append(self.integer("urem", number, extent))
            number = self.integer("udiv", number, extent)
        return [number, *reversed(digits)]

    def _block(self, name: str, blocked: Blocked, number: Value) -> tuple[Index, Axis, Value]:
        """Where a block starts, an axis that runs through it, and its length."""
        length = blocked.length(self, number)
        start = self.axis(f"{name}_block", blocked.blocks, number).index * blocked.size
        return start, self.within(name, blocked.size, blocked.last, length), _as_value(length)

    def _units(self, length: Value, unit: int) -> Value:
        return self.integer("udiv", self.integer("add", length, unit - 1), unit)

    def _store(self, axes: list[Axis], vector: Vector | None, *statements: Statement) -> None:
        self.nest(Nest(tuple(axes), frozenset(), statements), vector)

    def _pack(self, vector: Vector, *statements: Statement) -> None:
        """Copy a part of the sum. Its rows lie too far apart for the hardware to prefetch."""
        nest = Nest((self.segment, self.step, vector.axis), frozenset(), statements)
        source = nest.loads[0]
        stride = source.offset.stride(self.step) or 0
        far = source.buffer.nbytes >= _PREFETCHED_BYTES and abs(stride) >= 128
        self.nest(nest, vector, look_ahead=stride * _ROWS_AHEAD * far)

    def _address(self, buffer: Buffer, offset: Index) -> Value:
        return Evaluator(self, self.pointer, self.bound).address(buffer, offset)

    def emit(self) -> Launch:
        plan = self.plan
        counts = self.batch.extent, plan.rows.blocks, plan.columns.blocks
        batch, row_block, column_block = self._digits(self.task, *counts)
        self.first_row, _, self.height = self._block("own_row", plan.rows, row_block)
        self.first_column, self.own_column, self.breadth = self._block(
            "own_column", plan.columns, column_block
        )
        self.point[self.batch] = self.axis("own_batch", self.batch.extent, batch).index
        self._write_table()
        if plan.packs_right:
            self._prepare_panels()
        with self.loop(self.parts) as part:
            self._enter_part(part.counter)
            self._pack_right()
            with self.loop(self._units(self.height, TILE_ROWS), at_least_once=True) as strip:
                self._one_strip(strip.counter, part.counter)
        return self.finish(math.prod(counts), plan.cycles)

    def _write_table(self) -> None:
        """For each row of the block, its offsets in the left operand and in the result."""
        plan, kernel = self.plan, self.kernel
        entry = Axis("entry", -(-plan.rows.size // TILE_ROWS) * TILE_ROWS)
        # The last strip is filled up by repeating the block's last row.
        last = position(self.axis("height", plan.rows.size + 1, self.height).index - 1, int64)
        own = clamped(Apply("min", int64, (position(entry.index, int64), last)), plan.rows.size - 1)
        if not plan.rows.size % TILE_ROWS and not plan.rows.last % TILE_ROWS:
            own = entry.index
        origin = dict.fromkeys((self.column, *kernel.summed), _ZERO)
        point = self.point | origin | {self.row: self.first_row + own}
        in_strip = own % TILE_ROWS
        left = _at(kernel.left.offset, point)
        if plan.packs_left:
            strip = own // TILE_ROWS
            left = (
                self.first_row
                + own
                - self._packed_start(strip)
                + strip % self.strips_per_pack * self.packed_strip
            )
        if plan.writes_result:
            result = _at(kernel.nests[0].statements[0].offset, point)
        else:
            # Totals of several parts need room for the whole block, and of one part for one strip.
            result = (own if self.parts > 1 else in_strip) * self.pitch
            self.totals = self.in_scratch(
                Buffer(self.dtype, (entry.extent if self.parts > 1 else TILE_ROWS) * self.pitch)
            )
        self.table = self.in_scratch(Buffer(int64, 2 * entry.extent))
        statements = (
            Statement(self.table, entry.index * 2 + i, position(x, int64))
            for i, x in enumerate((left, result))
        )
        self._store([entry], Vector(entry, 1), *statements)

    def _prepare_panels(self) -> None:
        width, columns = self.panel_width, self.plan.columns
        # A spare row after each panel keeps the panels out of each other's cache sets.
        size = width * (self.depth + 1)
        self.panels = self.in_scratch(Buffer(self.dtype, -(-columns.size // width) * size))
        if columns.last % self.lanes:
            # Tiles compute on the lanes beyond the last column. Stale bits there could be
            # subnormal numbers, over which some processors are very slow.
            element = Axis("element", size)
            offset = element.index + columns.last // width * size
            zero = Statement(self.panels, offset, expressions.constant(0, self.dtype))
            self._store([element], Vector(element, width), zero)

    def _enter_part(self, number: Value) -> None:
        plan = self.plan
        outer, segment_block, step_block = self._digits(
            number, self.outer_count, plan.segments.blocks, plan.steps.blocks
        )
        first_segment, self.segment, self.segments = self._block(
            "segment", plan.segments, segment_block
        )
        first_step, self.step, self.length = self._block("step", plan.steps, step_block)
        flat = [
            self.axis("outer", self.outer_count, outer).index,
            first_segment + self.segment.index,
            first_step + self.step.index,
        ]
        for group, index in zip(plan.groups, flat, strict=True):
            self.point.update(zip(group, unravel(index, extents_of(group)), strict=True))
        self.term = self.segment.index * plan.steps.size + self.step.index
        self.first_term = {self.segment: _ZERO, self.step: _ZERO}

    def _pack_right(self) -> None:
        column, width = self.own_column, self.panel_width
        (self.right,) = substitute(
            [self.kernel.right], self.point | {self.column: self.first_column + column.index}
        )
        if not self.plan.packs_right:
            return
        source = self.right
        panels = self.panels
        offset = (
            column.index // width * (self.depth + 1) + self.term
        ) * width + column.index % width
        self.right = Load(panels, offset)
        side, stride = square_side(self.target, self.dtype), source.offset.stride(column)
        if (
            source.offset.stride(self.step) != 1
            or stride in (None, 1)
            or self.plan.steps.last < side
        ):
            self._pack(
                Vector(column, width),
                Statement(panels, offset, source),
            )
            return
        with (
            self.loop(self._units(self.breadth, side), at_least_once=True) as group,
            self.loop(self.segments, at_least_once=True) as segment,
        ):
            corner = {
                column: self.axis("group", -(-column.extent // side), group.counter).index * side,
                self.segment: self.axis("run", self.segment.extent, segment.counter).index,
                self.step: _ZERO,
            }
            last = self.integer(
                "sub",
                self.integer("sub", self.breadth, 1),
                self.integer("mul", group.counter, side),
            )
            addresses = [
                self._address(x.buffer, _at(x.offset, corner)) for x in (source, self.right)
            ]
            name = self.module.add(transposing_function(self.target, self.dtype))
            self.call(Value(f"@{name}", POINTER), *addresses, constant(stride), last, self.length)

    def _packed_start(self, strip: Index) -> Index:
        """The first row that is packed for a strip. The last one steps back to stay inside."""
        first = position(self.first_row + strip * TILE_ROWS, int64)
        return clamped(first, self.row.extent - TILE_ROWS)

    def _pack_left(self, strip: Value) -> Value:
        """Pack several strips at a time, so that each cache line is fetched once."""
        size, row = self.strips_per_pack, Axis("in_pack", TILE_ROWS)
        packed = self.in_scratch(Buffer(self.dtype, size * self.packed_strip))
        with self.once_if(self.equal(self.integer("urem", strip, size), 0)):
            first = self.axis(
                "first_strip", -(-self.plan.rows.size // TILE_ROWS) + size, strip
            ).index
            statements = [
                Statement(
                    packed,
                    self.term * TILE_ROWS + row.index + i * self.packed_strip,
                    substitute(
                        [self.kernel.left],
                        self.point | {self.row: self._packed_start(first + i) + row.index},
                    )[0],
                )
                for i in range(size)
            ]
            self._pack(Vector(row, TILE_ROWS), *statements)
        return self.pointer(packed)

    def _left_operand(self, strip: Value) -> tuple[Value, list[int]]:
        """Its address at this part's first term, and its strides along segments and steps."""
        left = self.kernel.left
        if self.plan.packs_left:
            return self._pack_left(strip), [self.plan.steps.size * TILE_ROWS, TILE_ROWS]
        terms = left.offset - _at(left.offset, dict.fromkeys(self.kernel.summed, _ZERO))
        strides = [
            left.offset.stride(group[-1]) or 0 if group else 0 for group in self.plan.groups[1:]
        ]
        return self._address(left.buffer, _at(_at(terms, self.point), self.first_term)), strides

    def _tile_for(self, rows_left: Value, columns_left: Value) -> Value:
        """The function for this tile. One for a short strip is worth its time to compile only if
        repeating rows would waste much."""
        rows, columns = self.plan.rows, self.plan.columns

        def choose(left: Value, limit: int, short: Value, whole: Value) -> Value:
            if short == whole:
                return whole
            is_short = self.value(f"icmp sle {left}, {limit}", bool_)
            return self.value(f"select {is_short}, {short}, {whole}", POINTER)

        def of_height(height: int) -> Value:
            widths = (
                min(columns.size, self.panel_width),
                columns.last % self.panel_width or self.panel_width,
            )
            names = [
                self.module.add(tile_function(self.target, self.dtype, height, -(-x // self.lanes)))
                for x in widths
            ]
            return choose(
                columns_left, widths[1], *(Value(f"@{name}", POINTER) for name in reversed(names))
            )

        spare = rows.size % TILE_ROWS or rows.last % TILE_ROWS
        wasted = sum(-size % TILE_ROWS for size in [rows.size] * (rows.blocks - 1) + [rows.last])
        if (
            rows.size <= TILE_ROWS
            or wasted * self.plan.cycles < 20_000 * rows.extent
            or wasted * 50 < rows.extent
        ):
            return of_height(min(rows.size, TILE_ROWS))
        return choose(rows_left, spare, of_height(spare), of_height(TILE_ROWS))

    def _one_strip(self, number: Value, part: Value) -> None:
        plan = self.plan
        first = self.axis("strip", -(-plan.rows.size // TILE_ROWS), number).index * TILE_ROWS
        rows_left = self.integer("sub", self.height, self.integer("mul", number, TILE_ROWS))
        row = self.within("in_strip", TILE_ROWS, 0, TILE_ROWS)
        if spares := {size % TILE_ROWS for size in (plan.rows.size, plan.rows.last)} - {0}:
            self.short[row] = Short(
                self.smaller(rows_left, constant(TILE_ROWS)),
                spares.pop() if len(spares) == 1 else None,
            )
        self.point |= {
            self.row: self.first_row + first + row.index,
            self.column: self.first_column + self.own_column.index,
        }
        epilogue = self.kernel.nests[0].over((row, self.own_column), frozenset(), self.point)
        left, (segment_stride, stride) = self._left_operand(number)
        is_last_part = self.equal(part, self.parts - 1)
        with self.loop(self._units(self.breadth, self.panel_width), at_least_once=True) as panel:
            column = (
                self.axis("panel", -(-plan.columns.size // self.panel_width), panel.counter).index
                * self.panel_width
            )
            self._prefetch(epilogue, column, is_last_part)
            if plan.writes_result:
                store = self.kernel.nests[0].statements[0]
                across = _at(store.offset, {self.column: self.first_column + column}) - _at(
                    store.offset, {self.column: _ZERO}
                )
                result = self._address(store.buffer, _at(across, self.point))
            else:
                result = self._address(self.totals, column)
            columns_left = self.integer(
                "sub", self.breadth, self.integer("mul", panel.counter, self.panel_width)
            )
            right = self._address(
                self.right.buffer,
                _at(self.right.offset, self.first_term | {self.own_column: column}),
            )
            right_stride = (
                self.panel_width
                if plan.packs_right
                else self.kernel.right.offset.stride(self.kernel.summed[-1])
            )
            self.call(
                self._tile_for(rows_left, columns_left),
                left,
                right,
                result,
                self._address(self.table, first * 2),
                *map(
                    _as_value,
                    (self.segments, segment_stride, self.length, stride, right_stride or 0, part),
                ),
            )
        if not plan.writes_result:
            total = Load(
                self.totals,
                (row.index + (first if self.parts > 1 else 0)) * self.pitch + self.own_column.index,
            )
            roots = transform(
                roots_of(epilogue.statements),
                lambda node: total if type(node) is Accumulated else node,
            )
            with self.once_if(is_last_part):
                self._store(list(epilogue.axes), None, *with_roots(epilogue.statements, roots))

    def _prefetch(self, epilogue: Nest, column: Index, wanted: Value) -> None:
        """Fetch what the epilogue will need of this tile, while the tile is computed."""
        row = epilogue.axes[0]
        streams = dict.fromkeys(
            (x.buffer, x.offset)
            for x in epilogue.accesses
            if x.buffer.nbytes >= _PREFETCHED_BYTES
            and x.offset.stride(self.own_column) == 1
            and row in x.offset.axes
            and not any(type(node) is Load for node in walk([x.offset]))
        )
        if not streams or self.plan.writes_result:
            return
        with self.once_if(wanted), self.loop(TILE_ROWS) as repeat:
            point = {
                row: self.axis("fetched", TILE_ROWS, repeat.counter).index,
                self.own_column: column,
            }
            evaluator = Evaluator(self, self.pointer, self.bound)
            for buffer, offset in streams:
                for line in range(0, self.panel_width, 64 // self.dtype.itemsize):
                    self.prefetch(evaluator.address(buffer, _at(offset, point) + line), 2)


def emit_product(module: Module, kernel: ProductKernel, around: Surroundings) -> list[Launch]:
    return [ProductWriter(module, kernel, around).emit()]
