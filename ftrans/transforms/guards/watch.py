"""The guards of one trace: taken before it, and settled after it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ftrans.trace import Tracer
from ftrans.transforms.guards import checks
from ftrans.transforms.guards.checks import MISSING, Guard
from ftrans.transforms.guards.walk import Walk, own_attributes

Roots = Sequence[tuple[str, Any]]


@dataclass(eq=False)
class Guards:
    """What has to be unchanged for a trace to stay valid."""

    roots: Roots
    each: list[Guard]
    sampled: list[str]  # the labels of what is compared only in part
    sees_dict_order: bool
    assigned: set[str]  # the names that the code assigns
    written: set[Hashable] = field(default_factory=set)

    def for_arguments(self, stand_ins: Sequence[tuple[Any, Any]]) -> list[Guard]:
        """`stand_ins` pairs static arguments of the trace with the equal ones of another call."""
        if not stand_ins:
            return self.each
        holders = {id(old): new for old, new in stand_ins}
        holders |= {
            id(vars(old)): own_attributes(new) for old, new in stand_ins if own_attributes(old)
        }
        return [replace(g, holder=holders.get(id(g.holder), g.holder)) for g in self.each]

    def without_own_writes(self) -> "Guards | None":
        """Call this when the function has just run: what has changed, it wrote itself.

        Returns `None` if a variable changed that the function never assigns. Another thread did
        that, and there is no telling which value the trace saw.
        """
        changed = [guard for guard in self.each if not guard.holds()]
        if not changed:
            return self
        if any(_is_variable(guard) and guard.key not in self.assigned for guard in changed):
            return None
        written = {guard.place for guard in changed if not _was_initialised(guard)}
        return watch(self.roots, self.written | written)


def watch(roots: Roots, written: set[Hashable] | None = None) -> Guards:
    """Guard what calling the functions among `roots`, each with its label, may read."""
    written = written or set()
    walk = Walk(roots, written)
    guards = list(walk.guards.values())
    return Guards(roots, guards, walk.sampled, walk.reads.iterates, walk.reads.stores, written)


def _is_variable(guard: Guard) -> bool:
    is_global = guard.read is checks.read_entry and "__builtins__" in guard.holder
    return is_global or guard.read is checks.read_cell


def _was_initialised(guard: Guard) -> bool:
    """Whether the place was filled on first use. From then on it is only read, unlike a counter."""
    was_empty = guard.expected is None or guard.expected is MISSING
    return was_empty and not isinstance(guard.read(guard.holder, guard.key), (int, Tracer))
