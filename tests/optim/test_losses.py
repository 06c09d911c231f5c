import numpy as np
import pytest
from scipy import special

import ftrans
from ftrans import numpy as jnp
from ftrans import optim
from ftrans.testing import check_grads

X, Y = np.random.default_rng(0).normal(size=(2, 3, 4))
SHARES, LABELS = special.softmax(Y, axis=-1), np.array([3, 0, 1])
LOGS, P = special.log_softmax(X, axis=-1), special.expit(X)
BINARY = -SHARES * np.log(P) - (1 - SHARES) * np.log1p(-P)


@pytest.mark.parametrize(
    ("loss", "target", "expected"),
    [
        (optim.l2_loss, Y, (X - Y) ** 2 / 2),
        (optim.squared_error, None, X**2),
        (optim.huber_loss, Y, special.huber(1, X - Y)),
        (optim.log_cosh, Y, np.log(np.cosh(X - Y))),
        (optim.hinge_loss, np.sign(Y), np.maximum(0, 1 - X * np.sign(Y))),
        (optim.cosine_similarity, Y, (X * Y).sum(1) / np.sqrt((X * X).sum(1) * (Y * Y).sum(1))),
        (optim.sigmoid_binary_cross_entropy, SHARES, BINARY),
        (optim.sigmoid_focal_loss, SHARES, (SHARES * (1 - P) + (1 - SHARES) * P) ** 2 * BINARY),
        (optim.softmax_cross_entropy, SHARES, -(SHARES * LOGS).sum(1)),
        (optim.softmax_cross_entropy_with_integer_labels, LABELS, -LOGS[range(3), LABELS]),
        (optim.kl_divergence, SHARES, special.rel_entr(SHARES, np.exp(X)).sum(1)),
        (optim.smooth_labels, 0.2, 0.8 * X + 0.05),
    ],
)
def test_values_and_derivatives(loss, target, expected):
    np.testing.assert_allclose(loss(X, target), expected, rtol=1e-10, strict=True)
    np.testing.assert_allclose(ftrans.jit(loss)(X, target), expected, rtol=1e-10, strict=True)
    check_grads(lambda x: loss(x, target), (X,), order=2, modes=("rev",))


@pytest.mark.parametrize(
    ("loss", "logits", "target", "value", "gradient"),
    [
        (optim.softmax_cross_entropy, [-np.inf, 0, 1e4], [0.0, 1.0, 0.0], 1e4, [0, -1, 1]),
        (optim.softmax_cross_entropy_with_integer_labels, [-np.inf, 0, 1e4], 1, 1e4, [0, -1, 1]),
        (
            optim.sigmoid_binary_cross_entropy,
            [-np.inf, 0, 1e4],
            [0, 1, 0],
            1e4 + np.log(2),
            [0, -0.5, 1],
        ),
        (optim.sigmoid_focal_loss, [-1e4, 1e4], [0, 0], 1e4, [0, 1]),
        (optim.kl_divergence, [-np.inf, 0], [0.0, 1.0], 0, [0, -1]),
    ],
)
def test_extreme_logits(loss, logits, target, value, gradient):
    found = ftrans.value_and_grad(lambda x: loss(x, jnp.array(target)).sum())(jnp.array(logits))
    np.testing.assert_allclose(found[0], value, rtol=1e-6)
    np.testing.assert_allclose(found[1], gradient, atol=1e-6)


def test_huber_has_curvature_at_zero():
    assert ftrans.grad(ftrans.grad(optim.huber_loss))(0.0) == 1


def test_ctc_sums_over_the_three_alignments_of_one_label_in_two_frames():
    arguments = jnp.zeros((1, 2, 2)), jnp.zeros((1, 2)), jnp.array([[1]]), jnp.zeros((1, 1))
    np.testing.assert_allclose(optim.ctc_loss(*arguments), [-np.log(3 / 4)], rtol=1e-6)
    with pytest.raises(ValueError, match="log_epsilon"):
        optim.ctc_loss(*arguments, log_epsilon=-10)


def test_misuse_is_explained():
    by_label = optim.softmax_cross_entropy_with_integer_labels
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        optim.l2_loss(jnp.ones((3, 1)), jnp.ones(3))
    with pytest.raises(ValueError, match=r"\(3,\), but got \(3, 1\)"):
        by_label(X, LABELS[:, None])
    with pytest.raises(TypeError, match="swapped"):
        by_label(LABELS, X)
    with pytest.raises(TypeError, match="probabilities"):
        by_label(X, SHARES)
    with pytest.raises(IndexError):
        by_label(X, LABELS + 1)


def test_class_numbers_are_not_taken_for_probabilities():
    with pytest.raises(ValueError, match="with_integer_labels"):
        optim.softmax_cross_entropy(X, LABELS)


def test_variants_agree_with_their_plain_forms():
    pairs = [
        (optim.cosine_distance(X, -X), [2, 2, 2]),
        (optim.safe_softmax_cross_entropy(X, SHARES), -(SHARES * LOGS).sum(1)),
        (
            optim.kl_divergence_with_log_targets(LOGS, np.log(SHARES)),
            (SHARES * (np.log(SHARES) - LOGS)).sum(1),
        ),
        (
            optim.smooth_labels(np.eye(3)[0], 0.2, where=np.array([True, True, False]))[:2],
            [0.9, 0.1],
        ),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_where_leaves_out_classes_or_whole_examples():
    loss, rows = optim.softmax_cross_entropy_with_integer_labels, np.arange(3)
    kept = np.broadcast_to(np.arange(4) != 2, X.shape)
    expected = special.logsumexp(X[:, [0, 1, 3]], axis=1) - X[rows, LABELS]
    np.testing.assert_allclose(loss(X, LABELS, where=kept), expected)
    found = loss(X, np.array([3, -1, 1]), where=rows != 1)
    np.testing.assert_allclose(found, -LOGS[rows, LABELS] * (rows != 1))
