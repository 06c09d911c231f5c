"""Telling which kernels differ only in their buffers, so that twelve equal layers compile once."""

from collections.abc import Hashable
from typing import Any

from ftrans.compiler.expressions import (
    Accumulated,
    Apply,
    Buffer,
    Clamped,
    Index,
    Load,
    Position,
    walk,
)
from ftrans.compiler.schedule import Kernel, ProductKernel


def form_of(kernel: Kernel) -> tuple[Hashable, list[Buffer]]:
    """A value that is equal for kernels of the same form, and the buffers that fill this one in."""
    buffers: dict[Buffer, int] = {}
    numbers: dict[Any, int] = {None: -1}
    form: list[Any] = []

    def number(buffer: Buffer) -> Hashable:
        return (
            buffers.setdefault(buffer, len(buffers)),
            buffer.dtype,
            buffer.size,
            buffer in kernel.locals,
        )

    operands = [kernel.left, kernel.right] if isinstance(kernel, ProductKernel) else []
    for node in [*walk(operands), *(node for nest in kernel.nests for node in nest.nodes)]:
        if node in numbers:
            continue
        numbers[node] = len(numbers)
        if type(node) is Load:
            detail: Hashable = number(node.buffer)
        elif type(node) is Index:
            detail = node.constant, *(factor for _, factor in node.terms)
        elif type(node) in (Apply, Position, Accumulated):
            detail = node.dtype, getattr(node, "operation", None)
        elif node.children:
            detail = node.high if type(node) is Clamped else node.divisor
        else:
            detail = node  # an axis or a constant, which is interned and names no buffer
        form.append((type(node), detail, *map(numbers.get, node.children)))
    for nest in kernel.nests:
        form += [nest.axes, nest.reduced]
        for buffer, offset, value, write, combiner, guard in nest.statements:
            form.append(
                (number(buffer), numbers[offset], numbers[value], write, combiner, numbers[guard])
            )
    product = (
        (kernel.summed, kernel.precision, *map(numbers.get, operands))
        if isinstance(kernel, ProductKernel)
        else None
    )
    return (product, *form), list(buffers)
