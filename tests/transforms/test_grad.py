import collections
import math

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
import ftrans.numpy as jnp
from ftrans import grad, lax
from ftrans.testing import strategies
from tests.support.ways import both_ways

X = np.array([0.5, -1.5, 2.0])


@both_ways
def test_any_order_at_full_precision(jit):
    f = jnp.sin
    for expected in [math.cos(1), -math.sin(1), -math.cos(1), math.sin(1), math.cos(1)]:
        f = grad(f)
        assert float(jit(f)(1.0)) == pytest.approx(expected, 1e-14)


@given(strategies.pytrees())
def test_a_gradient_has_the_structure_and_types_of_its_argument(tree):
    gradient = grad(lambda t: sum((jnp.sum(x * x) for x in ftrans.tree.leaves(t)), 0.0))(tree)
    ftrans.tree.map(lambda g, x: assert_array_equal(g, 2 * x, strict=True), gradient, tree)


@both_ways
def test_argnums_aux_and_keywords(jit):
    Pair = collections.namedtuple("Pair", "w unused")

    def f(pair, n, y, *, scale):
        return jnp.sum(pair.w * y**n) * scale, {"largest": jnp.max(pair.w * y)}

    function = ftrans.value_and_grad(f, argnums=(-1, 0), has_aux=True)
    (value, aux), (dy, dpair) = jit(function)(Pair(X, np.ones(2, np.float32)), 2, 3.0, scale=2)
    assert (float(value), float(aux["largest"]), float(dy)) == (18, 6, 12)
    assert_array_equal(dpair.w, np.full(3, 18.0), strict=True)
    assert_array_equal(dpair.unused, np.zeros(2, np.float32), strict=True)


def test_aux_keeps_an_outer_derivative():
    assert grad(lambda x: grad(lambda y: (x * y, x * y * y), has_aux=True)(x)[1])(2.0) == 12


def test_python_control_flow_on_values():
    def f(x):
        while x < 10:
            x = x * x
        return x if x > 20 else -x

    assert (grad(f)(2.0), grad(f)(3.0), grad(grad(f))(3.0)) == (-32, 108, 108)


@both_ways
def test_mixed_widths_give_each_gradient_its_own_dtype(jit):
    narrow, wide = jnp.ones(3, jnp.bfloat16), jnp.array(X)
    gradients = jit(grad(lambda a, b: jnp.sum(a * b), (0, 1)))(narrow, wide)
    assert [g.dtype for g in gradients] == [narrow.dtype, wide.dtype]
    assert_array_equal(np.asarray(gradients[0], np.float64), X)


def _forward(f):
    return lambda x: ftrans.jvp(f, (x,), (1.0,))[1]


@both_ways
@pytest.mark.parametrize("outer", [grad, _forward])
@pytest.mark.parametrize("inner", [grad, _forward])
def test_nested_derivatives_keep_their_perturbations_apart(jit, outer, inner):
    assert outer(lambda x: x * inner(jit(lambda y: x + y))(1.0))(1.0) == 1
    assert jit(outer(lambda x: x * inner(lambda y: x * y)(2.0)))(3.0) == 6
    assert outer(jit(lambda x: inner(lambda y: x * x)(x)))(3.0) == 0


@both_ways
def test_stop_gradient(jit):
    assert jit(grad(lambda x: x * lax.stop_gradient({"a": x * x})["a"]))(3.0) == 9


@both_ways
def test_complex_conventions(jit):
    z = 3 + 4j
    assert jit(grad(lambda z: jnp.abs(z) ** 2))(z) == pytest.approx(2 * z.conjugate())
    assert jit(grad(lambda z: z**3, holomorphic=True))(z) == pytest.approx(3 * z**2)


def test_allow_int_gives_float0():
    dx, dn = grad(lambda x, n: x * n, (0, 1), allow_int=True)(2.0, 3)
    assert (dx, dn.dtype) == (3, ftrans.dtypes.float0)


@both_ways
@pytest.mark.parametrize("jacobian", [ftrans.jacfwd, ftrans.jacrev])
def test_jacobian_blocks(jit, jacobian):
    def f(p, s):
        return {"image": jnp.outer(p["w"] @ p["x"], jnp.arange(4.0)) * s, "constant": jnp.ones(())}

    w = np.arange(6.0).reshape(2, 3)
    found = jit(jacobian(f, argnums=(0, 1)))({"w": w, "x": X}, 2.0)
    blocks, ds = found["image"]
    assert_allclose(blocks["x"], 2 * np.einsum("ik,j->ijk", w, np.arange(4.0)))
    assert_allclose(blocks["w"], 2 * np.einsum("ia,j,k->ijak", np.eye(2), np.arange(4.0), X))
    assert_allclose(ds, np.outer(w @ X, np.arange(4.0)))
    assert_array_equal(found["constant"][0]["w"], np.zeros((2, 3)))
    assert jacobian(jnp.sin)(jnp.zeros((0, 2))).shape == (0, 2, 0, 2)


@both_ways
def test_hessian_of_a_quadratic_form_with_aux(jit):
    a = np.arange(9.0).reshape(3, 3)
    found, aux = jit(ftrans.hessian(lambda x: (x @ (a @ x), x + 1), has_aux=True))(X)
    assert_allclose(found, a + a.T)
    assert_allclose(aux, X + 1)


@both_ways
def test_linearize_and_linear_transpose(jit):
    value, push = ftrans.linearize(jit(lambda x, y: jnp.sin(x) * y), X, 2.0)
    assert_allclose(value, 2 * np.sin(X))
    assert_allclose(jit(push)(np.ones(3), 3.0), 2 * np.cos(X) + 3 * np.sin(X))
    spec = ftrans.ShapeDtypeStruct((3,), np.float64)
    (found,) = ftrans.linear_transpose(jit(lambda x: jnp.cumsum(x[1:]) / 2), spec)(X[:2])
    assert_allclose(found, [0, -0.5, -0.75])
    with pytest.raises(TypeError, match="not linear"):
        ftrans.linear_transpose(jit(lambda x: x * x), spec)(X)


@both_ways
def test_a_pullback_is_safe_from_later_changes(jit):
    x, weights = X.copy(), X.copy()
    f = jit(lambda x, weights: jnp.exp(x) * x * weights)
    pullback = ftrans.vjp(lambda x: f(x, weights), x)[1]
    first = np.array(pullback(np.ones(3))[0])
    x[:], weights[:] = 0, 0
    ftrans.vjp(lambda x: f(x, weights), x)[1](np.ones(3))
    assert_allclose(first, np.exp(X) * (1 + X) * X)
    assert_array_equal(pullback(np.ones(3))[0], first)


def test_a_pullback_outlives_the_donation_of_its_primal_and_result():
    x = jnp.array(X)
    y, pullback = ftrans.vjp(lambda x: jnp.exp(x * x), x)
    overwrite = ftrans.jit(lambda x: x * 0, donate_argnums=0)
    overwrite(x), overwrite(y)
    assert_allclose(pullback(np.ones(3))[0], 2 * X * np.exp(X * X))


def test_a_pullback_passes_through_jit_and_vmap():
    pullback = ftrans.jit(lambda x: ftrans.vjp(jnp.sin, x)[1])(X)
    assert_allclose(ftrans.jit(lambda pull, c: pull(c))(pullback, np.ones(3))[0], np.cos(X))
    assert_allclose(ftrans.vmap(pullback)(np.eye(3))[0], np.diag(np.cos(X)))


def test_eval_shape_computes_nothing():
    huge = ftrans.ShapeDtypeStruct((10**6, 10**6), np.float32)
    found = ftrans.eval_shape(grad(lambda p: jnp.sum(p["w"] @ p["w"])), {"w": huge})
    assert found == {"w": huge}


def test_a_differentiated_value_can_decide_a_python_branch():
    assert ftrans.grad(lambda x: x * int(x) if x else x)(3.5) == 3


def test_linearize_takes_no_tangent_for_an_integer_and_zeros_for_a_float():
    nothing = np.zeros((), ftrans.float0)
    push = ftrans.linearize(lambda x, n, z: x * n + z, 1.0, 2, 3.0)[1]
    assert push(1.0, nothing, 5.0) == 7 and push(nothing, nothing, 5.0) == 5


def test_a_barrier_passes_gradients_in_both_modes():
    def function(x):
        scale, y = ftrans.lax.optimization_barrier((jnp.float32(2), x))
        return scale * y

    assert ftrans.linear_transpose(function, 1.0)(jnp.float32(3)) == (6,)
    assert ftrans.jit(ftrans.grad(function))(1.0) == 2
