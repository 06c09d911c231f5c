"""The rules here are wrong on purpose, so that losing one is noticed."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ftrans
import ftrans.numpy as jnp
from ftrans import grad, lax, vmap
from ftrans.testing import check_grads
from tests.support.ways import both_ways


@ftrans.custom_jvp
def forward_marked(x):
    return 2 * x


forward_marked.defjvp(lambda x, t: (forward_marked(*x), 7 * x[0] * t[0]))


@ftrans.custom_vjp
def reverse_marked(x):
    return 2 * x


reverse_marked.defvjp(lambda x: (reverse_marked(x), x), lambda x, g: (7 * x * g,))


def _once(f, x):
    return lax.while_loop(lambda s: s[0], lambda s: (False, f(s[1])), (x == x, x))[1]


# Each leaves the function of a scalar as it is.
WRAPPERS = {
    "jit": ftrans.jit,
    "checkpoint": ftrans.checkpoint,
    "vmap": lambda f: lambda x: vmap(f)(jnp.stack([-x, x]))[1],
    "vmap over something else": lambda f: lambda x: vmap(lambda w: w * f(x))(jnp.arange(2.0))[1],
    "scan": lambda f: lambda x: lax.scan(lambda c, _: (f(c), None), x, length=1)[0],
    "map": lambda f: lambda x: lax.map(f, x[None])[0],
    "cond": lambda f: lambda x: lax.cond(x > 0, f, f, x),
    "while": lambda f: partial(_once, f),
}
either_rule = pytest.mark.parametrize("f", [forward_marked, reverse_marked], ids=["jvp", "vjp"])


@either_rule
@pytest.mark.parametrize("outer", WRAPPERS)
def test_a_rule_survives_any_two_wrappers(f, outer):
    for inner in WRAPPERS.values():
        wrapped = WRAPPERS[outer](inner(f))
        assert ftrans.value_and_grad(wrapped)(jnp.float32(3)) == (6, 21)


@either_rule
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_rule_survives_a_second_derivative(f, name):
    wrapped = WRAPPERS[name](f)
    # The slope of f(x)**2 is 2 * f(x) * 7x, whose slope is 14 * (f(x) + x * 7x).
    assert grad(grad(lambda x: wrapped(x) ** 2))(jnp.float32(3)) == 14 * (6 + 63)


@both_ways
def test_nondiff_arguments_and_pytrees(jit):
    @partial(ftrans.custom_jvp, nondiff_argnums=(1,))
    def apply(tree, function):
        return {"out": function(tree["x"]) * tree["n"]}

    @apply.defjvp
    def _(function, primals, tangents):
        assert tangents[0]["n"].dtype == ftrans.dtypes.float0
        return apply(*primals, function), {"out": function(tangents[0]["x"] * 5)}

    assert jit(grad(lambda x: apply({"x": x, "n": 3}, function=jnp.negative)["out"]))(1.0) == -5

    @partial(ftrans.custom_vjp, nondiff_argnums=(0,))
    def clip(limit, x, pair):
        return x, pair[0] > 0

    clip.defvjp(
        lambda limit, x, pair: (clip(limit, x, pair), "anything"),
        lambda limit, _, g: (jnp.clip(g[0], -limit, limit), None),
    )
    found = jit(grad(lambda x, pair: 9 * clip(2.0, x, pair)[0], (0, 1)))(1.0, (1.0, 1.0))
    assert found == (2, (0, 0))


def test_an_eager_rule_may_branch_in_python():
    f = ftrans.custom_vjp(lambda x: x if x > 0 else -x)
    f.defvjp(lambda x: (f(x), x), lambda x, g: (3 * g if x > 0 else 5 * g,))
    assert (grad(f)(1.0), grad(f)(-1.0)) == (3, 5)


@both_ways
@pytest.mark.parametrize("reverse", [False, True])
def test_a_rule_may_close_over_traced_values_that_are_not_differentiated(jit, reverse):
    def scaled(x, k):
        if reverse:
            f = ftrans.custom_vjp(lambda x: x * k)
            f.defvjp(lambda x: (f(x), None), lambda _, g: (10 * k * g,))
        else:
            f = ftrans.custom_jvp(lambda x: x * k)
            f.defjvp(lambda x, t: (f(*x), 10 * k * t[0]))
        return f(x)

    x, k = jnp.ones(3), jnp.arange(3.0)
    assert_allclose(jit(vmap(grad(scaled)))(x, k), 10 * k)
    assert_allclose(grad(lambda x: jit(vmap(scaled))(x, k).sum())(x), 10 * k)
    assert_allclose(jit(grad(lambda x: lax.map(lambda p: scaled(*p), (x, k)).sum()))(x), 10 * k)
    with pytest.raises(TypeError, match="closes over"):
        jit(grad(scaled, 1))(1.0, 2.0)


@both_ways
def test_implicit_differentiation_with_closure_convert(jit):
    @partial(ftrans.custom_vjp, nondiff_argnums=(0,))
    def fixed_point(step, *captured):
        return lax.fori_loop(0, 40, lambda _, x: step(x, *captured), jnp.float64(1))

    def backward(step, saved, g):
        slopes = grad(step, range(len(saved)))(*saved)
        return tuple(g * slope / (1 - slopes[0]) for slope in slopes[1:])

    def forward(step, *captured):
        x = fixed_point(step, *captured)
        return x, (x, *captured)

    fixed_point.defvjp(forward, backward)

    def root(a):
        step, captured = ftrans.closure_convert(lambda x: (x + a / x) / 2, jnp.float64(1))
        return fixed_point(step, *captured)

    assert_allclose(jit(vmap(grad(root)))(np.array([4.0, 16.0])), [1 / 4, 1 / 8])
    check_grads(jit(root), (np.array(3.0),), modes=("rev",))


def test_forward_over_reverse_through_a_custom_vjp():
    f = ftrans.custom_vjp(jnp.sin)
    f.defvjp(lambda x: (jnp.sin(x), jnp.cos(x)), lambda c, g: (c * g,))
    assert_allclose(ftrans.hessian(f)(1.0), -np.sin(1))


@both_ways
def test_a_reverse_rule_is_never_dropped_silently(jit):
    with pytest.raises(TypeError, match="forward mode"):
        jit(lambda x: ftrans.jvp(reverse_marked, (x,), (x,)))(1.0)
    outer = ftrans.custom_jvp(lambda x: 2 * x)
    outer.defjvp(lambda x, t: (outer(*x), reverse_marked(t[0])))
    with pytest.raises(TypeError, match="applied to a tangent"):
        jit(grad(outer))(1.0)


def test_a_rule_may_work_in_another_width():
    f = ftrans.custom_jvp(lambda x: x * jnp.float32(2))
    f.defjvp(lambda x, t: (x[0] * 2, t[0] * 3), symbolic_zeros=False)
    value, slope = ftrans.value_and_grad(ftrans.jit(f))(1.0)
    assert (value, value.dtype, slope) == (2, np.float32, 3)


@both_ways
@pytest.mark.parametrize("name", ["jit", "checkpoint", "scan", "cond", "while"])
def test_a_rule_may_use_arrays_of_its_own(jit, name):
    weights = np.array([2, 3], np.float32)
    forward, reverse = ftrans.custom_jvp(lambda x: x), ftrans.custom_vjp(lambda x: x)
    forward.defjvp(lambda x, t: (x[0], jnp.sum(weights * t[0])))
    reverse.defvjp(lambda x: (x, None), lambda _, g: (jnp.sum(weights * g),))
    assert jit(grad(WRAPPERS[name](lambda x: reverse(forward(x)))))(jnp.float32(1)) == 25


def test_a_linear_function_with_a_rule_can_be_applied_to_a_tangent():
    @ftrans.custom_jvp
    def tripled(x):
        return 3 * x

    tripled.defjvp(lambda primals, tangents: (tripled(*primals), tripled(*tangents)))
    for transform in (lambda f: f, ftrans.jit):
        assert ftrans.grad(transform(lambda x: tripled(x) ** 2))(2.0) == 36
        assert ftrans.grad(ftrans.grad(transform(lambda x: tripled(x) ** 2)))(2.0) == 18


def test_an_argument_without_a_derivative_can_be_counted_from_the_end():
    repeated = ftrans.custom_jvp(lambda x, text: x * len(text), nondiff_argnums=[-1])
    repeated.defjvp(lambda text, primals, tangents: (repeated(*primals, text), 5 * tangents[0]))
    assert ftrans.value_and_grad(repeated)(1.0, "ab") == (2, 5)


def test_a_custom_gradient_called_plainly_gives_its_result_alone():
    assert ftrans.custom_gradient(lambda x: (x * x, lambda g: g))(3.0) == 9


def test_a_linear_solve_in_a_mapped_branch():
    def solved(a, b):
        return lax.custom_linear_solve(lambda x: a * x, b, lambda _, b: b / a, symmetric=True)

    def guarded(a):
        return lax.cond(a != 0, solved, lambda a, b: b, a, 6.0)

    found = ftrans.vmap(ftrans.value_and_grad(guarded))(jnp.array([0.0, 2.0]))
    np.testing.assert_array_equal(found, [[6, 3], [0, -1.5]])


@both_ways
def test_a_rule_may_read_an_enclosing_value_on_which_its_function_does_not_depend(jit):
    def outer(x):
        square = ftrans.custom_vjp(lambda q: q.reshape(x.shape) ** 2)
        square.defvjp(lambda q: (square(q), None), lambda _, g: (g.astype(x.dtype) * 2 * x,))
        return square(x).sum()

    x = jnp.arange(3.0)
    assert_allclose(jit(grad(outer))(x), 2 * x)
    assert_allclose(grad(jit(outer))(x), 2 * x)
