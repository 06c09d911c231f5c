"""Faults that other libraries have had: compositions of transformations.

Every expected value comes from mathematics, NumPy or float64 finite differences.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import lax
from ftrans.numpy import linalg
from tests.support.exactness import arr, close, plain_and_jit


def test_batched_cond_guards_a_norm_at_zero():
    """Batched cond: the branch that a row does not take leaks NaN into that row's gradient."""

    def length(v):
        return lax.cond(jnp.any(v != 0), linalg.norm, lambda u: jnp.sum(2 * u), v)

    rows = arr([[3, 4], [0, 0], [-5, 12]], np.float64)
    want = [[3 / 5, 4 / 5], [2, 2], [-5 / 13, 12 / 13]]
    close(ftrans.grad(length)(rows[1]), want[1])
    for f in (
        ftrans.vmap(ftrans.grad(length)),
        ftrans.grad(lambda m: jnp.sum(ftrans.vmap(length)(m))),
    ):
        for run in plain_and_jit(f):
            close(run(rows), want)


def test_custom_vjp_inside_scan_inside_vmap():
    """Custom rule: lost under scan and vmap, or a shared argument's cotangent is not summed."""

    @ftrans.custom_vjp
    def scale(x, w):
        return x * w

    # The rule for w is ten times the true derivative, so ignoring it is noticed.
    scale.defvjp(
        lambda x, w: (x * w, (x, w)),
        lambda saved, g: (g * saved[1], 10 * jnp.sum(g * saved[0])),
    )
    x, w = np.arange(1.0, 7).reshape(3, 2), 1.5
    for step in (scale, ftrans.checkpoint(scale)):

        def cubed(row, w, step=step):
            return lax.scan(lambda carry, _: (step(carry, w), None), row, None, length=3)[0]

        def loss(rows, w, cubed=cubed):
            return jnp.sum(ftrans.vmap(cubed, in_axes=(0, None))(rows, w) ** 2) / 2

        for run in plain_and_jit(ftrans.grad(loss, argnums=(0, 1))):
            dx, dw = run(arr(x, np.float64), arr(w, np.float64))
            close(dx, x * w**6)
            close(dw, 10 * 3 * w**5 * np.sum(x**2))


def test_threads_do_not_share_tracing_state_or_buffers():
    """Threads: one thread's grad or compiled call disturbs another's."""
    first_inside, second_inside, first_done = (threading.Event() for _ in range(3))

    # The waits only steer the interleaving; they time out harmlessly if tracing takes a lock.
    def first():
        def f(x):
            first_inside.set()
            second_inside.wait(3)
            return x * x

        slope = ftrans.grad(f)(arr(4, np.float64))
        first_done.set()
        return slope

    def second():
        def f(x):
            second_inside.set()
            first_done.wait(3)
            return x * ftrans.grad(lambda y: x * y * y)(arr(5, np.float64))  # 10 x**2

        first_inside.wait(3)
        return ftrans.grad(f)(arr(3, np.float64))

    @ftrans.jit
    def centred(v):
        doubled = v * 2
        return doubled - jnp.max(doubled, axis=0) + jnp.min(doubled, axis=1, keepdims=True)

    def repeat(seed):
        v = np.random.default_rng(seed).integers(0, 10**6, (200, 300)).astype(np.float64)
        want = 2 * (v - v.max(axis=0) + v.min(axis=1, keepdims=True))
        for _ in range(20):
            close(centred(arr(v, np.float64)), want)

    with ThreadPoolExecutor(4) as pool:
        one, two = pool.submit(first), pool.submit(second)
        close(one.result(), 8)
        close(two.result(), 60)
        list(pool.map(repeat, range(4)))
