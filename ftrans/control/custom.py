"""Functions with their own derivative rule.

There is one mechanism: a JVP rule. A `custom_vjp` is a JVP rule whose tangent comes from
`custom_linear`, a primitive that can only be transposed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ftrans.array import Array, ArrayType
from ftrans.control.call import Call
from ftrans.interpreters.batch import Axis, batch_flat, batch_program
from ftrans.interpreters.dead_code import prune
from ftrans.interpreters.masking import masked_program, run_masked
from ftrans.interpreters.split import Splitter
from ftrans.ir import Equation, Program, Var
from ftrans.primitives.base import is_linear
from ftrans.primitives.shapes import dense_tangents, reduce_sum
from ftrans.pytrees import chosen, cut, spread
from ftrans.trace import FlatFunction, Params, Primitive, Stager, Tracer, context, run, stage

# `rule(primals, tangents) -> (results, tangents)`, where `None` is a zero tangent.
Rule = Callable[[Sequence[Array], Sequence[Any]], tuple[Sequence[Array], Sequence[Any]]]


@dataclass(frozen=True)
class CustomCall:
    """A flat function and its rule, before either is traced."""

    name: str
    function: FlatFunction
    rule: Rule
    closed_over: Sequence[Tracer]  # what the rules are seen to capture
    origin: str  # the function and the line of its rule, for whoever finds that rule wrong
    reverse_only: bool = False

    def stage(self, operands: Sequence[Array]) -> list[Array]:
        """Trace the function now. The rule waits until it is needed: it may call the function."""
        with Stager(self.name) as stager:
            for tracer in self.closed_over:
                stager.atom(tracer)
            body, captured = stager.finish(
                self.function(*(stager.new_input(x.type) for x in operands))
            )
        tracers = [x if isinstance(x, Tracer) else None for x in captured]
        rule = partial(_rule_with_captures, self, tracers)
        params = {"rule": rule, "origin": self.origin, "reverse_only": self.reverse_only}
        return custom_call.bind(*captured, *operands, body=body, **params)


def _rule_with_captures(
    call: CustomCall, captured: Sequence[Tracer | None], primals: Sequence[Array], tangents: Any
) -> Any:
    """Apply the user's rule, with today's operands in the place of the tracers that it captured."""
    count = len(captured)
    if any(tangent is not None for tangent in tangents[:count]):
        raise TypeError(
            f"{call.name} is being differentiated with respect to a value that it closes over, "
            "or that is in `nondiff_argnums`. Its rule covers only its other arguments: make the "
            "value one of those, or apply `lax.stop_gradient` to it."
        )
    if all(tracer is None for tracer in captured):
        return call.rule(primals[count:], tangents[count:])

    def traced(*inputs: Any) -> list[Array]:
        stand_ins, own = cut(inputs[: len(primals)], count)
        for tracer, stand_in in zip(captured, stand_ins, strict=True):
            if tracer is not None:
                stand_in.interpreter.stand_ins[id(tracer)] = stand_in.variable
        return call.rule(own, inputs[len(primals) + count :])  # type: ignore[return-value]

    return _through_program(traced, run, primals, tangents)


def _through_program(
    rule: Callable[..., Any], runner: Callable[..., list[Array]], primals: Any, tangents: Any
) -> Any:
    """Trace `rule(*primals, *tangents)` to a program, and have `runner` run it."""
    nonzero = [tangent is not None for tangent in tangents]
    nonzero_out: list[bool] = []

    def flat(*inputs: Array) -> list[Array]:
        results, found = rule(*inputs[: len(primals)], *spread(nonzero, inputs[len(primals) :]))
        nonzero_out.extend(tangent is not None for tangent in found)
        return [*results, *chosen(nonzero_out, found)]

    operands = [*primals, *chosen(nonzero, tangents)]
    program, captured = stage(flat, [x.type for x in operands])
    results, found = cut(runner(program, *captured, *operands), len(nonzero_out))
    return results, spread(nonzero_out, found)


class CustomCallPrimitive(Call):
    """A call of `body` that is differentiated by `rule`. The compiler sees only the body."""

    derivative_params = ("rule", "origin", "reverse_only")

    def execute(self, *operands: Array, body: Program, **_: Any) -> list[Array]:
        return run(body, *operands)

    def jvp(
        self, primals: Sequence[Array], tangents: Sequence[Any], *, rule: Rule, **_: Any
    ) -> Any:
        return rule(primals, tangents)

    def split(self, splitter: Splitter, operands: Sequence[Array], params: Params) -> Any:
        if params["reverse_only"]:
            raise TypeError(
                "A custom_vjp function was applied to a tangent, in a custom_jvp rule or under "
                "linear_transpose, where its rule would be lost. Apply its plain function there."
            )
        # Applied to a tangent, the function claims to be linear, and its body says how.
        outer, context.interpreter = context.interpreter, splitter
        try:
            return run(params["body"], *operands)
        finally:
            context.interpreter = outer

    def batch_named(
        self,
        axis: Axis,
        operands: Sequence[Array],
        mapped: Any,
        *,
        body: Program,
        rule: Rule,
        **rest: Any,
    ) -> Any:
        def batched_rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
            nonzero = [tangent is not None for tangent in tangents]
            nonzero_out: list[bool] = []

            def flat(*inputs: Array) -> list[Array]:
                results, found = rule(
                    inputs[: len(primals)], spread(nonzero, inputs[len(primals) :])
                )
                nonzero_out.extend(tangent is not None for tangent in found)
                return [*results, *chosen(nonzero_out, found)]

            inputs, flags = (
                [*primals, *chosen(nonzero, tangents)],
                [*mapped, *chosen(nonzero, mapped)],
            )
            results, found = cut(batch_flat(flat, axis, inputs, flags, True)[0], len(nonzero_out))
            return results, spread(nonzero_out, found)

        batched, out = batch_program(body, axis, mapped, True)
        return self.bind(*operands, body=batched, rule=batched_rule, **rest), out

    def prune(self, equation: Equation, used: list[bool], keep_effects: bool) -> Equation:
        # The rule takes and gives everything, so only the inside can change.
        body = prune(equation.params["body"], [True] * len(used), keep_effects)[0]
        if keep_effects:
            return equation._replace(params={**equation.params, "body": body})
        rule = partial(_rule_run_by, equation.params["rule"], _run_without_effects)
        return equation._replace(params={**equation.params, "body": body, "rule": rule})

    def masked(self, enabled: Array, operands: Sequence[Array], params: Params) -> Any:
        def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
            def runner(program: Program, *inputs: Array) -> list[Array]:
                return run_masked(program, primals[0], *inputs)

            return _rule_run_by(params["rule"], runner, primals[1:], tangents[1:])

        return self.bind(
            enabled, *operands, **{**params, "body": masked_program(params["body"]), "rule": rule}
        )


def _run_without_effects(program: Program, *operands: Array) -> list[Array]:
    return run(prune(program, [True] * len(program.outputs), False)[0], *operands)


def _rule_run_by(rule: Rule, runner: Any, primals: Sequence[Array], tangents: Any) -> Any:
    return _through_program(lambda *x: rule(*cut(x, len(primals))), runner, primals, tangents)


class CustomLinear(Primitive):
    """The linear map from tangents to tangents of which `backward` is the transpose.

    The operands are `residuals` many saved values, then the tangents.
    `backward(residuals, cotangents)` gives a cotangent, or `None`, for each tangent.
    """

    multiple_results = True
    is_library_call = True  # so that compiled code refuses it as eager code does

    def result_type(self, *operands: ArrayType, types: Sequence[ArrayType], **_: Any) -> Any:
        return list(types)

    def refuse(self, *_: Any, name: str, **__: Any) -> Any:
        raise TypeError(
            f"{name} has only a reverse-mode rule, so it cannot be differentiated in forward mode "
            "(jvp, jacfwd, hessian). Use jacrev, or define it with custom_jvp."
        )

    evaluate = jvp = refuse  # type: ignore[assignment]

    def transpose(
        self, cotangents: Any, *operands: Any, residuals: int, backward: Any, types: Any, name: str
    ) -> Any:
        if any(map(is_linear, operands[:residuals])):
            return super().transpose(cotangents)
        dense = dense_tangents([Var(type) for type in types], cotangents)
        return [*[None] * residuals, *backward(operands[:residuals], dense)]

    def batch_named(self, axis: Axis, operands: Sequence[Array], mapped: Any, **params: Any) -> Any:
        count, inner = params["residuals"], params["backward"]
        variables = [
            Var(x.type.with_shape(x.shape[flag:])) for x, flag in zip(operands, mapped, strict=True)
        ]

        def backward(residuals: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            def flat(*inputs: Array) -> list[Array]:
                return dense_tangents(variables[count:], inner(*cut(inputs, count)))

            flags = [*mapped[:count], *[True] * len(cotangents)]
            found = batch_flat(flat, axis, [*residuals, *cotangents], flags, True)[0]
            return [
                x if m else reduce_sum(x, (0,)) for x, m in zip(found, mapped[count:], strict=True)
            ]

        types = tuple(type.with_shape((axis.size, *type.shape)) for type in params["types"])
        results = self.bind(*operands, **{**params, "backward": backward, "types": types})
        return results, [True] * len(results)

    def masked(self, enabled: Array, operands: Sequence[Array], params: Params) -> Any:
        count, inner = params["residuals"], params["backward"]
        variables = [Var(x.type) for x in operands[count:]]

        def backward(residuals: Sequence[Array], cotangents: Sequence[Array]) -> list[Array]:
            inputs = [*residuals[1:], *cotangents]
            program, captured = stage(
                lambda *x: dense_tangents(variables, inner(*cut(x, count))),
                [x.type for x in inputs],
            )
            return run_masked(program, residuals[0], *captured, *inputs)

        return self.bind(
            enabled, *operands, **{**params, "residuals": count + 1, "backward": backward}
        )


custom_call = CustomCallPrimitive("custom_call")
custom_linear = CustomLinear("custom_linear")
