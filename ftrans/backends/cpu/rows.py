"""Row kernels. Each task takes a chunk of rows, and runs every nest on a block of them at a time.

Chunks and blocks follow from shapes alone, so results do not depend on the number of threads.
"""

from dataclasses import replace
from typing import Any

from ftrans.backends.cpu.kernels import KernelWriter, Launch, Surroundings, estimated_cycles, is_hot
from ftrans.backends.cpu.llvm import Module
from ftrans.backends.cpu.nests import Blocked
from ftrans.backends.steps import empty_total, locals_of
from ftrans.compiler.expressions import Axis, Buffer, Index, Load, as_index, constant, transform
from ftrans.compiler.schedule import Nest, RowKernel, Statement, Write, roots_of, with_roots
from ftrans.promotion import uint8

_BLOCK_BYTES = 16 * 1024  # half of a small L1 cache
_MOST_TASKS, _MOST_PARTIAL_RESULTS = 256, 32
_TRIPS_PER_CALL = 256


def _column_totals(kernel: RowKernel) -> list[Statement]:
    nests = [nest for nest in kernel.nests if kernel.row in nest.reduced]
    return [each for nest in nests for each in nest.statements if each.write is Write.REDUCE]


def _plan(kernel: RowKernel, cycles: int, task_cycles: int) -> tuple[Blocked, int]:
    """The blocks of rows, and how many of them each task takes."""
    rows, totals = kernel.row.extent, _column_totals(kernel)
    # The first split is made early, and further ones only for longer tasks.
    wanted = max(min(cycles // task_cycles, 2), cycles // (3 * task_cycles), 1)
    tasks = min(1 << wanted.bit_length() - 1, _MOST_TASKS, rows)
    if totals:
        terms = min(nest.size for nest in kernel.nests if kernel.row in nest.reduced) // max(
            x.buffer.size for x in totals
        )
        tasks = max(
            min(tasks, _MOST_PARTIAL_RESULTS, terms // 16),
            1,
        )
    chunk = -(-rows // tasks)
    size = chunk
    if len(kernel.nests) > 1 or totals:
        width = max(nest.size for nest in kernel.nests) // rows
        row_bytes = 4 * width + sum(buffer.nbytes for buffer in kernel.locals) // rows
        fewest = 1 if not any(x.buffer.size > 1 for x in totals) else 4 if kernel.locals else 8
        size = max(1 << max(_BLOCK_BYTES // row_bytes, 1).bit_length() - 1, fewest)
    if size >= chunk:
        # Whole vectors of rows, so that only the very last block has a tail.
        unit = 32 if chunk >= 256 else 8 if chunk >= 32 else 1
        size = min(-(-chunk // unit) * unit, rows)
    blocked = Blocked(rows, size)
    return blocked, -(-blocked.blocks // tasks)


def _moved(nest: Nest, moves: dict[Buffer, tuple[Buffer, Index]]) -> Nest:
    """Put each buffer of `moves` in another one, at a shifted offset."""

    def move(node: Any) -> Any:
        if type(node) is Load and node.buffer in moves:
            return Load(moves[node.buffer][0], node.offset + moves[node.buffer][1])
        return node

    statements = nest.statements
    if any(load.buffer in moves for load in nest.loads):
        statements = with_roots(statements, transform(roots_of(statements), move))
    return replace(
        nest,
        statements=tuple(
            x._replace(buffer=moves[x.buffer][0], offset=x.offset + moves[x.buffer][1])
            if x.buffer in moves
            else x
            for x in statements
        ),
    )


def emit_rows(module: Module, kernel: RowKernel, around: Surroundings) -> list[Launch]:
    cycles = estimated_cycles(kernel, module.target)
    blocked, per_task = _plan(kernel, cycles, around.task_cycles)
    tasks, totals = -(-blocked.blocks // per_task), _column_totals(kernel)
    writer = KernelWriter(module, is_hot(cycles, around))
    task, moves = writer.axis("task", tasks, writer.task), {}
    # Each task has its own column totals, on cache lines of its own. A second launch joins them.
    for each in totals if tasks > 1 else ():
        stride = -(-each.buffer.size // 16) * 16
        moves[each.buffer] = Buffer(each.buffer.dtype, tasks * stride), task.index * stride
    for each in totals if per_task > 1 else ():
        element = Axis("element", each.buffer.size)
        empty = constant(empty_total(each), each.value.dtype)
        writer.nest(
            _moved(
                Nest((element,), frozenset(), (Statement(each.buffer, element.index, empty),)),
                moves,
            )
        )
    first = writer.integer("mul", writer.task, per_task)
    with writer.loop(
        Blocked(blocked.blocks, per_task).length(writer, writer.task), (), True
    ) as repeat:
        number = writer.integer("add", first, repeat.counter)
        start = writer.axis("block", blocked.blocks, number).index * blocked.size
        row = writer.within("within", blocked.size, blocked.last, blocked.length(writer, number))
        for buffer in locals_of(kernel):
            width, parts = buffer.size // kernel.row.extent, 2 if buffer.dtype.kind == "c" else 1
            moves[buffer] = (
                writer.in_scratch(Buffer(buffer.dtype, width * blocked.size)),
                start * (-width * parts),
            )
        for nest in kernel.nests:
            reduced = frozenset(row if axis is kernel.row else axis for axis in nest.reduced)
            nest = nest.over((row, *nest.axes[1:]), reduced, {kernel.row: start + row.index})
            writer.nest(_moved(nest, moves), add_to=per_task > 1 and row in reduced)
    launch = writer.finish(tasks, cycles)
    return [
        launch,
        *(_join_totals(module, x, moves[x.buffer][0], tasks) for x in totals if tasks > 1),
    ]


def emit_scalar_loop(module: Module, kernel: RowKernel, running: Buffer) -> Launch:
    """The body of a loop on a few numbers, which goes round by itself for a while. Returning to
    the driver now and then lets that look for Ctrl-C."""
    writer = KernelWriter(module, True)
    with writer.loop(_TRIPS_PER_CALL):
        writer.nest(kernel.nests[0])
        again = writer.value(f"load i8, {writer.pointer(running)}", uint8)
        with writer.once_if(writer.equal(again, 0)):
            writer.line(f"ret void\n{writer.fresh('dead')}:")
    return writer.finish(1, _TRIPS_PER_CALL * estimated_cycles(kernel, module.target))


def _join_totals(module: Module, total: Statement, partial: Buffer, tasks: int) -> Launch:
    writer = KernelWriter(module, False)
    element, task = Axis("element", total.buffer.size), Axis("part", tasks)
    value = Load(partial, task.index * (partial.size // tasks) + element.index)
    statement = total._replace(offset=as_index(element.index), value=value)
    writer.nest(Nest((element, task), frozenset([task]), (statement,)))
    return writer.finish(1, partial.size // 4)
