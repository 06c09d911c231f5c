"""Giving each buffer a place.

First buffers that can share storage are joined: an update with its base, the names of a carry, an
output with the input that it replaces. A copy is added wherever that would destroy a live value.
Then each storage gets a range of the arena, from its first write to its last read.
"""

import bisect
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace

from ftrans.compiler.expressions import Buffer
from ftrans.compiler.groups import is_row_local
from ftrans.compiler.schedule import (
    ARENA,
    Block,
    Carry,
    Control,
    Copy,
    Kernel,
    Place,
    ProductKernel,
    RowKernel,
    Schedule,
    Step,
    Write,
)

ALIGNMENT = 64


def can_overwrite(step: Step, old: Buffer, new: Buffer) -> bool:
    """Whether the step is done with each element of `old` by the time it writes that of `new`."""
    if not isinstance(step, Kernel):
        return False
    if isinstance(step, RowKernel) and step.is_straight_line:
        return True
    if isinstance(step, ProductKernel) and old in (step.left.buffer, step.right.buffer):
        return False
    written = False
    for nest in step.nests:
        loads = [load for load in nest.loads if load.buffer is old]
        stores = [each for each in nest.statements if each.buffer is new]
        if (written and loads) or any(each.write is not Write.STORE for each in stores):
            return False
        if any(load.offset is not each.offset for load in loads for each in stores):
            return False
        if len(step.nests) > 1:
            assert isinstance(step, RowKernel)
            both = (x for x in nest.accesses if x.buffer is old or x.buffer is new)
            if not all(is_row_local(x.buffer, x.offset, step.row) for x in both):
                return False
        written |= bool(stores)
    return True


def _sole_reads(step: Step) -> list[Buffer]:
    """The buffers that the step needs for one purpose only, so that it may overwrite them."""
    # Straight-line code loads all that it needs before it stores anything.
    if isinstance(step, RowKernel) and step.is_straight_line:
        uses = Counter(step.updates.values())
    else:
        uses = Counter(step.reads)
    return [buffer for buffer, count in uses.items() if count == 1]


class _Sharing:
    """Which buffers use the same storage. Each storage is named after one of them."""

    def __init__(self) -> None:
        self.parents: dict[Buffer, Buffer] = {}

    def storage(self, buffer: Buffer) -> Buffer:
        root = buffer
        while root in self.parents:
            root = self.parents[root]
        if root is not buffer:
            self.parents[buffer] = root
        return root

    def join(self, buffer: Buffer, host: Buffer) -> None:
        if self.storage(buffer) is not self.storage(host):
            self.parents[self.storage(buffer)] = self.storage(host)

    def with_updates_in_place(self, block: Block, owned: Sequence[Buffer]) -> list[Step]:
        """`owned` are the buffers from outside that the block may overwrite."""
        writable = {*owned, *(buffer for step in block.steps for buffer in step.writes)}
        last_read = {x: number for number, step in enumerate(block.steps) for x in step.reads}
        last_read |= dict.fromkeys(block.outputs, len(block.steps))
        steps: list[Step] = []
        for number, step in enumerate(block.steps):
            if isinstance(step, Control) or (isinstance(step, Kernel) and step.updates):
                dying = {x for x in _sole_reads(step) if x in writable and last_read[x] == number}
                steps += self._in_place(step, dying)
            else:
                steps.append(step)
        return steps

    def _in_place(self, step: Kernel | Control, dying: Container[Buffer]) -> list[Step]:
        """The step, after a copy of each buffer that it would overwrite and that is not `dying`."""
        copies: list[Step] = []

        def take(old: Buffer, new: Buffer) -> Buffer:
            if old not in dying:
                copies.append(Copy(old, old := Buffer(old.dtype, old.size)))
            self.join(new, old)
            return old

        if isinstance(step, Kernel):
            updates = {new: take(old, new) for new, old in step.updates.items()}
            return [*copies, replace(step, updates=updates)]
        carries = [
            Carry(initial and take(initial, inside), inside, result)
            for initial, inside, result in step.carries
        ]
        for carry in carries:
            self.join(carry.result, carry.inside)
        blocks = [self.closed(block, [carry.inside for carry in carries]) for block in step.blocks]
        return [*copies, step.with_parts(carries, blocks)]

    def closed(self, block: Block, targets: Sequence[Buffer]) -> Block:
        """Plan the block of a loop or branch, so that it leaves each output in its target."""
        steps = self.with_updates_in_place(block, targets)
        outputs = list(block.outputs)
        astray = self.move_into_targets(steps, outputs, targets)
        # All copies happen as if at once, so one whose source is also a target goes by a detour.
        overwritten = {self.storage(targets[number]) for number in astray}
        for number in astray:
            if self.storage(source := outputs[number]) in overwritten:
                outputs[number] = Buffer(source.dtype, source.size)
                steps.append(Copy(source, outputs[number]))
        for number in astray:
            source = outputs[number]
            outputs[number] = Buffer(source.dtype, source.size)
            self.join(outputs[number], targets[number])
            steps.append(Copy(source, outputs[number]))
        return Block(tuple(steps), tuple(outputs))

    def move_into_targets(
        self, steps: Sequence[Step], outputs: Sequence[Buffer], targets: Sequence[Buffer | None]
    ) -> list[int]:
        """Have outputs written straight into their targets. Returns those that cannot be."""
        first_write: dict[Buffer, tuple[int, Buffer]] = {}
        last_use: dict[Buffer, tuple[int, Buffer]] = {}
        for number, step in enumerate(steps):
            for buffer in step.writes:
                first_write.setdefault(self.storage(buffer), (number, buffer))
            for buffer in (*step.reads, *step.writes):
                last_use[self.storage(buffer)] = number, buffer
        inherited = {self.storage(target) for target in targets if target}
        last_use |= {self.storage(buffer): (len(steps), buffer) for buffer in outputs}
        astray, moves = [], []
        for number, (output, target) in enumerate(zip(outputs, targets, strict=True)):
            own = self.storage(output)
            if target is None or own is self.storage(target):
                continue
            fresh = own in first_write and own not in inherited
            start, new = first_write.get(own, (0, own))
            end, old = last_use.get(self.storage(target), (-1, target))
            # The step that reads the target last may be the one that writes the output.
            meet = fresh and start == end and self.storage(target) not in first_write
            if (fresh and start > end) or (meet and can_overwrite(steps[end], old, new)):
                inherited.add(own)
                moves.append((output, target))
            else:
                astray.append(number)
        for output, target in moves:
            self.join(output, target)
        return astray


class _Arena:
    """Hands out ranges, the smallest gap that fits first."""

    def __init__(self) -> None:
        self.gaps: list[tuple[int, int]] = []  # (start, end), in order
        self.size = 0

    def take(self, nbytes: int) -> int:
        fits = [
            (end - start, i) for i, (start, end) in enumerate(self.gaps) if end - start >= nbytes
        ]
        if not fits:
            start = self.gaps.pop()[0] if self.gaps and self.gaps[-1][1] == self.size else self.size
            self.size = start + nbytes
            return start
        number = min(fits)[1]
        start, end = self.gaps[number]
        self.gaps[number : number + 1] = [(start + nbytes, end)] if start + nbytes < end else []
        return start

    def give_back(self, start: int, end: int) -> None:
        number = bisect.bisect(self.gaps, (start, end))
        if number < len(self.gaps) and self.gaps[number][0] == end:
            end = self.gaps.pop(number)[1]
        if number and self.gaps[number - 1][1] == start:
            number -= 1
            start = self.gaps.pop(number)[0]
        self.gaps.insert(number, (start, end))


def padded_size(buffer: Buffer) -> int:
    return max(-(-buffer.nbytes // ALIGNMENT), 1) * ALIGNMENT


def _allocate(
    steps: Sequence[Step], sharing: _Sharing, arena: _Arena, places: dict[Buffer, Place]
) -> None:
    last_use = {
        sharing.storage(x): number
        for number, step in enumerate(steps)
        for x in (*step.reads, *step.writes)
    }
    ending: dict[int, list[Buffer]] = {}
    for number, step in enumerate(steps):
        inside = [carry.inside for carry in step.carries] if isinstance(step, Control) else []
        for buffer in (*step.writes, *inside):
            storage = sharing.storage(buffer)
            if storage not in places:
                places[storage] = Place(ARENA, arena.take(padded_size(storage)))
                ending.setdefault(last_use[storage], []).append(storage)
            places[buffer] = places[storage]
        for block in step.blocks if isinstance(step, Control) else ():
            _allocate(block.steps, sharing, arena, places)
        for storage in ending.pop(number, ()):
            arena.give_back(places[storage].offset, places[storage].offset + padded_size(storage))


def plan_memory(
    inputs: tuple[Buffer, ...],
    block: Block,
    targets: Sequence[Buffer | None],
    donated: tuple[bool, ...],
) -> Schedule:
    """`targets` holds for each output the input whose place it should take, if any."""
    sharing = _Sharing()
    given_up = [
        x for x, output in zip(targets, block.outputs, strict=True) if x and x is not output
    ]
    steps, outputs = sharing.with_updates_in_place(block, given_up), list(block.outputs)
    sharing.move_into_targets(steps, outputs, targets)
    places = {buffer: Place(slot) for slot, buffer in enumerate(inputs)}
    for number, (output, target) in enumerate(zip(block.outputs, targets, strict=True)):
        storage = sharing.storage(output)
        if storage in places and storage is not target:
            # It grew out of a donated input that is meant for another output, of its own shape.
            outputs[number] = storage = Buffer(output.dtype, output.size)
            steps.append(Copy(output, storage))
        places.setdefault(storage, Place(len(inputs) + number))
    arena = _Arena()
    _allocate(steps, sharing, arena, places)
    return Schedule(inputs, Block(tuple(steps), tuple(outputs)), places, arena.size, donated)
