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
        position = buffers.setdefault(buffer, len(buffers))
        return position, buffer.dtype, buffer.size, buffer in kernel.locals

    operands = [kernel.left, kernel.right] if isinstance(kernel, ProductKernel) else []
    for node in [*walk(operands), *(node for nest in kernel.nests for node in nest.nodes)]:
        if node not in numbers:
            numbers[node] = len(numbers)
            detail = number(node.buffer) if type(node) is Load else _detail(node)
            form.append((type(node), detail, *map(numbers.get, node.children)))
    for nest in kernel.nests:
        form += [nest.axes, nest.reduced]
        for buffer, offset, value, write, combiner, guard in nest.statements:
            roots = numbers[offset], numbers[value], numbers[guard]
            form.append((number(buffer), write, combiner, *roots))
    if isinstance(kernel, ProductKernel):
        form.append((kernel.summed, kernel.precision, *map(numbers.get, operands)))
    return tuple(form), list(buffers)


def _detail(node: Any) -> Hashable:
    """What tells a node from others of its class over the same children."""
    if type(node) is Index:
        return node.constant, *(factor for _, factor in node.terms)
    if type(node) in (Apply, Position, Accumulated):
        return node.dtype, getattr(node, "operation", None)
    if node.children:
        return node.high if type(node) is Clamped else node.divisor
    return node  # an axis or a constant, which is interned and names no buffer
