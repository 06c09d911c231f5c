import numpy as np
import pytest
from numpy.testing import assert_allclose

import ftrans
import ftrans.numpy as jnp
from ftrans import checkpoint_policies as policies
from ftrans import lax
from ftrans.ad_checkpoint import checkpoint_name
from ftrans.testing import check_grads
from ftrans.testing.stacks import Stack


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


def test_static_arguments_by_name_and_out_of_range():
    def power(x, n):
        return x**n if n > 1 else x

    assert ftrans.grad(ftrans.checkpoint(static_argnames="n")(power))(2.0, n=3) == 12
    assert ftrans.grad(ftrans.checkpoint(power, static_argnums=1))(2.0, n=3) == 12
    for transform in (ftrans.checkpoint, ftrans.make_ir):
        with pytest.raises(ValueError, match="static_argnums=3 is out of range for power"):
            transform(power, static_argnums=3)
    with pytest.raises(TypeError, match="policy must come from"):
        ftrans.checkpoint(power, policy="dots")


def layers(x, w):
    """Each value that a policy could save has a size of its own."""
    wide = checkpoint_name(jnp.concatenate([x, x * x, x], -1), "wide")  # 3 x 12
    hidden = ftrans.jit(lambda x, w: jnp.sin(x) @ w)(wide, w)  # 3 x 5
    scores = hidden[:, :, None] @ hidden[:, None] @ hidden[:, :, None]  # 3 x 5 x 5, 3 x 5 x 1
    return jnp.sin(checkpoint_name(jnp.sin(scores).sum((1, 2)), "narrow"))  # 3


ARGUMENTS = jnp.array(RNG.normal(size=(3, 4))), jnp.array(RNG.normal(size=(12, 5)) / 6)
POLICIES = {
    "nothing": (policies.nothing_saveable, []),
    "dots": (policies.dots_saveable, [(3, 5), (3, 5, 1), (3, 5, 5)]),
    "plain dots": (policies.dots_with_no_batch_dims_saveable, [(3, 5)]),
    "one name": (policies.save_only_these_names("narrow"), [(3,)]),
    "other names": (policies.save_any_names_but_these("narrow"), [(3, 12)]),
    "both": (
        policies.save_from_both_policies(
            policies.dots_with_no_batch_dims_saveable, policies.save_only_these_names("narrow")
        ),
        [(3,), (3, 5)],
    ),
}


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_says_what_is_saved_beside_the_arguments(name):
    policy, expected = POLICIES[name]
    pullback = ftrans.vjp(ftrans.checkpoint(layers, policy=policy), *ARGUMENTS)[1]
    saved = [x.shape for x in ftrans.tree.leaves(pullback)]
    assert sorted(saved) == sorted([(3, 4), (12, 5), *expected])
    wanted = ftrans.vjp(layers, *ARGUMENTS)[1](np.ones(3))
    for found, plain in zip(pullback(np.ones(3)), wanted, strict=True):
        assert_allclose(found, plain, 1e-12)


@pytest.mark.parametrize(
    "policy", [policies.everything_saveable, policies.save_anything_except_these_names("wide")]
)
def test_a_generous_policy_computes_nothing_again(policy):
    pullback = ftrans.vjp(ftrans.checkpoint(layers, policy=policy), *ARGUMENTS)[1]
    assert "cos(" not in repr(ftrans.make_ir(pullback)(np.ones(3)))


def test_the_laws_hold_under_a_policy():
    def scanned(x, w):
        layer = ftrans.checkpoint(layers, policy=POLICIES["both"][0])
        return lax.scan(lambda x, _: (x * layer(x, w)[:, None], None), x, length=2)[0]

    for names in (("jit", "vmap", "grad"), ("grad", "jvp")):
        Stack(names).check(scanned, ARGUMENTS)
    check_grads(scanned, ARGUMENTS, order=1)


def test_an_effect_on_a_tangent_still_happens():
    seen, observed = [], ftrans.custom_jvp(lambda x: x)
    observed.defjvps(lambda t, result, x: ftrans.debug.callback(seen.append, t) or t)
    assert ftrans.linearize(ftrans.checkpoint(observed), 1.0)[1](5.0) == 5
    assert seen == [5]
