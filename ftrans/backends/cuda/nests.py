"""A nest as the work of a team of threads: the whole grid, one block, or the group of one row.

The nest is flattened to two axes. Points of `kept` are independent. Along `term` a group of
neighbouring lanes reduces or scans, or one lane scatters in order. Nothing is atomic and every
order follows from shapes alone, so each run gives the same bits.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from ftrans.backends.cuda.arithmetic import Value, number, type_name
from ftrans.backends.cuda.writer import WARP, KernelWriter, counter_type
from ftrans.backends.steps import empty_total, power_of_two, totals_among
from ftrans.compiler.expressions import Accumulated, Apply, Axis, Index, as_index, substitute
from ftrans.compiler.frames import extents_of
from ftrans.compiler.schedule import Nest, Statement, Write, roots_of, with_roots
from ftrans.primitives.shapes import unravel

_GOLDEN_RATIO = 0x9E3779B1  # multiplying by it spreads any stride over the top bits


class Team(NamedTuple):
    """`size` threads, numbered by `lane`. They all take part, but only if `active` do they work."""

    lane: str
    size: int
    active: str = ""


class Flat(NamedTuple):
    kept: Axis
    term: Axis
    statements: tuple[Statement, ...]
    by_column: bool  # neighbours along `kept`, not along `term`, are neighbours in memory
    # Of a product: what is done with its one total, which is then not stored itself.
    epilogue: tuple[Statement, ...] = ()

    @property
    def size(self) -> int:
        return self.kept.extent * self.term.extent

    @property
    def write(self) -> Write:
        writes = (each.write for each in self.statements if each.write is not Write.STORE)
        return next(writes, Write.STORE)

    @property
    def totals(self) -> list[Statement]:
        return totals_among(self.statements)


def with_axes(statements: Sequence[Statement], values: dict[Axis, Index]) -> tuple[Statement, ...]:
    return with_roots(statements, substitute(roots_of(statements), values))


def joined_axis(name: str, axes: Sequence[Axis]) -> tuple[Axis, dict[Axis, Index]]:
    """One axis that runs through all the points of `axes`, and their values along it."""
    joined = Axis(name, math.prod(extents_of(axes)))
    positions = unravel(joined.index, extents_of(axes)) if axes else ()
    return joined, dict(zip(axes, positions, strict=True))


def _may_collide(scatter: Statement, axis: Axis) -> bool:
    """Whether points that differ only along `axis` might write to one element."""
    assert scatter.guard is not None
    return axis in scatter.guard.axes or not scatter.offset.stride(axis)


def flatten(
    nest: Nest,
    row: Axis | None = None,
    within_row: bool = False,
    epilogue: Sequence[Statement] = (),
) -> Flat:
    """`row` is known to be independent. With `within_row` it stays an axis of its own."""
    axes = [x for x in nest.axes if x.extent > 1 and not (within_row and x is row)]
    scatters = [each for each in nest.statements if each.write is Write.SCATTER]
    if scatters:
        terms = [x for x in axes if x is not row and any(_may_collide(s, x) for s in scatters)]
    elif any(each.write is not Write.STORE for each in nest.statements):
        terms = [axis for axis in axes if axis in nest.reduced]
    else:
        terms = []
    kept = [axis for axis in axes if axis not in terms]
    values = {axis: as_index(0) for axis in nest.axes if axis.extent == 1}
    kept_axis, kept_values = joined_axis("kept", kept)
    term_axis, term_values = joined_axis("term", terms)
    values |= kept_values | term_values
    loads = [load for load in nest.loads if kept and kept[-1] in load.axes]
    main = max(loads, key=lambda load: (len(load.axes), load.buffer.size), default=None)
    by_column = main is not None and main.offset.stride(kept[-1]) in (1, -1)
    statements = with_axes(nest.statements, values)
    return Flat(kept_axis, term_axis, statements, by_column, with_axes(epilogue, values))


def lanes_per_point(flat: Flat, threads: int) -> int:
    """How many of `threads` share each kept point: those left over, or a warp to read in order."""
    spare = max(threads // power_of_two(flat.kept.extent), 1)
    if flat.write is Write.SCATTER:
        return min(spare, power_of_two(flat.term.extent // 16))
    wanted = spare if flat.by_column else max(spare, WARP)
    return min(wanted, threads, power_of_two(flat.term.extent // 4))


class NestWriter:
    """Emits one nest. Every thread of a block passes each shuffle and barrier, working or not."""

    def __init__(self, writer: KernelWriter, flat: Flat, team: Team, lanes: int) -> None:
        self.writer, self.flat, self.team, self.lanes = writer, flat, team, lanes
        self.points = team.size // lanes  # kept points that are worked on at once
        self.trips = -(-flat.kept.extent // self.points)
        # Lanes of a scatter do not talk to each other, so neighbours take neighbouring points.
        if flat.write is Write.SCATTER:
            self.point, self.lane = f"{team.lane} % {self.points}", f"{team.lane} / {self.points}"
        elif lanes == 1:
            self.point, self.lane = team.lane, "0"
        else:
            self.point, self.lane = f"{team.lane} / {lanes}", f"{team.lane} % {lanes}"

    def emit(self) -> None:
        flat, writer = self.flat, self.writer
        with self.kept_loop():
            inside = self.enter_point()
            if flat.write is Write.SCATTER:
                with writer.when(*inside, f"{self.lane} < {self.lanes}"):
                    self.scatter()
            elif flat.write is Write.RUNNING:
                self.scan(inside)
            else:
                totals = self.declare_totals()
                self.accumulate(totals, inside)
                self.store_totals(totals, flat.totals, inside)

    def kept_loop(self, unroll: bool = False) -> AbstractContextManager[None]:
        if unroll:
            self.writer.line("#pragma unroll")
        return self.writer.block(f"for (int trip = 0; trip < {self.trips}; ++trip)")

    def enter_point(self) -> list[str]:
        """Bind `kept`, and return the conditions under which the thread has a point."""
        extent = self.flat.kept.extent
        kind = counter_type(extent)
        kept = self.writer.define(kind, f"({kind})trip * {self.points} + {self.point}", "k")
        self.writer.bind(self.flat.kept, kept)
        return [self.team.active, f"{kept} < {extent}" if extent % self.points else ""]

    def term_loop(self, start: str, step: int) -> AbstractContextManager[None]:
        extent = self.flat.term.extent
        if extent == 1:
            return self.writer.block()
        return self.writer.block(
            f"for ({counter_type(extent)} term = {start}; term < {extent}; term += {step})"
        )

    def combined(self, statement: Statement, x: Value | str, y: Value | str) -> str:
        dtype = statement.value.dtype
        operands = [Value(str(each), dtype) for each in (x, y)]
        return self.writer.apply(statement.combiner or "", dtype, operands)

    def combiner(self, statement: Statement) -> str:
        kind = type_name(statement.value.dtype)
        result = self.combined(statement, "a", "b")
        return f"[]({kind} a, {kind} b) -> {kind} {{ return {result}; }}"

    def declare_totals(self, for_each_trip: bool = False) -> list[str]:
        names = [self.writer.fresh("total") for _ in self.flat.totals]
        for name, each in zip(names, self.flat.totals, strict=True):
            value = str(number(empty_total(each), each.value.dtype))
            if for_each_trip:
                name, value = f"{name}[]", f"{{{', '.join([value] * self.trips)}}}"
            self.writer.line(f"{type_name(each.value.dtype)} {name} = {value};")
        return [f"{name}[trip]" for name in names] if for_each_trip else names

    def store(self, statements: Sequence[Statement]) -> None:
        values = self.writer.evaluate([x for each in statements for x in (each.offset, each.value)])
        for each, value in zip(statements, values[1::2], strict=True):
            self.writer.line(f"{self.writer.element(each.buffer, each.offset, True)} = {value};")

    def accumulate(self, totals: Sequence[str], inside: Sequence[str]) -> None:
        flat, writer = self.flat, self.writer
        with writer.when(*inside), self.term_loop(self.lane, self.lanes):
            writer.bind(flat.term, "term")
            for total, each in zip(totals, flat.totals, strict=True):
                if flat.epilogue:
                    assert isinstance(each.value, Apply)
                    factors, dtype = writer.evaluate(each.value.children), each.value.dtype
                    new = writer.apply("fma", dtype, [*factors, Value(total, dtype)])
                else:
                    new = self.combined(each, total, *writer.evaluate([each.value]))
                writer.line(f"{total} = {new};")
            self.store([each for each in flat.statements if each.write is Write.STORE])

    def store_totals(
        self, totals: Sequence[str], targets: Sequence[Statement], inside: Sequence[str]
    ) -> None:
        if not totals:
            return
        writer = self.writer
        if self.lanes > 1:
            for total, each in zip(totals, targets, strict=True):
                writer.line(f"{total} = group_total<{self.lanes}>({total}, {self.combiner(each)});")
            inside = [*inside, f"{self.lane} == 0"]
        with writer.when(*inside):
            if self.flat.epilogue:
                writer.bind(Accumulated(targets[0].value.dtype), totals[0])
                self.store(self.flat.epilogue)
                return
            for total, each in zip(totals, targets, strict=True):
                writer.line(f"{writer.element(each.buffer, each.offset, True)} = {total};")

    def scan(self, inside: Sequence[str]) -> None:
        flat, writer = self.flat, self.writer
        carries = self.declare_totals()
        with self.term_loop("0", self.lanes):
            if flat.term.extent > 1:
                term = writer.define(counter_type(flat.term.extent), f"term + {self.lane}", "t")
                writer.bind(flat.term, term)
                inside = [*inside, f"{term} < {flat.term.extent}"]
            running = self.declare_totals()
            with writer.when(*inside):
                values = writer.evaluate([each.value for each in flat.totals])
                for name, value in zip(running, values, strict=True):
                    writer.line(f"{name} = {value};")
            for name, carry, each in zip(running, carries, flat.totals, strict=True):
                operands = f"{name}, {carry}, {self.combiner(each)}"
                writer.line(f"{name} = group_running<{self.lanes}>({operands});")
            with writer.when(*inside):
                for name, each in zip(running, flat.totals, strict=True):
                    writer.line(f"{writer.element(each.buffer, each.offset, True)} = {name};")

    def scatter(self) -> None:
        """Each lane reads every index, in order, and makes the updates to the elements it owns."""
        flat, writer, first = self.flat, self.writer, self.flat.statements[0]
        assert first.guard is not None
        with self.term_loop("0", 1):
            writer.bind(flat.term, "term")
            owned = ""
            if self.lanes > 1:
                # Leaving out the position within a window gives all of it one owner.
                terms = [pair for pair in first.offset.terms if pair[0].axes != {flat.kept}]
                (start,) = writer.evaluate([Index(tuple(terms), 0)])
                shift = 32 - (self.lanes - 1).bit_length()  # the top bits choose the lane
                owned = f"(u32){start} * {_GOLDEN_RATIO}u >> {shift} == {self.lane}"
            with writer.when(owned), writer.when(str(*writer.evaluate([first.guard]))):
                values = writer.evaluate([each.value for each in flat.statements])
                for each, value in zip(flat.statements, values, strict=True):
                    element = writer.element(each.buffer, each.offset, True)
                    new = self.combined(each, element, value) if each.combiner else value
                    writer.line(f"{element} = {new};")
