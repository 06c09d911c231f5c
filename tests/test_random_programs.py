"""A seeded sample of what `make fuzz` tries at length."""

from hypothesis import assume, given, reject, settings

from ftrans.testing.strategies import transformation_stacks
from tests.support import laws
from tests.support.programs import options_for_compiling, options_for_laws, programs


def quick_options(rng):
    """The very largest arrays are left to `make fuzz`."""
    options = options_for_compiling(rng)
    return options._replace(limit=min(options.limit, 60_000))


def holds(law, *args):
    try:
        law(*args)
    except laws.IllConditioned:
        reject()


@settings(max_examples=80)
@given(programs(quick_options))
def test_jit_is_eager_on_every_call(program):
    holds(laws.jit_is_eager, program)


@settings(max_examples=30)
@given(programs(quick_options))
def test_jit_of_a_gradient_is_eager(program):
    holds(laws.jit_of_grad_is_eager, program)


@given(programs(quick_options))
def test_traced_programs_pass_the_checker(program):
    holds(laws.programs_are_well_formed, program)


@settings(max_examples=10)
@given(programs(options_for_laws))
def test_every_law_holds(program):
    holds(laws.laws_hold, program)


@settings(max_examples=30)
@given(programs(options_for_laws), transformation_stacks(3, 4))
def test_a_stack_of_transformations_is_its_plain_form(program, stack):
    assume(laws.can_stack(program, stack))
    holds(laws.stack_is_plain, program, stack)
