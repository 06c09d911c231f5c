import numpy as np
from numpy.testing import assert_allclose

import ftrans
import ftrans.numpy as jnp
from ftrans import lax


def block(x, w):
    for _ in range(8):
        x = jnp.tanh(x @ w)
    return x


def network(block):
    def loss(w, x):
        for _ in range(6):
            x = block(x, w)
        return jnp.sum(x * x)

    return loss


def saved_elements(f, *args):
    return sum(x.size for x in ftrans.tree.leaves(ftrans.vjp(f, *args)[1]))


RNG = np.random.default_rng(0)
W, X = jnp.array(RNG.normal(size=(16, 16)) / 3), jnp.array(RNG.normal(size=(512, 16)))


def test_checkpoint_lowers_the_peak_memory_of_a_deep_network():
    plain, lean = (ftrans.grad(network(b)) for b in (block, ftrans.checkpoint(block)))
    assert_allclose(ftrans.jit(lean)(W, X), plain(W, X), 1e-8, 1e-8)
    peaks = [ftrans.debug.explain(f, W, X).peak_bytes for f in (plain, lean)]
    assert peaks[1] < peaks[0] / 2


def test_checkpoint_saves_only_the_arguments():
    assert saved_elements(ftrans.checkpoint(block), X, W) == X.size + W.size


def test_a_checkpointed_scan_body_stacks_only_its_carry():
    def f(x, w):
        return lax.fori_loop(0, 10, lambda _, x: ftrans.checkpoint(block)(x, w), x)

    assert saved_elements(f, X, W) == 10 * X.size + W.size


def test_static_arguments_and_keywords():
    @ftrans.checkpoint(static_argnums=1)
    def power(x, n, *, scale):
        return scale * x**n if n > 1 else x

    assert ftrans.grad(lambda x: power(x, 3, scale=x))(2.0) == 32
