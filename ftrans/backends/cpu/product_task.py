"""Where the code of a product is: in which block of the result, and in which part of the sum."""

import math
from typing import NamedTuple

from ftrans.backends.cpu.evaluate import Evaluator
from ftrans.backends.cpu.kernels import KernelWriter, Surroundings, estimated_cycles, is_hot
from ftrans.backends.cpu.llvm import Module, Value, as_value
from ftrans.backends.cpu.nests import Blocked, Vector
from ftrans.backends.cpu.product_plan import plan_product
from ftrans.backends.cpu.target import CACHE_LINE
from ftrans.backends.cpu.tiles import TILE_ROWS
from ftrans.compiler.expressions import Axis, Buffer, Index, as_index, substitute
from ftrans.compiler.frames import extents_of
from ftrans.compiler.schedule import Nest, ProductKernel, Statement
from ftrans.primitives.shapes import unravel

ZERO = as_index(0)
PREFETCHED_BYTES = 256 * 1024  # an array of this size is probably not in the L2 cache


def at(offset: Index, point: dict[Axis, Index]) -> Index:
    return substitute([offset], point)[0]


class Span(NamedTuple):
    """One block of an axis."""

    start: Index
    axis: Axis  # it runs through the block
    length: Value

    @property
    def index(self) -> Index:
        return self.start + self.axis.index


class ProductTask(KernelWriter):
    """A task computes a block of `rows` by `columns`, and sums a block of `segments` by `steps` at
    a time. `point` has the value of each of the kernel's axes that is settled so far."""

    segments: Span
    steps: Span

    def __init__(self, module: Module, kernel: ProductKernel, around: Surroundings) -> None:
        super().__init__(module, is_hot(estimated_cycles(kernel, module.target), around))
        self.kernel, self.dtype = kernel, kernel.left.dtype
        self.plan = plan = plan_product(kernel, module.target, around.task_cycles)
        self.lanes = self.target.vector_bytes // self.dtype.itemsize
        self.panel_width = self.lanes * self.target.tile_vectors
        self.strips = -(-plan.rows.size // TILE_ROWS)
        self.depth = plan.segments.size * plan.steps.size  # the terms in one part
        self.outer_count = math.prod(extents_of(plan.groups[0]))
        self.parts = self.outer_count * plan.segments.blocks * plan.steps.blocks

        batch, self.row, self.column = kernel.nests[0].axes
        counts = batch.extent, plan.rows.blocks, plan.columns.blocks
        self.tasks = math.prod(counts)
        own_batch, row_block, column_block = self._digits(self.task, *counts)
        self.rows = self._span("own_row", plan.rows, row_block)
        self.columns = self._span("own_column", plan.columns, column_block)
        self.point = {batch: self.axis("own_batch", batch.extent, own_batch).index}

    def enter_part(self, number: Value) -> None:
        plan = self.plan
        counts = self.outer_count, plan.segments.blocks, plan.steps.blocks
        outer, segment_block, step_block = self._digits(number, *counts)
        self.segments = self._span("segment", plan.segments, segment_block)
        self.steps = self._span("step", plan.steps, step_block)
        outer_index = self.axis("outer", self.outer_count, outer).index
        flat = outer_index, self.segments.index, self.steps.index
        for group, index in zip(plan.groups, flat, strict=True):
            self.point.update(zip(group, unravel(index, extents_of(group)), strict=True))

    @property
    def term(self) -> Index:
        """The number of a term within its part."""
        return self.segments.axis.index * self.plan.steps.size + self.steps.axis.index

    @property
    def first_term(self) -> dict[Axis, Index]:
        return {self.segments.axis: ZERO, self.steps.axis: ZERO}

    def _digits(self, number: Value, *extents: int) -> list[Value]:
        digits = []
        for extent in reversed(extents[1:]):
            digits.append(self.integer("urem", number, extent))
            number = self.integer("udiv", number, extent)
        return [number, *reversed(digits)]

    def _span(self, name: str, blocked: Blocked, number: Value) -> Span:
        length = blocked.length(self, number)
        start = self.axis(f"{name}_block", blocked.blocks, number).index * blocked.size
        return Span(start, self.within(name, blocked.size, blocked.last, length), as_value(length))

    def units(self, length: Value, unit: int) -> Value:
        """How many of `unit` it takes to cover `length`."""
        return self.integer("udiv", self.integer("add", length, unit - 1), unit)

    def left_after(self, length: Value, count: Value, unit: int) -> Value:
        return self.integer("sub", length, self.integer("mul", count, unit))

    def in_odd_lines(self, elements: int) -> int:
        """Round up to an odd number of cache lines, which keeps neighbours in different sets."""
        line = CACHE_LINE // self.dtype.itemsize
        return (-(-elements // line) | 1) * line

    def address(self, buffer: Buffer, offset: Index) -> Value:
        return Evaluator(self, self.pointer, self.bound).address(buffer, offset)

    def store(self, axes: list[Axis], vector: Vector | None, *statements: Statement) -> None:
        self.nest(Nest(tuple(axes), frozenset(), statements), vector)
