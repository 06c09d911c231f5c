"""Scatters of whole rows, such as an embedding's gradient, on several threads.

Every task walks all the indices in order, and applies the updates that land in its own part of
the target. So the result is that of one thread, however many tasks there are.
"""

from collections.abc import Sequence

from ftrans.backends.cpu.kernels import KernelWriter, Launch, Surroundings, estimated_cycles
from ftrans.backends.cpu.llvm import Module, Value
from ftrans.backends.cpu.nests import Body, NestWriter, Point, choose_vector
from ftrans.compiler.expressions import Axis, as_index, substitute
from ftrans.compiler.schedule import Kernel, Write

_NARROWEST_ROW, _MOST_TASKS = 16, 8


def is_worth_sharing(kernel: Kernel, module: Module, around: Surroundings) -> bool:
    nest = kernel.nests[0]
    statement, inner = nest.statements[0], nest.axes[-1]
    if len(kernel.nests) > 1 or statement.write is not Write.SCATTER or nest.axes[0].extent > 1:
        return False
    # Rows that start at multiples of their length are the same row or do not overlap.
    aligned = statement.offset.stride(inner) == 1 and statement.offset % inner.extent is inner.index
    large = estimated_cycles(kernel, module.target) >= 8 * around.task_cycles
    return aligned and large and inner.extent >= _NARROWEST_ROW and module.target.threads > 1


class _OwnRows(NestWriter):
    task: Value
    share: int  # the elements of the target that each task owns

    def loops(
        self, axes: Sequence[Axis], point: Point, carried: list[Value], body: Body
    ) -> list[Value]:
        if len(axes) != 1:
            return super().loops(axes, point, carried, body)
        (start,) = substitute([self.nest.statements[0].offset], point | {axes[0]: as_index(0)})
        owner = self.function.integer("udiv", self.index(start), self.share)
        is_own = self.function.equal(self.function.integer("sub", owner, self.task), 0)
        with self.function.once_if(is_own):
            return super().loops(axes, point, carried, body)


def emit_shared_scatter(module: Module, kernel: Kernel, _: Surroundings) -> list[Launch]:
    (nest,), writer = kernel.nests, KernelWriter(module, True)
    tasks = min(module.target.threads, _MOST_TASKS)
    vector = choose_vector(nest, module.target, {}, hot=True)
    rows = _OwnRows(writer, writer.pointer, {}, nest, vector, {})
    rows.task, rows.share = writer.task, -(-nest.statements[0].buffer.size // tasks)
    rows.emit()
    return [writer.finish(tasks, estimated_cycles(kernel, module.target))]
