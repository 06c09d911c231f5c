"""What every back end has to know of a Schedule's steps before it writes code for them."""

from collections.abc import Sequence
from typing import Any

from ftrans.compiler.expressions import Buffer
from ftrans.compiler.schedule import (
    Copy,
    Kernel,
    LibraryCall,
    Schedule,
    Statement,
    Step,
    Write,
    all_steps,
)
from ftrans.primitives.reductions import reduce_max, reduce_min, reduce_prod
from ftrans.primitives.shapes import reduce_sum

_REDUCTIONS: dict[str | None, Any] = {
    each.combiner: each for each in (reduce_sum, reduce_prod, reduce_max, reduce_min)
}


def power_of_two(count: int) -> int:
    """The smallest one that is not below `count`."""
    return 1 << (max(count, 1) - 1).bit_length()


def totals_among(statements: Sequence[Statement]) -> list[Statement]:
    """The statements that combine their values along the reduced axes."""
    return [each for each in statements if each.write in (Write.REDUCE, Write.RUNNING)]


def empty_total(statement: Statement) -> Any:
    """The value of a total before it has taken in any term."""
    dtype = statement.value.dtype
    if statement.write is Write.RUNNING and statement.combiner == "add" and dtype.kind == "f":
        return -0.0  # a running sum starts with its first element, even if that is -0
    return _REDUCTIONS[statement.combiner].identity(dtype)


def locals_of(kernel: Kernel) -> list[Buffer]:
    """In a fixed order, so that the generated text is the same in every process."""
    written = (each.buffer for nest in kernel.nests for each in nest.statements)
    return [buffer for buffer in dict.fromkeys(written) if buffer in kernel.locals]


def overwritten_inputs(schedule: Schedule, steps: Sequence[Step]) -> frozenset[int]:
    """The slots of the donated inputs to which `steps` write."""
    writers = (each for each in all_steps(steps) if isinstance(each, (Kernel, Copy, LibraryCall)))
    slots = {schedule.places[buffer].slot for step in writers for buffer in step.writes}
    return frozenset(slot for slot in slots if 0 <= slot < len(schedule.inputs))
