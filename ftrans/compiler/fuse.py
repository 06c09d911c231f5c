"""Putting work into kernels, and kernels in order.

Work joins a kernel that writes or reads what it reads, since that saves a pass over memory. Each
unit has a level above those of its inputs, which shows in constant time that a join makes no cycle.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ftrans.compiler import frames
from ftrans.compiler.expressions import Buffer
from ftrans.compiler.groups import Group, ProductGroup, RowGroup, ScalarGroup, Work
from ftrans.compiler.schedule import Step, Write, has_effects

# In a loop, work this small is unrolled. Elsewhere that would only add to the time to compile.
_UNROLLED_RESULTS, _UNROLLED_POINTS = 6, 24
_SMALLEST_SHARED_READ = 2048


@dataclass(eq=False)
class Unit:
    """A future step: a group of work, or a step that is already whole."""

    content: Group | Step
    number: int
    epoch: int
    level: int = 0
    inputs: dict[Unit, None] = field(default_factory=dict)
    users: dict[Unit, None] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)

    def can_follow(self, inputs: Sequence[Unit]) -> bool:
        level = max((unit.level + 1 for unit in inputs if unit is not self), default=0)
        return level <= self.level or all(level < user.level for user in self.users)

    def follow(self, inputs: Sequence[Unit]) -> None:
        for unit in inputs:
            if unit is not self:
                self.inputs[unit] = unit.users[self] = None
                self.level = max(self.level, unit.level + 1)


class Fuser:
    """Collects the work and steps of one block, in the order of the program."""

    def __init__(self, in_loop: bool) -> None:
        self.in_loop = in_loop
        self.epoch = 0  # work on the two sides of a barrier is not joined
        self.units: dict[Unit, None] = {}
        self.count = 0
        self.writers: dict[Buffer, dict[Unit, None]] = defaultdict(dict)
        self.readers: dict[Buffer, dict[Unit, None]] = defaultdict(dict)
        self.updated: set[Buffer] = set()
        self.effects: list[Unit] = []
        self.last_scalars: list[Unit] = []

    def _new_unit(self, content: Group | Step) -> Unit:
        self.count += 1
        unit = Unit(content, self.count, self.epoch)
        self.units[unit] = None
        return unit

    def _writers_of(self, buffers: Sequence[Buffer]) -> list[Unit]:
        return list(dict.fromkeys(unit for buffer in buffers for unit in self.writers[buffer]))

    def _note(self, unit: Unit, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> None:
        for buffer in reads:
            self.readers[buffer][unit] = None
        for buffer in writes:
            self.writers[buffer][unit] = None

    def add_step(self, step: Step) -> None:
        unit = self._new_unit(step)
        unit.follow(self._writers_of(step.reads))
        if has_effects(step):
            unit.follow(self.effects[-1:])
            self.effects.append(unit)
        self._note(unit, step.reads, step.writes)

    def _is_tiny(self, work: Work) -> bool:
        if work.product or work.statement.write in (Write.RUNNING, Write.SCATTER):
            return False
        if not self.in_loop:
            return work.nest.size == 1
        results = work.nest.size // math.prod(axis.extent for axis in work.nest.reduced)
        return results <= _UNROLLED_RESULTS and work.nest.size <= _UNROLLED_POINTS

    def add_work(self, work: Work) -> None:
        if not work.product:
            work.nest = frames.without_divisions(work.nest)
            if work.statement.write is Write.REDUCE:
                work.nest = frames.in_memory_order(work.nest)
            work.nest = frames.with_fewest_axes(work.nest)
        tiny, inputs = self._is_tiny(work), self._writers_of(work.reads)
        # A kernel cannot read what it updates in place, nor update what it needs whole.
        apart = self._writers_of([buffer for buffer in work.reads if buffer in self.updated])
        if work.base is not None:
            earlier = list(self.readers[work.base])
            apart += self._writers_of([work.base]) + ([] if tiny else earlier)
            # A check that fails should find a donated argument still whole.
            inputs += apart + earlier + ([] if self.in_loop else self.effects[-1:])
            self.updated.add(work.statement.buffer)
        unit = self._unit_for(work, tiny, inputs, apart)
        unit.follow(inputs)
        self._note(unit, work.reads + ([work.base] if work.base else []), [work.statement.buffer])
        if tiny:
            self.last_scalars = [unit]
        for other in dict.fromkeys(inputs):
            if other is not unit:
                self._absorb(unit, other)

    def _unit_for(
        self, work: Work, tiny: bool, inputs: Sequence[Unit], apart: Sequence[Unit]
    ) -> Unit:
        """The first unit that admits the work, or else a new one that knows why none did."""
        refusals = []
        for unit in [] if work.product else self._candidates(work, inputs, tiny):
            assert isinstance(unit.content, Group)
            if unit in apart or not unit.can_follow(inputs):
                reason: str | None = "another kernel has to run in between"
            else:
                reason = unit.content.admit([work])
            if reason is None:
                return unit
            if unit in inputs:
                refusals.append(reason)
        if work.product and inputs:
            refusals.append("a product needs its operands whole")
        unit = self._new_unit(self._new_group(work, tiny))
        unit.refusals = refusals
        return unit

    def _new_group(self, work: Work, tiny: bool) -> Group:
        if not tiny:
            return ProductGroup(work) if work.product else RowGroup(work)
        group = ScalarGroup()
        group.take(work)
        return group

    def _candidates(self, work: Work, inputs: Sequence[Unit], tiny: bool) -> list[Unit]:
        """First the kernels that it reads from, the latest first, then those that read with it."""
        found = sorted(inputs, key=lambda unit: -unit.level)
        if tiny:
            found += self.last_scalars
        else:
            found += reversed(self.writers[work.statement.buffer])
            smallest = max(_SMALLEST_SHARED_READ, work.nest.size // 4)
            for buffer in work.reads:
                if buffer.size >= smallest and self.readers[buffer]:
                    found.append(next(reversed(self.readers[buffer])))
        return [
            unit
            for unit in dict.fromkeys(found)
            if isinstance(unit.content, Group)
            and unit.epoch == self.epoch
            and isinstance(unit.content, ScalarGroup) == tiny
        ]

    def _absorb(self, unit: Unit, source: Unit) -> None:
        """Merge into `unit` a kernel that it reads from, if no other user comes between."""
        first, second = source.content, unit.content
        if type(first) is not type(second) or not isinstance(first, (RowGroup, ScalarGroup)):
            return
        assert isinstance(second, Group)
        others = [user for user in source.users if user is not unit]
        if source.epoch != unit.epoch or any(user.level <= unit.level for user in others):
            return
        touched = {buffer for work in first.works for buffer in work.reads} | first.writers.keys()
        updates_touched = any(work.base in touched for work in second.works)
        if updates_touched or any(work.base for work in first.works):
            return
        if first.admit(second.works) is not None:
            return
        unit.content = first
        del self.units[source], unit.inputs[source]
        for earlier in source.inputs:
            del earlier.users[source]
        unit.follow(list(source.inputs))
        for user in others:
            del user.inputs[source]
            user.follow([unit])
        for table in (self.readers, self.writers):
            for buffer in touched:
                if source in table[buffer]:
                    del table[buffer][source]
                    table[buffer][unit] = None
        self.last_scalars = [unit if each is source else each for each in self.last_scalars]

    def steps(
        self, outputs: Sequence[Buffer], overwrites: Sequence[tuple[Buffer, Buffer]]
    ) -> tuple[Step, ...]:
        """The steps in the program's order, except that one which would overwrite a buffer waits,
        where it can, for that buffer's readers and for the checks that might fail."""
        wishes: dict[Unit, list[Unit]] = defaultdict(list)
        for old, new in overwrites:
            for writer in self.writers[new]:
                earlier = *self.readers[old], *self.effects[-1:]
                wishes[writer] += [unit for unit in earlier if unit is not writer]
        needed = set(outputs)
        for buffer, readers in self.readers.items():
            if len(readers) > 1 or (readers and readers.keys() != self.writers[buffer].keys()):
                needed.add(buffer)
        steps = [self._finish(unit, needed) for unit in _in_order(list(self.units), wishes)]
        return tuple(step for step in steps if step.writes or has_effects(step))

    def _finish(self, unit: Unit, needed: set[Buffer]) -> Step:
        if isinstance(unit.content, Step):
            return unit.content
        works = unit.content.works
        bases = {work.statement.buffer: work.base for work in works if work.base}
        return unit.content.kernel(
            needed,
            updates={buffer: base for buffer, base in bases.items() if buffer in needed},
            sources=tuple(dict.fromkeys(source for work in works for source in work.sources)),
            refusals=tuple(dict.fromkeys(unit.refusals)),
        )


def _in_order(units: Sequence[Unit], wishes: dict[Unit, list[Unit]]) -> list[Unit]:
    missing = {unit: len(unit.inputs) for unit in units}
    unmet = {unit: len(wishes.get(unit, ())) for unit in units}
    wished_by: dict[Unit, list[Unit]] = defaultdict(list)
    for unit, wished in wishes.items():
        for other in wished:
            wished_by[other].append(unit)
    ready: list[tuple[bool, int]] = []
    by_number, done = {unit.number: unit for unit in units}, dict[Unit, None]()

    def offer(unit: Unit) -> None:
        if not missing[unit]:
            heapq.heappush(ready, (unmet[unit] > 0, unit.number))

    for unit in units:
        offer(unit)
    while ready:
        unit = by_number[heapq.heappop(ready)[1]]
        if unit not in done:
            done[unit] = None
            for counts, followers in ((missing, unit.users), (unmet, wished_by[unit])):
                for other in followers:
                    counts[other] -= 1
                    if not counts[other]:
                        offer(other)
    assert len(done) == len(units), "fusion made a cycle"
    return list(done)
