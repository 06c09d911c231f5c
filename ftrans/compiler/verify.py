"""Proving, on every compile, that each read follows its write and finds the value still there."""

import bisect
from collections.abc import Sequence

from ftrans.compiler.expressions import Buffer, Load
from ftrans.compiler.groups import is_row_local
from ftrans.compiler.memory import can_overwrite
from ftrans.compiler.schedule import (
    ARENA,
    Block,
    Control,
    Kernel,
    Loop,
    RowKernel,
    Schedule,
    Statement,
    Step,
)
from ftrans.ir import InvalidProgramError


class _Memory:
    """Which buffer each range of memory holds at one moment."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.starts: list[tuple[int, int]] = []
        self.holders: list[Buffer] = []

    def copy(self) -> "_Memory":
        other = _Memory(self.schedule)
        other.starts, other.holders = list(self.starts), list(self.holders)
        return other

    def _overlapping(self, buffer: Buffer) -> slice:
        slot, start = place = self.schedule.places[buffer]
        first = bisect.bisect_left(self.starts, place)
        if first and self.starts[first - 1][0] == slot:
            first -= self.starts[first - 1][1] + self.holders[first - 1].nbytes > start
        return slice(first, bisect.bisect_left(self.starts, (slot, start + max(buffer.nbytes, 1))))

    def require(self, buffer: Buffer, reader: object) -> None:
        if buffer not in self.schedule.places or self.holders[self._overlapping(buffer)] != [
            buffer
        ]:
            raise InvalidProgramError(
                f"{_name(reader)} reads {buffer}, which is not yet written or has been overwritten."
            )

    def write(self, buffer: Buffer) -> list[Buffer]:
        """Returns the buffers that this destroys."""
        slot, start = place = self.schedule.places[buffer]
        if slot == ARENA and start + buffer.nbytes > self.schedule.arena_bytes:
            raise InvalidProgramError(f"{buffer} lies outside the arena.")
        span = self._overlapping(buffer)
        lost = [other for other in self.holders[span] if other is not buffer]
        self.starts[span], self.holders[span] = [place], [buffer]
        return lost


def _name(step: object) -> str:
    sources = getattr(step, "sources", ())
    return (
        step
        if isinstance(step, str)
        else type(step).__name__ + (f" of {sources[-1]}" if sources else "")
    )


def _same_place(schedule: Schedule, buffers: Sequence[Buffer | None]) -> None:
    if len({schedule.places[buffer] for buffer in buffers if buffer is not None}) > 1:
        raise InvalidProgramError(f"{buffers} should be in one place.")


def _run_step(step: Step, memory: _Memory, unwritten: dict[Buffer, int]) -> None:
    schedule, reads = memory.schedule, set(step.reads)
    for buffer in reads:
        memory.require(buffer, step)
        if unwritten.get(buffer) and buffer not in step.writes:
            raise InvalidProgramError(
                f"{_name(step)} reads {buffer} before all its pieces are written."
            )
    if isinstance(step, Control):
        _run_control(step, memory)
        return
    updates = step.updates if isinstance(step, Kernel) else {}
    loaded = {load.buffer for load in step.loads} if isinstance(step, Kernel) else reads
    for buffer in step.writes:
        _same_place(schedule, [buffer, updates.get(buffer)])
        slot = schedule.places[buffer].slot
        if 0 <= slot < len(schedule.inputs) and not schedule.donated[slot]:
            raise InvalidProgramError(
                f"{_name(step)} writes to input {slot}, which is not donated."
            )
        for lost in memory.write(buffer):
            aligned = schedule.places[lost] == schedule.places[buffer]
            if lost in step.writes or (
                lost in loaded and not (aligned and can_overwrite(step, lost, buffer))
            ):
                raise InvalidProgramError(f"{_name(step)} overwrites {lost} while it needs it.")
        unwritten[buffer] -= 1
    if isinstance(step, Kernel):
        _check_kernel(step, unwritten)


def _check_kernel(kernel: Kernel, unwritten: dict[Buffer, int]) -> None:
    later = {each.buffer for nest in kernel.nests for each in nest.statements}
    last = {each.buffer: nest for nest in kernel.nests for each in nest.statements}
    for nest in kernel.nests:
        for load in nest.loads:
            # Straight-line code may read a piece that another kernel has written.
            stores = [each.offset for each in nest.statements if each.buffer is load.buffer]
            elsewhere = (
                nest.size == 1 and stores and not any(x.terms for x in (load.offset, *stores))
            )
            if (
                load.buffer in later and not (elsewhere and load.offset not in stores)
            ) or unwritten.get(load.buffer):
                raise InvalidProgramError(
                    f"{_name(kernel)} loads {load.buffer} before it is whole."
                )
        later -= {each.buffer for each in nest.statements if last[each.buffer] is nest}
    loaded = {load.buffer for load in kernel.loads}
    accesses: list[Load | Statement] = [
        *kernel.loads,
        *(x for nest in kernel.nests for x in nest.statements),
    ]
    for access in accesses:
        shared = isinstance(kernel, RowKernel) and access.buffer in last and access.buffer in loaded
        if shared and not is_row_local(access.buffer, access.offset, kernel.row):  # type: ignore[attr-defined]
            raise InvalidProgramError(f"{_name(kernel)} passes {access.buffer} between rows.")
        limit = access.buffer.size * (2 if access.buffer.dtype.kind == "c" else 1)
        if access.offset.high < 0 or access.offset.low >= limit:
            raise InvalidProgramError(f"{_name(kernel)} reaches outside {access.buffer}.")


def _run_control(step: Control, memory: _Memory) -> None:
    for carry in step.carries:
        memory.write(carry.inside)
    before = memory.copy()
    for block in step.blocks:
        inner = before.copy()
        _run_block(block, inner)
        for carry, output in zip(step.carries, block.outputs, strict=True):
            _same_place(memory.schedule, [*carry, output])
        for buffer in set(inner.holders).difference(before.holders):
            memory.write(buffer)
    if isinstance(step, Loop):
        # The next trip needs what the first one did.
        for buffer in set(step.reads).difference(carry.initial for carry in step.carries):
            memory.require(buffer, "A later trip of a loop")
    for carry in step.carries:
        memory.write(carry.result)


def _run_block(block: Block, memory: _Memory) -> None:
    unwritten: dict[Buffer, int] = {}
    for step in block.steps:
        for buffer in () if isinstance(step, Control) else step.writes:
            unwritten[buffer] = unwritten.get(buffer, 0) + 1
    for step in block.steps:
        _run_step(step, memory, unwritten)
    for buffer in block.outputs:
        memory.require(buffer, "The end of a block")


def verify(schedule: Schedule) -> None:
    """Raise `InvalidProgramError` unless the schedule is sound."""
    memory = _Memory(schedule)
    for buffer in schedule.inputs:
        memory.write(buffer)
    _run_block(schedule.body, memory)
