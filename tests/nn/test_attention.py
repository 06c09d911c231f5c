import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import ftrans
from ftrans import nn
from ftrans.testing import check_grads

rng = np.random.default_rng(0)
QUERY, BIAS = rng.normal(size=(2, 5, 4, 3)), rng.normal(size=(4, 5, 6))
KEY, VALUE = rng.normal(size=(2, 2, 6, 4, 3))
MASK = (rng.random((2, 1, 5, 6)) < 0.6) | np.eye(5, 6, dtype=bool)
LENGTHS = np.int32([2, 4])
CASES = {
    "plain": ({}, True),
    "causal": ({"is_causal": True}, np.tri(5, 6, dtype=bool)),
    "mask and bias": ({"mask": MASK, "bias": BIAS, "scale": 0.3}, MASK),
    "window": ({"local_window_size": (1, 2)}, np.tri(5, 6, 2) > np.tri(5, 6, -2)),
    "lengths": ({"key_value_seq_lengths": LENGTHS}, np.arange(6) < LENGTHS.reshape(2, 1, 1, 1)),
}


@pytest.mark.parametrize("key_heads", [1, 2, 4])
@pytest.mark.parametrize("case", CASES)
def test_matches_the_formula(case, key_heads):
    options, allowed = CASES[case]
    shared = KEY[:, :, :key_heads], VALUE[:, :, :key_heads]
    key, value = (np.repeat(x, 4 // key_heads, 2) for x in shared)
    scores = np.einsum("bqhw,bkhw->bhqk", QUERY, key) * options.get("scale", 3**-0.5)
    weights = softmax(np.where(allowed, scores + options.get("bias", 0), -np.inf), -1)
    expected = np.einsum("bhqk,bkhw->bqhw", weights, value)
    assert_allclose(nn.dot_product_attention(QUERY, *shared, **options), expected, atol=1e-12)


def test_gradients_are_right_eager_and_compiled():
    def loss(*operands):
        return (nn.dot_product_attention(*operands, is_causal=True) ** 2).sum()

    operands = QUERY, KEY[:, :, :2], VALUE[:, :, :2], BIAS
    check_grads(loss, operands, order=2)
    gradient = ftrans.grad(loss, (0, 1, 2, 3))
    for compiled, eager in zip(ftrans.jit(gradient)(*operands), gradient(*operands), strict=True):
        assert_allclose(compiled, eager, atol=1e-12)


def test_the_batch_axis_is_optional():
    mapped = ftrans.vmap(nn.dot_product_attention)(QUERY, KEY, VALUE)
    assert_allclose(mapped, nn.dot_product_attention(QUERY, KEY, VALUE), atol=1e-12)


def test_a_query_that_sees_nothing_averages_the_values():
    mixed = nn.dot_product_attention(QUERY, KEY, VALUE, mask=np.zeros((5, 6), bool))
    assert_allclose(mixed[:, 0], VALUE.mean(1))


def test_bad_operands_are_named():
    with pytest.raises(ValueError, match="multiple"):
        nn.dot_product_attention(QUERY, KEY[:, :, :3], VALUE[:, :, :3])
    with pytest.raises(ValueError, match=r"mask of shape \(6, 5\)"):
        nn.dot_product_attention(QUERY, KEY, VALUE, mask=np.ones((6, 5), bool))
    with pytest.raises(TypeError, match="boolean mask"):
        nn.dot_product_attention(QUERY, KEY, VALUE, mask=BIAS)


@pytest.mark.peers
def test_lengths_and_residual_agree_with_jax():
    jax = pytest.importorskip("jax")
    operands = [x.astype(np.float32) for x in (QUERY, KEY[:, :, :2], VALUE[:, :, :2])]
    options = {"query_seq_lengths": LENGTHS, "local_window_size": 2, "return_residual": True}
    theirs = jax.nn.dot_product_attention(*operands, **options)
    for a, b in zip(nn.dot_product_attention(*operands, **options), theirs, strict=True):
        assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def test_the_residual_is_the_log_of_the_denominator():
    _, residual = nn.dot_product_attention(QUERY, KEY, VALUE, scale=1.0, return_residual=True)
    assert_allclose(residual, logsumexp(np.einsum("bqhw,bkhw->bqhk", QUERY, KEY), -1))


def test_queries_beyond_their_length_give_zeros():
    is_real = np.arange(5)[:, None, None] < LENGTHS.reshape(2, 1, 1, 1)
    found = nn.dot_product_attention(QUERY, KEY, VALUE, query_seq_lengths=LENGTHS)
    assert_allclose(found, is_real * nn.dot_product_attention(QUERY, KEY, VALUE))


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"implementation": "cudnn"}, "no implementation"),
        ({"query": QUERY[0]}, "each must be"),
        ({"value": VALUE[:, :2]}, "key and value must agree"),
        ({"query": QUERY[..., :2]}, "query and key must agree"),
        ({"local_window_size": (1, 2, 3)}, "a number or a pair"),
        ({"query_seq_lengths": LENGTHS[:1]}, "2 integers"),
    ],
)
def test_misuse_is_explained(changes, text):
    with pytest.raises(ValueError, match=text):
        nn.dot_product_attention(**{"query": QUERY, "key": KEY, "value": VALUE} | changes)
