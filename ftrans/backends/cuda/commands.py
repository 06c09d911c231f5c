"""A program as the GPU's stream sees it: a tree of commands over places in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ftrans.compiler.schedule import LibraryCall, Place
from ftrans.promotion import DType

BLAS_ALIGNMENT = 16  # bytes; the library is told that every matrix starts at a multiple of it
_MOST_UNROLLED = 4096  # nodes of a graph


class Code(NamedTuple):
    """A kernel. Its name is a hash of its text, so kernels of the same form are compiled once."""

    name: str
    text: str
    functions: dict[str, str]  # the definitions that have to come before it


class Launch(NamedTuple):
    code: Code
    blocks: int
    threads: int
    arguments: tuple[Place, ...]
    has_checks: bool = False


class Move(NamedTuple):
    target: Place
    source: Place
    nbytes: int


class Matrices(NamedTuple):
    """A stack of row-major matrices, as they are stored. Strides count elements."""

    rows: int
    columns: int
    row_stride: int
    batch_stride: int
    transposed: bool = False  # the product uses the transpose of what is stored


class ProductShape(NamedTuple):
    """All that cuBLASLt needs to plan `result = left @ right + bias`."""

    dtype: DType
    full_precision: bool
    batch: int
    left: Matrices
    right: Matrices
    result: Matrices


class Multiply(NamedTuple):
    shape: ProductShape
    left: Place
    right: Place
    result: Place
    bias: Place | None


class While(NamedTuple):
    """Run `body` while the boolean at `flag` is true and no check has failed."""

    flag: Place
    body: tuple[Command, ...]
    trips: int | None


class Switch(NamedTuple):
    selector: Place
    bodies: tuple[tuple[Command, ...], ...]


class HostCall(NamedTuple):
    """A library call. Python runs it, so no graph can hold it."""

    step: LibraryCall
    operands: tuple[Place, ...]
    results: tuple[Place, ...]


class Mark(NamedTuple):
    """Wait for the GPU and note the time, for a profile."""

    number: int


Command = Launch | Move | Multiply | While | Switch | HostCall | Mark


def all_commands(commands: Sequence[Command]) -> Iterator[Command]:
    for command in commands:
        yield command
        if isinstance(command, While):
            yield from all_commands(command.body)
        elif isinstance(command, Switch):
            for body in command.bodies:
                yield from all_commands(body)


def _node_count(command: Command) -> int:
    if isinstance(command, While) and is_unrolled(command):
        return (command.trips or 0) * sum(map(_node_count, command.body))
    bodies = [command.body] if isinstance(command, While) else getattr(command, "bodies", ())
    return 1 + sum(_node_count(each) for body in bodies for each in body)


def is_unrolled(loop: While) -> bool:
    """Whether a graph repeats the body, which is quicker than a node that loops."""
    return (
        bool(loop.trips) and (loop.trips or 0) * sum(map(_node_count, loop.body)) <= _MOST_UNROLLED
    )


def needs_host(command: Command) -> bool:
    return any(isinstance(each, (HostCall, Mark)) for each in all_commands([command]))


def has_checks(command: Command) -> bool:
    return any(isinstance(each, Launch) and each.has_checks for each in all_commands([command]))
