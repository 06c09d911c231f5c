"""Rules for calls, branches and loops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ftrans.array import Array, Literal, literal
from ftrans.compiler.rules.products import with_transposes_folded
from ftrans.compiler.rules.ranges import declare_range
from ftrans.compiler.simplifier import (
    Simplifier,
    current,
    is_filled_with,
    rewrites,
    simplified,
    unwritten,
)
from ftrans.control.call import Call
from ftrans.control.cond import cond
from ftrans.control.custom import custom_linear
from ftrans.control.scan import scan, sliced_type, stacked_type
from ftrans.control.while_loop import while_loop
from ftrans.interpreters.batch import Axis, batch_flat
from ftrans.interpreters.dead_code import count_uses, remove_dead_code
from ftrans.ir import Atom, Equation, Program, Var
from ftrans.primitives import elementwise as ew
from ftrans.primitives.contraction import contract
from ftrans.primitives.indexing import read_row, write_row
from ftrans.promotion import Weak, bool_, int64
from ftrans.pytrees import chosen, cut, merge, partition
from ftrans.trace import run

# A scan is often there to save memory, so a product leaves it only if what has to be stacked for
# that is modest.
_MOST_STACKED_BYTES = 2**28


@rewrites(Call)
def inline(primitive: Any, *operands: Array, body: Program, **_: Any) -> list[Array]:
    return run(with_transposes_folded(body), *operands)


rewrites(custom_linear)(custom_linear.refuse)


@rewrites(cond)
def simplify_branches(index: Array, *operands: Array, branches: Sequence[Program]) -> Any:
    if type(index) is Literal:
        return run(branches[int(index)], *operands)
    outer = current()
    if not outer.final:
        return None
    parts = [simplified(partial(run, b, *operands), (), Simplifier(outer.hints)) for b in branches]
    shared = {id(x): x for _, captured in parts for x in captured}
    programs = []
    for program, captured in parts:
        own = dict(zip(map(id, captured), program.inputs, strict=True))
        inputs = tuple(own.get(key) or Var(x.type) for key, x in shared.items())
        programs.append(Program(inputs, program.equations, program.outputs))
    return outer.record(cond, [index, *shared.values()], {"branches": tuple(programs)})


def _record_loop(step: Callable[..., list[Array]], carry: Sequence[Array], **params: Any) -> Any:
    outer = current()
    body, captured = simplified(
        step, [x.type for x in carry], Simplifier(outer.hints, in_loop=True)
    )
    params |= {"body": body, "constants": len(captured), "carries": len(carry)}
    return outer.record(while_loop, [*captured, *carry], params)


def _changing(body: Program, constants: int, carries: int) -> list[bool]:
    return [
        a is not b for a, b in zip(body.inputs[constants:], body.outputs[:carries], strict=False)
    ]


@rewrites(while_loop)
def simplify_while(*operands: Array, body: Program, constants: int, carries: int) -> Any:
    fixed, carry = cut(operands, constants)
    if is_filled_with(carry[0], False):
        return carry
    if not current().final:
        return None
    changing = [True, *_changing(body, constants, carries)[1:]]
    still, moving = partition(changing, carry)

    def step(*values: Array) -> list[Array]:
        return chosen(changing, run(body, *fixed, *merge(changing, still, values)))

    return merge(changing, still, _record_loop(step, moving))


@rewrites(scan)
def simplify_scan(
    *operands: Array, body: Program, constants: int, carries: int, length: int, reverse: bool
) -> Any:
    if length < 2:
        return scan.interpret(
            *operands,
            body=body,
            constants=constants,
            carries=carries,
            length=length,
            reverse=reverse,
        )
    if not current().final:
        return None
    fixed, carry, arrays = cut(operands, constants, carries)
    changing = _changing(body, constants, carries)
    still, carry = partition(changing, carry)

    def step(*values: Array) -> list[Array]:
        moving, slices = cut(values, len(carry))
        new, ys = cut(run(body, *fixed, *merge(changing, still, moving), *slices), carries)
        return chosen(changing, new) + ys

    # Tracing the body once more inlines its calls, and hoists what no step changes.
    types = [x.type for x in carry] + [sliced_type(x.type) for x in arrays]
    flat, captured = simplified(step, types, Simplifier(current().hints, in_loop=True, final=False))
    flat, arrays = _lift_products_of_slices(
        with_transposes_folded(flat), captured, len(carry), arrays, length
    )
    results = _scan_with_sums_lifted(flat, captured, carry, arrays, length, reverse)
    return merge(changing, still, results[: len(carry)]) + results[len(carry) :]


def _lift_products_of_slices(
    body: Program, fixed: list[Array], carries: int, arrays: list[Array], length: int
) -> tuple[Program, list[Array]]:
    """Compute `x @ w` for all steps before the loop, as one large product, and scan over that."""
    constants, _, slices = cut(body.inputs, len(fixed), carries)
    invariant, early = set(constants), {*constants, *slices}
    lifted, room = list[Var](), _MOST_STACKED_BYTES
    for equation in body.equations:
        primitive, variables = equation.primitive, [x for x in equation.operands if type(x) is Var]
        if (
            primitive.multiple_results
            or primitive.is_library_call
            or not early.issuperset(variables)
        ):
            continue
        if equation.results[0].type.nbytes * length > room:
            continue
        if primitive is not contract:
            early.update(equation.results)
        elif invariant.intersection(variables):
            lifted.append(equation.results[0])
            room -= equation.results[0].type.nbytes * length
    if not lifted:
        return body, arrays
    products = remove_dead_code(
        Program((*constants, *slices), body.equations, tuple(lifted)), False
    )
    stacked, _ = batch_flat(
        partial(run, products, *fixed), Axis(length), arrays, [True] * len(arrays), True
    )
    rest = tuple(each for each in body.equations if not set(each.results) & set(lifted))
    return remove_dead_code(Program((*body.inputs, *lifted), rest, body.outputs)), arrays + stacked


def _summed_products(
    body: Program, first: int, carries: int, length: int
) -> dict[int, list[Equation]]:
    """For each carry that only sums products, and that nothing else reads: those products."""
    definitions = {each.results[0]: each for each in body.equations if len(each.results) == 1}
    uses = count_uses(body)
    found, room = {}, _MOST_STACKED_BYTES
    for number in range(carries):
        total, products, pending, seen_total = (
            body.inputs[first + number],
            [],
            [body.outputs[number]],
            False,
        )
        while pending:
            x = pending.pop()
            if type(x) is not Var or uses[x] != 1 or x.shape != total.shape:
                break
            equation = definitions.get(x)
            if x is total:
                seen_total = True
            elif equation and equation.primitive is ew.add:
                pending += equation.operands
            elif equation and equation.primitive is contract:
                products.append(equation)
            else:
                break
        else:
            stacked = sum(x.type.nbytes for each in products for x in each.operands)
            if (
                seen_total
                and products
                and stacked <= 4 * total.type.nbytes * len(products)
                and stacked * length <= room
            ):
                found[number], room = products, room - stacked * length
    return found


def _scan_with_sums_lifted(
    body: Program,
    fixed: list[Array],
    carry: list[Array],
    arrays: list[Array],
    length: int,
    reverse: bool,
) -> list[Array]:
    """Stack the factors of `total += a @ b`, and multiply once after the loop."""
    first, count = len(fixed), len(carry)
    sums = _summed_products(body, first, count, length)
    kept = [number not in sums for number in range(count)]
    factors = [x for products in sums.values() for each in products for x in each.operands]
    inputs = (
        *body.inputs[:first],
        *chosen(kept, body.inputs[first : first + count]),
        *body.inputs[first + count :],
    )
    outputs = (*chosen(kept, body.outputs[:count]), *body.outputs[count:], *factors)
    loop = remove_dead_code(Program(inputs, body.equations, outputs))
    results = _scan_as_while(loop, fixed, chosen(kept, carry), arrays, length, reverse)
    final, ys, stacks = cut(results, sum(kept), len(body.outputs) - count)
    totals = []
    for number, products in sums.items():
        total = carry[number]
        for product in products:
            labels, (a, b), stacks = product.params["labels"], stacks[:2], stacks[2:]
            step = labels.fresh()
            parts = ((step, *labels.left), (step, *labels.right), labels.result)
            total = ew.add(total, contract(a, b, parts, product.params["precision"]))
        totals.append(total)
    return merge(kept, totals, final) + ys


def _counters(body: Program, first: int, carry: Sequence[Array]) -> dict[int, tuple[int, int]]:
    """For each integer carry that counts from a known start: that start, and its increment."""
    sums = {each.results[0]: each.operands for each in body.equations if each.primitive is ew.add}
    found = {}
    for number, (start, before, after) in enumerate(
        zip(carry, body.inputs[first:], body.outputs, strict=False)
    ):
        if (
            type(start) is Literal
            and start.type.kind in "iu"
            and type(after) is Var
            and after in sums
        ):
            x, increment = sums[after]
            if x is before and type(increment) is Literal:
                found[number] = int(start), int(increment)
    return found


def _scan_as_while(
    body: Program,
    fixed: list[Array],
    carry: list[Array],
    arrays: list[Array],
    length: int,
    reverse: bool,
) -> list[Array]:
    """A counter, and stacked results that are carried along and written in place."""
    count = len(carry)
    stacks: dict[int, Array] = dict(
        zip(map(id, body.inputs[len(fixed) + count :]), arrays, strict=True)
    )
    fresh: dict[int, Atom] = {id(y): y for y in body.outputs[count:] if id(y) not in stacks}
    distinct = Program(body.inputs, body.equations, (*body.outputs[:count], *fresh.values()))

    counters = _counters(body, len(fixed), carry)

    def step(_: Array, row: Array, *values: Array) -> list[Array]:
        moving, filling = cut(values, count)
        declare_range(row, 0, length - 1)
        for number, (first, increment) in counters.items():
            declare_range(moving[number], *sorted((first, first + increment * (length - 1))))
        new, ys = cut(run(distinct, *fixed, *moving, *(read_row(x, row) for x in arrays)), count)
        filling = [write_row(stack, row, y) for stack, y in zip(filling, ys, strict=True)]
        following = ew.add(row, -1 if reverse else 1)
        return [ew.ne(following, -1 if reverse else length), following, *new, *filling]

    start = [literal(True, bool_), literal(length - 1 if reverse else 0, int64, Weak.NO), *carry]
    empty = [unwritten.bind(type=stacked_type(y.type, length)) for y in fresh.values()]
    _, final, filled = cut(_record_loop(step, start + empty, trips=length), 2, count)
    stacks.update(zip(fresh, filled, strict=True))
    return final + [stacks[id(y)] for y in body.outputs[count:]]
