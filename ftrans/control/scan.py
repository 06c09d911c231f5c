"""A loop with a fixed number of steps, which reads and stacks slices."""

from collections.abc import Callable, Sequence
from typing import Any

from ftrans.array import Array, ArrayType
from ftrans.control.base import check_operands
from ftrans.control.loops import Loop, split_body, with_body
from ftrans.interpreters.dead_code import remove_dead_code
from ftrans.interpreters.masking import masked_program
from ftrans.interpreters.split import SplitProgram, Splitter
from ftrans.interpreters.transpose import transpose_call
from ftrans.ir import Atom, Equation, Program, Var
from ftrans.primitives import elementwise as ew
from ftrans.primitives.base import is_linear
from ftrans.primitives.shapes import (
    View,
    concatenate,
    dense_tangents,
    reshape,
    slice_axis,
    zeros,
)
from ftrans.pytrees import chosen, cut, merge, partition, spread
from ftrans.trace import Params, run, stage_closed


def sliced_type(type: ArrayType) -> ArrayType:
    return type.with_shape(type.shape[1:])


def stacked_type(type: ArrayType, length: int) -> ArrayType:
    return type.with_shape((length, *type.shape))


class Scan(Loop):
    """Operands: `constants` that every step sees, `carries`, and arrays of `length` slices."""

    def result_type(
        self, *types: ArrayType, body: Program, constants: int, carries: int, length: int, **_: Any
    ) -> list[ArrayType]:
        fixed, carry, slices = cut(body.input_types, constants, carries)
        check_operands(self.name, types, fixed + carry + [stacked_type(t, length) for t in slices])
        check_operands(self.name, body.output_types[:carries], carry)
        return carry + [stacked_type(type, length) for type in body.output_types[carries:]]

    def interpret(
        self,
        *operands: Any,
        body: Program,
        constants: int,
        carries: int,
        length: int,
        reverse: bool,
    ) -> list[Array]:
        fixed, carry, arrays = cut(operands, constants, carries)
        return (
            scan_in_python(lambda *x: run(body, *fixed, *x), carry, arrays, length, reverse)
            if length
            else carry + [zeros(stacked_type(t, 0)) for t in body.output_types[carries:]]
        )

    def split(self, splitter: Splitter, operands: Sequence[Array], params: Params) -> Any:
        unknown, parts = split_body(splitter.unknown(operands), params)
        known, waiting = partition(unknown, operands)
        counts = with_body(params, parts.known, [not flag for flag in unknown])
        first_slice = counts["constants"] + counts["carries"]
        body, count = parts.known, parts.known_count
        recomputed, invariant, varying = _plan_residuals(parts, counts["constants"], first_slice)

        # A residual that is already a slice of an operand or of a result is not stacked again.
        arrays: dict[Atom, Array] = dict(
            zip(body.inputs[first_slice:], known[first_slice:], strict=True)
        )
        stacked = {*arrays, *(x for x in body.outputs[counts["carries"] : count] if type(x) is Var)}
        outputs = (*body.outputs[:count], *(var for var in varying if var not in stacked))
        forward = remove_dead_code(Program(body.inputs, body.equations, outputs))
        results = []
        if outputs or forward.has_effects:
            results = self.bind(*known, **{**counts, "body": forward})
        pairs = list(zip(outputs, results, strict=True))[counts["carries"] :]
        arrays.update((x, result) for x, result in pairs if type(x) is Var)
        once = Program(body.inputs[: counts["constants"]], body.equations, tuple(invariant))
        fixed = run(remove_dead_code(once, False), *known[: counts["constants"]])

        saved = len(body.outputs) - count
        equations, pending_outputs = _renamed(parts.pending, body.outputs[count:])
        pending = Program(
            (*invariant, *parts.pending.inputs[saved:], *varying),
            (*recomputed, *equations),
            pending_outputs,
        )
        later_params = with_body(params, pending, unknown)
        later_params["constants"] += len(fixed)
        later = splitter.record(
            self, [*fixed, *waiting, *(arrays[x] for x in varying)], later_params
        )
        return merge(parts.unknown, results[:count], later)

    def transpose(self, cotangents: Sequence[Any], *operands: Any, **params: Any) -> Any:
        body, counts = params["body"], (params["constants"], params["carries"])
        constants, carry, arrays = cut(operands, *counts)
        carry_vars = body.inputs[counts[0] : sum(counts)]
        fixed, summed = partition(list(map(is_linear, constants)), constants)
        read, stacked = partition(list(map(is_linear, arrays)), arrays)
        given = [cotangent is not None for cotangent in cotangents[len(carry) :]]
        linear = [*map(is_linear, constants), *[True] * len(carry), *map(is_linear, arrays)]

        def step(*inputs: Array) -> list[Array]:
            known, totals, later, slices, ys = cut(inputs, *map(len, (fixed, summed, carry, read)))
            variables = chosen(linear, body.inputs)
            found = transpose_call(
                body, merge(linear, known + slices, variables), later + spread(given, ys)
            )
            parts, rest = cut(chosen(linear, found), len(summed))
            totals = [
                t if part is None else ew.add(t, part)
                for t, part in zip(totals, parts, strict=True)
            ]
            return totals + dense_tangents(variables[len(summed) :], rest)

        start = [zeros(x.type) for x in summed] + dense_tangents(
            carry_vars, cotangents[: len(carry)]
        )
        sliced = read + chosen(given, cotangents[len(carry) :])
        results = scan_flat(step, fixed, start, sliced, params["length"], not params["reverse"])
        assert len(results) == len(start) + len(stacked)
        return spread(linear, results)

    def masked(self, enabled: Array, operands: Sequence[Array], params: Params) -> Any:
        changes = {"body": masked_program(params["body"]), "constants": params["constants"] + 1}
        return self.bind(enabled, *operands, **{**params, **changes})


scan = Scan("scan")


def scan_flat(
    step: Callable[..., Sequence[Array]],
    constants: Sequence[Array],
    carry: Sequence[Array],
    arrays: Sequence[Array],
    length: int,
    reverse: bool,
) -> list[Array]:
    """Scan one of our own functions, which captures nothing."""
    types = [x.type for x in (*constants, *carry)] + [sliced_type(x.type) for x in arrays]
    return scan.bind(
        *constants,
        *carry,
        *arrays,
        body=stage_closed(step, types),
        constants=len(constants),
        carries=len(carry),
        length=length,
        reverse=reverse,
    )


def scan_in_python(
    step: Callable[..., Sequence[Array]],
    carry: list[Array],
    arrays: Sequence[Array],
    length: int,
    reverse: bool,
    unify: Callable[..., Sequence[Array]] = lambda *rows: rows,
) -> list[Array]:
    """`unify` gives the rows of one output a common dtype, if they can lack one."""
    rows = []
    for i in reversed(range(length)) if reverse else range(length):
        slices = [reshape(slice_axis(x, 0, i, i + 1), x.shape[1:]) for x in arrays]
        carry, row = cut(step(*carry, *slices), len(carry))
        rows.append(row)
    columns = zip(*(rows[::-1] if reverse else rows), strict=True)
    return carry + [
        concatenate([reshape(y, (1, *y.shape)) for y in unify(*column)], 0) for column in columns
    ]


def _renamed(program: Program, leading: Sequence[Atom]) -> tuple[list[Equation], tuple[Atom, ...]]:
    """The equations and outputs of `program`, reading `leading` for its first inputs."""
    names = dict(zip(program.inputs, leading, strict=False))

    def rename(atoms: Sequence[Atom]) -> tuple[Atom, ...]:
        return tuple([names.get(atom, atom) if type(atom) is Var else atom for atom in atoms])

    equations = [each._replace(operands=rename(each.operands)) for each in program.equations]
    return equations, rename(program.outputs)


def _plan_residuals(
    parts: SplitProgram, constants: int, first_slice: int
) -> tuple[list[Equation], list[Var], list[Var]]:
    """Sort the residuals of a body: equations that recompute some, those that no step changes,
    and those that have to be read from a stack."""
    body = parts.known
    invariant = set(body.inputs[:constants])
    residuals = [x for x in body.outputs[parts.known_count :] if isinstance(x, Var)]
    for equation in body.equations:
        fixed = all(type(x) is not Var or x in invariant for x in equation.operands)
        if fixed and not equation.has_effects:
            invariant.update(equation.results)
    at_hand = {*invariant, *body.inputs[first_slice:], *residuals}
    recomputable = set()
    for equation in body.equations:
        primitive = equation.primitive
        cheap = isinstance(primitive, ew.Elementwise) and primitive.cost <= 1
        ready = all(type(x) is not Var or x in at_hand for x in equation.operands)
        # Stacking what a view looks at is never worse than stacking a broadcast of it.
        spreads = (
            isinstance(primitive, View)
            and equation.results[0].type.size >= equation.operands[0].type.size
        )
        if (spreads or ((cheap or isinstance(primitive, View)) and ready)) and equation.results[
            0
        ] not in invariant:
            recomputable.add(equation.results[0])
            if ready:
                at_hand.add(equation.results[0])
    needed, recomputed = dict.fromkeys(residuals), []
    for equation in reversed(body.equations):
        if (
            equation.results
            and equation.results[0] in needed
            and equation.results[0] in recomputable
        ):
            del needed[equation.results[0]]
            needed.update(dict.fromkeys(x for x in equation.operands if isinstance(x, Var)))
            recomputed.append(equation)
    varying, unchanging = partition([var in invariant for var in needed], list(needed))
    return recomputed[::-1], unchanging, varying
