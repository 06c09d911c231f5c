import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import ftrans
import ftrans.numpy as jnp
from ftrans import grad, lax, vmap
from ftrans.testing import check_transforms
from tests.support.ways import both_ways


@both_ways
def test_switch_takes_the_nearest_branch(jit):
    def f(index, x):
        return lax.switch(index, [jnp.sin, lambda _: x * x, lambda y: 5.0], x)

    indices = np.array([-7, 0, 1, 2, 2**40])
    values, slopes = [np.sin(3)] * 2 + [9, 5, 5], [np.cos(3)] * 2 + [6, 0, 0]
    both = ftrans.value_and_grad(f, 1)
    assert_allclose([jit(both)(i, 3.0) for i in indices], np.transpose([values, slopes]))
    assert_allclose(jit(vmap(both, (0, None)))(indices, np.array(3.0)), [values, slopes])
    assert f(np.uint64(2**63), 3.0) == 5
    assert lax.switch(1, [jnp.sin, jnp.negative], operand=2.0) == -2


@both_ways
def test_only_the_chosen_branch_runs(jit):
    log = []

    def branch(name):
        return lambda: ftrans.debug.callback(log.append, name)

    f = jit(lambda p: lax.cond(p, branch("yes"), branch("no")))
    f(True), f(False), f(2), f(0.0)
    assert log == ["yes", "no", "yes", "no"]


@both_ways
def test_branches_are_promoted_to_one_width(jit):
    f = jit(lambda p, x: lax.cond(p, lambda: x, lambda: 0))
    assert_array_equal(f(False, jnp.float16(2)), np.float16(0), strict=True)


@both_ways
def test_a_discarded_branch_leaks_no_nan_at_any_order(jit):
    def f(x, w):
        return lax.cond(x > 0, lambda: jnp.sqrt(x * w), lambda: x * w * w)

    x, w = np.array([4.0, -1.0, 0.0]), np.array(1.0)

    def total(w):
        return vmap(f, (0, None))(x, w).sum()

    assert_allclose(jit(grad(total))(w), 1 - 2)
    assert_allclose(jit(grad(grad(total)))(w), -0.5 - 2)
    assert_allclose(jit(ftrans.hessian(total))(w), -0.5 - 2)


def test_branches_that_use_different_values_keep_every_law():
    def f(x, y, z):
        return lax.cond(x.sum() > 0.95, lambda v: (jnp.exp(v) * y, z), lambda v: (v, y * z), x)

    check_transforms(f, (np.array([0.4, 0.6]), np.array([2.0, -1.0]), np.array([0.1, 0.7])))
