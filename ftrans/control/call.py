"""Calling a program: what `jit` becomes inside another transformation, and `checkpoint`."""

from collections.abc import Sequence
from typing import Any

from ftrans.array import Array, ArrayType, HostArray
from ftrans.control.base import HoldsPrograms, check_operands, executable_for, interpreting, present
from ftrans.device import device_for
from ftrans.interpreters.batch import Axis, batch_program
from ftrans.interpreters.dead_code import prune, remove_dead_code, with_inputs
from ftrans.interpreters.jvp import jvp_program
from ftrans.interpreters.masking import masked_program
from ftrans.interpreters.split import Splitter, split_program
from ftrans.interpreters.transpose import transpose_program
from ftrans.ir import Equation, Program, Var, per_program
from ftrans.primitives.base import is_linear
from ftrans.pytrees import chosen, cut, merge, partition, spread
from ftrans.trace import Params, Primitive, run, stage_closed


class Call(HoldsPrograms):
    def result_type(self, *types: ArrayType, body: Program, **_: Any) -> list[ArrayType]:
        check_operands(self.name, types, body.input_types)
        return body.output_types

    def interpret(self, *operands: Array, body: Program, **_: Any) -> list[Array]:
        return run(body, *operands)

    def execute(self, *operands: Array, body: Program) -> list[Array]:
        if interpreting() or not body.equations:
            return run(body, *operands)
        return executable_for(body, device_for(operands))(operands)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any], *, body: Program) -> Any:
        nonzero, given = present(tangents)
        differentiated, nonzero_out = jvp_program(body, nonzero)
        results, found = cut(self.bind(*primals, *given, body=differentiated), len(nonzero_out))
        return results, spread(nonzero_out, found)

    def split(self, splitter: Splitter, operands: Sequence[Array], params: Params) -> Any:
        unknown = splitter.unknown(operands)
        known, waiting = partition(unknown, operands)
        parts = split_program(params["body"], unknown)
        results, residuals = cut(self.bind(*known, body=parts.known), parts.known_count)
        later = splitter.record(self, residuals + waiting, {"body": parts.pending})
        return merge(parts.unknown, results, later)

    def transpose(self, cotangents: Sequence[Any], *operands: Any, body: Program) -> Any:
        linear, (flags, given) = list(map(is_linear, operands)), present(cotangents)
        transposed = transpose_program(body, linear, flags)
        return spread(linear, self.bind(*partition(linear, operands)[0], *given, body=transposed))

    def batch_named(self, axis: Axis, operands: Sequence[Array], mapped: Any, *, body: Any) -> Any:
        batched, mapped_out = batch_program(body, axis, mapped)
        return self.bind(*operands, body=batched), mapped_out

    def prune(self, equation: Equation, used: list[bool], keep_effects: bool) -> Equation:
        body, needed = prune(equation.params["body"], used, keep_effects)
        return equation._replace(
            operands=tuple(chosen(needed, equation.operands)),
            params={"body": with_inputs(body, needed)},
            results=tuple(chosen(used, equation.results)),
        )

    def masked(self, enabled: Array, operands: Sequence[Array], params: Params) -> Any:
        return self.bind(enabled, *operands, body=masked_program(params["body"]))


class Checkpoint(Call):
    """A call that saves only its inputs, and computes its residuals again on the way back."""

    def execute(self, *operands: Array, body: Program) -> list[Array]:
        return run(body, *operands)

    def split(self, splitter: Splitter, operands: Sequence[Array], params: Params) -> Any:
        unknown = splitter.unknown(operands)
        parts = split_program(params["body"], unknown)
        results = self.bind(*partition(unknown, operands)[0], body=parts.without_residuals())
        again, needed = prune(params["body"], parts.unknown, False)
        replay = {"body": with_inputs(again, needed)}
        later = splitter.record(self, chosen(needed, operands), replay)
        return merge(parts.unknown, results, later)

    def transpose(self, cotangents: Sequence[Any], *operands: Any, body: Program) -> Any:
        linear, (flags, given) = list(map(is_linear, operands)), present(cotangents)
        transposed = _behind_barrier(remove_dead_code(transpose_program(body, linear, flags)))
        return spread(linear, self.bind(*partition(linear, operands)[0], *given, body=transposed))


@per_program
def _behind_barrier(program: Program) -> Program:
    return stage_closed(lambda *x: run(program, *barrier.bind(*x)), program.input_types)


class Barrier(Primitive):
    """The identity, but the compiler merges nothing that follows it with what came before."""

    multiple_results = True

    def result_type(self, *types: ArrayType) -> list[ArrayType]:
        return list(types)

    def evaluate(self, *buffers: HostArray) -> Sequence[HostArray]:
        return buffers

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self.bind(*primals), tangents

    def split(self, splitter: Splitter, operands: Sequence[Array], params: Params) -> Any:
        unknown = splitter.unknown(operands)
        known, waiting = partition(unknown, operands)
        return merge(unknown, self.bind(*known), waiting)

    def batch(self, operands: Sequence[Array], mapped: Sequence[bool]) -> Any:
        return self.bind(*operands), mapped

    def prune(self, equation: Equation, used: list[bool], keep_effects: bool) -> Equation:
        results: list[Var] = chosen(used, equation.results)
        operands = chosen(used, equation.operands)
        return equation._replace(operands=tuple(operands), results=tuple(results))


call = Call("call")
checkpoint = Checkpoint("checkpoint")
barrier = Barrier("barrier")
