"""Collectives under `vmap(axis_name=...)`, against NumPy on the whole array."""

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import lax, vmap
from ftrans.testing import check_grads

X = np.random.default_rng(0).normal(size=(4, 4, 8))


def to_all(value):
    return np.stack([value] * 4)


# What a member computes, given the name of the axis, and what all get, given all their values.
CASES = {
    "psum": (lax.psum, lambda x: to_all(x.sum(0))),
    "pmean": (lax.pmean, lambda x: to_all(x.mean(0))),
    "pmax": (lax.pmax, lambda x: to_all(x.max(0))),
    "pmin": (lax.pmin, lambda x: to_all(x.min(0))),
    "all_gather": (lax.all_gather, to_all),
    "all_gather last": (
        lambda x, i: lax.all_gather(x, i, axis=-1),
        lambda x: to_all(np.stack(x, -1)),
    ),
    "all_gather tiled": (
        lambda x, i: lax.all_gather(x, i, axis=1, tiled=True),
        lambda x: to_all(np.concatenate(x, 1)),
    ),
    "psum_scatter": (lax.psum_scatter, lambda x: x.sum(0)),
    "psum_scatter tiled": (
        lambda x, i: lax.psum_scatter(x, i, scatter_dimension=1, tiled=True),
        lambda x: np.stack(np.split(x.sum(0), 4, 1)),
    ),
    "all_to_all": (lambda x, i: lax.all_to_all(x, i, 0, 1), lambda x: x.transpose(1, 2, 0)),
    "all_to_all tiled": (
        lambda x, i: lax.all_to_all(x, i, 1, 0, tiled=True),
        lambda x: np.stack([np.concatenate(part) for part in np.split(x, 4, 2)]),
    ),
    "pswapaxes": (lambda x, i: lax.pswapaxes(x, i, 0), lambda x: x.swapaxes(0, 1)),
    "ring": (
        lambda x, i: lax.ppermute(x, i, [(n, (n + 1) % 4) for n in range(4)]),
        lambda x: np.roll(x, 1, 0),
    ),
    "partial ppermute": (
        lambda x, i: lax.ppermute(x, i, [(3, 0), (1, 3)]),
        lambda x: np.stack([x[3], 0 * x[0], 0 * x[0], x[1]]),
    ),
    "pshuffle": (lambda x, i: lax.pshuffle(x, i, [2, 0, 1, 3]), lambda x: x[[2, 0, 1, 3]]),
    "axis_index": (
        lambda x, i: x * lax.axis_index(i) + lax.axis_size(i),
        lambda x: x * np.arange(4)[:, None, None] + 4,
    ),
}
every_case = pytest.mark.parametrize(("member", "whole"), CASES.values(), ids=CASES)


def close(got, expected):
    np.testing.assert_allclose(got, expected, 1e-11, 1e-11, strict=True)


@every_case
def test_values(member, whole):
    def f(x):
        return member(x, "i")

    close(vmap(f, axis_name="i")(X), whole(X))
    close(ftrans.jit(vmap(ftrans.jit(f), axis_name="i"))(X), whole(X))
    close(vmap(f, None, axis_name="i", axis_size=4)(X[0]), whole(to_all(X[0])))


@every_case
def test_another_map_inside_or_outside(member, whole):
    pair = np.stack([X, X[::-1] ** 2])
    expected = np.stack([whole(x) for x in pair])
    close(vmap(vmap(lambda x: member(x, "i"), axis_name="i"), axis_name="j")(pair), expected)
    close(vmap(vmap(lambda x: member(x, "i")), 1, 1, axis_name="i")(pair), expected)


@every_case
def test_a_tuple_of_names_is_one_axis(member, whole):
    grid = X.reshape(2, 2, 4, 8)
    rows_outside = vmap(vmap(lambda x: member(x, ("i", "j")), axis_name="j"), axis_name="i")
    rows_inside = vmap(vmap(lambda x: member(x, ("i", "j")), axis_name="i"), 1, 1, axis_name="j")
    for mapped in (rows_outside, rows_inside):
        close(mapped(grid), whole(X).reshape(2, 2, *whole(X).shape[1:]))


@every_case
def test_grad_inside_is_the_gradient_of_the_summed_losses(member, whole):
    def loss(x):
        return jnp.sum(jnp.sin(member(x * x, "i")) * x[0, 0])

    def twice(x):
        return jnp.sum(ftrans.grad(loss)(x) ** 2)

    def total(x):
        return vmap(loss, axis_name="i")(x).sum()

    check_grads(total, (X,), order=2)
    close(vmap(ftrans.grad(loss), axis_name="i")(X), ftrans.grad(total)(X))
    expected = ftrans.grad(lambda x: jnp.sum(ftrans.grad(total)(x) ** 2))(X)
    close(vmap(ftrans.grad(twice), axis_name="i")(X), expected)


def test_groups_do_not_hear_from_each_other():
    groups, x = [[2, 0], [1, 3]], X[:, :2]
    for collective in [lax.psum, lax.pmean, lax.pmax, lax.all_gather, lax.psum_scatter, _swap]:
        got = vmap(lambda x, f=collective: f(x, "i", axis_index_groups=groups), axis_name="i")(x)
        for group in groups:
            alone = vmap(lambda x, f=collective: f(x, "i"), axis_name="i")(x[group])
            close(np.asarray(got)[group], alone)


def _swap(x, name, **options):
    return lax.all_to_all(x, name, 0, 1, **options)


def _mix(x):
    return jnp.sin(x) + 0.5 * lax.pmean(x * x, "i")


def _mix_whole(x):
    return np.sin(x) + 0.5 * (x * x).mean(0)


CONTROL = {
    "scan": lambda x: lax.scan(lambda x, _: (_mix(x), None), x, length=2)[0],
    "while": lambda x: lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, _mix(c[1])), (0, x))[
        1
    ],
    "cond": lambda x: lax.cond(lax.pmax(x[0], "i") < 99, lambda x: _mix(_mix(x)), jnp.cos, x),
    "mapped cond": lambda x: lax.cond(x[0] < 99, lambda x: _mix(_mix(x)), jnp.cos, x),
    "checkpoint": lambda x: _mix(ftrans.checkpoint(_mix)(x)),
}


@pytest.mark.parametrize("f", CONTROL.values(), ids=CONTROL)
def test_inside_control_flow(f):
    x, mapped = X[:, 0, :2], vmap(f, axis_name="i")
    close(ftrans.jit(mapped)(x), _mix_whole(_mix_whole(x)))
    with ftrans.disable_jit():
        check_grads(mapped, (x,), order=2)
    outside = ftrans.grad(lambda x: mapped(x).sum())(x)
    close(ftrans.jit(vmap(ftrans.grad(lambda x: f(x).sum()), axis_name="i"))(x), outside)


def test_a_member_that_skips_a_branch_or_a_step_is_still_read_by_the_others():
    def f(x):
        x = lax.cond(lax.axis_index("i") == 1, _mix, jnp.cos, x)
        return lax.fori_loop(0, lax.axis_index("i"), lambda _, x: _mix(x), x)

    expected = x = X[:3, 0, 0]
    expected = np.where([False, True, False], _mix_whole(expected), np.cos(expected))
    for step in range(2):
        expected = np.where(np.arange(3) > step, _mix_whole(expected), expected)
    close(vmap(f, axis_name="i")(x), expected)
    check_grads(vmap(f, axis_name="i"), (x,), order=1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: lax.cond(lax.axis_index("i") == 1, _mix, jnp.cos, x),
        lambda x: lax.fori_loop(0, lax.axis_index("i"), lambda _, x: _mix(x), x),
    ],
)
def test_grad_inside_refuses_members_that_part_ways(f):
    with pytest.raises(ValueError, match="disagree on its condition"):
        vmap(ftrans.grad(f), axis_name="i")(X[:, 0, 0])


def test_a_loop_without_mapped_operands_still_sees_the_axis():
    def f():
        return lax.fori_loop(0, 3, lambda _, total: total + lax.axis_index("i"), 0)

    assert vmap(f, axis_name="i", axis_size=3)().tolist() == [0, 3, 6]


def test_a_collective_in_a_custom_rule():
    shared = ftrans.custom_vjp(lambda x: x)
    shared.defvjp(lambda x: (x, None), lambda _, g: (lax.psum(g, "i"),))

    def loss(x):
        return shared(x) ** 2

    x = X[:, 0, 0]
    close(vmap(ftrans.grad(loss), axis_name="i")(x), to_all(2 * x.sum()))
    close(ftrans.grad(lambda x: vmap(loss, axis_name="i")(x).sum())(x), to_all(2 * x.sum()))


def test_one_jitted_function_under_axes_of_two_sizes_and_shadowed_names():
    count = ftrans.jit(lambda x: x + lax.psum(1, "i"))
    assert [vmap(count, axis_name="i")(jnp.zeros(n))[0] for n in (2, 3)] == [2, 3]
    inner = vmap(lambda x: lax.psum(x, "i"), out_axes=None, axis_name="i")
    close(vmap(inner, axis_name="i")(X), X.sum(1))


def test_trees_numbers_and_dtypes():
    def f(x):
        assert lax.psum(1, "i") == 4 and type(lax.psum(1, "i")) is int
        return lax.psum({"flags": x > 1, "half": 0.5}, "i"), lax.pmean([x, x * 1.0], "i")

    sums, means = vmap(f, out_axes=None, axis_name="i")(jnp.arange(4))
    assert (sums["flags"].dtype, sums["flags"], sums["half"]) == (np.int32, 2, 2.0)
    assert [(mean.dtype, float(mean)) for mean in means] == [(np.float32, 1.5)] * 2
    large = jnp.full(4, 60000, jnp.float16)
    close(vmap(lambda x: lax.pmean(x, "i"), axis_name="i")(large), np.asarray(large))


@every_case
def test_an_unbound_name_is_a_name_error(member, whole):
    with pytest.raises(NameError, match="unbound axis name: 'i'"):
        ftrans.jit(lambda x: member(x, "i"))(X)
    with pytest.raises(NameError, match=r"in scope are \['j'\]"):
        vmap(lambda x: member(x, "i"), axis_name="j")(X)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: lax.psum_scatter(x[:3], "i"), "must be 4"),
        (lambda x: lax.all_to_all(x[:3], "i", 0, 0, tiled=True), "a multiple of 4"),
        (lambda x: lax.ppermute(x, "i", [(0, 1), (2, 1)]), "destinations that differ"),
        (lambda x: lax.ppermute(x, "i", [(0, 4)]), "from 0 to 3"),
        (lambda x: lax.pshuffle(x, "i", [0, 0, 1, 2]), "needs a permutation"),
        (lambda x: lax.psum(x, ("i", "i")), "repeated"),
        (lambda x: lax.psum(x, "i", axis_index_groups=[[0], [1, 2, 3]]), "equal size"),
    ],
)
def test_bad_input(f, message):
    with pytest.raises(ValueError, match=message):
        vmap(f, axis_name="i")(X)


@pytest.mark.peers
@pytest.mark.parametrize(
    "f",
    [
        lambda lax, x: lax.all_to_all(x, "i", 0, 0),
        # JAX cannot transpose this one.
        lambda lax, x: lax.all_to_all(lax.stop_gradient(x), "i", 0, 1),
        lambda lax, x: lax.all_to_all(x, "i", 1, 0, tiled=True),
        lambda lax, x: lax.all_gather(x, "i", axis=1, tiled=True),
        lambda lax, x: lax.psum_scatter(x, "i", scatter_dimension=1, tiled=True),
        lambda lax, x: lax.pshuffle(x, "i", [2, 0, 1, 3]),
        lambda lax, x: lax.psum(x, "i") * lax.pmean(x, "i"),
    ],
)
def test_values_and_gradients_are_those_of_jax(f):
    jax = pytest.importorskip("jax")

    def results(library):
        both = library.value_and_grad(lambda x: (f(library.lax, x) ** 3).sum() * x[0, 0])
        return library.vmap(lambda x: (f(library.lax, x), *both(x)), axis_name="i")(X.astype("f"))

    for got, expected in zip(results(ftrans), results(jax), strict=True):
        np.testing.assert_allclose(got, expected, 1e-4, 1e-3)
