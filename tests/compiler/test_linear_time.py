"""A step of a loop that touches a few elements of a long array does no work on the rest of it."""

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import grad, lax, vmap
from ftrans.compiler.schedule import Copy, Kernel
from tests.support.schedules import schedule_of, steps_in_loops

LENGTH = 600


def maybe_read(total, x, i):
    return lax.cond(total > 0, lambda: total / 2 + jnp.sin(x[i]), lambda: total + 1)


def reads_in_a_branch(x):
    return lax.fori_loop(0, 20, lambda i, total: maybe_read(total, x, 7 * i), 0.0)


def reads_in_an_inner_loop(x, bound=3):
    def step(i, total):
        return lax.fori_loop(0, bound, lambda k, total: maybe_read(total, x, 3 * i + k), total)

    return lax.fori_loop(0, 7, step, 0.0)


def reads_in_a_loop_in_a_branch(x):
    def step(i, total):
        def four(total):
            return lax.fori_loop(0, 4, lambda k, total: total / 2 + x[i + k] * x[0], total)

        return lax.cond(i % 3 > 0, four, jnp.sin, total)

    return lax.fori_loop(0, 7, step, 0.0)


def fills_while(x):
    def step(state):
        i, x = state
        return i + 1, x.at[i].set(jnp.sin(x[i - 1])).at[0].set(i)

    return lax.while_loop(lambda state: state[0] < 12 + 5 * x[-1], step, (1, x))[1]


def fills_in_a_branch(x):
    def step(i, x):
        return lax.cond(x[i - 1] > 0, lambda: x, lambda: x.at[i].add(x[i - 1] / 2))

    return lax.fori_loop(1, 20, step, x)


CASES = {
    "branch": grad(reads_in_a_branch),
    "inner scan": grad(reads_in_an_inner_loop),
    "inner while": grad(lambda x: reads_in_an_inner_loop(x, 2 + (x[0] > 0))),
    "loop in a branch": grad(reads_in_a_loop_in_a_branch),
    "mapped while": lambda x: vmap(fills_while)(x.reshape(2, -1)),
    "mapped branch": lambda x: vmap(fills_in_a_branch)(x.reshape(2, -1)),
}


@pytest.mark.parametrize("name", CASES)
def test_no_step_within_a_loop_goes_over_the_whole_array(name):
    function = CASES[name]
    x = jnp.array(np.random.default_rng(0).normal(size=LENGTH))
    schedule = schedule_of(function, x)
    sizes = [nest.size for kernel in steps_in_loops(schedule, Kernel) for nest in kernel.nests]
    sizes += [copy.target.size for copy in steps_in_loops(schedule, Copy)]
    assert max(sizes) < LENGTH // 2
    with ftrans.disable_jit():
        expected = function(x)
    np.testing.assert_allclose(ftrans.jit(function)(x), expected, atol=1e-12)


def test_a_dense_sum_in_two_levels_keeps_its_accuracy():
    def total(x):
        def block(_, total):
            return total + lax.fori_loop(0, 64, lambda _, part: part + x, jnp.zeros_like(x))

        return lax.fori_loop(0, 2, block, jnp.full_like(x, 2**24))

    # Added one at a time to 2**24, each 1 would be rounded away.
    np.testing.assert_array_equal(ftrans.jit(total)(jnp.ones(LENGTH)), np.full(LENGTH, 2**24 + 128))
