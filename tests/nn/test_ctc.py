import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import ftrans
from ftrans import nn
from ftrans.testing import check_grads

# Labels and frame counts. The last two have no alignment.
EXAMPLES = [([1, 1], 3), ([2, 2, 1], 5), ([1, 2], 2), ([], 4), ([], 0), ([1, 1], 2), ([2], 0)]
LOGITS = np.random.default_rng(0).normal(size=(len(EXAMPLES), 5, 3))
FRAME_PADDINGS = np.array([np.arange(5) >= frames for _, frames in EXAMPLES], np.float32)
LABELS = np.int32([label + [-1] * (3 - len(label)) for label, _ in EXAMPLES])


def losses(logits):
    return nn.ctc_loss(logits, FRAME_PADDINGS, LABELS, LABELS < 0)


def total(logits):
    return losses(logits).sum()


def by_enumeration(logits, label):
    """The loss and its gradient, from every path that spells `label`."""
    p, frames = softmax(logits, 1) if len(logits) else logits, np.arange(len(logits))
    visits, likelihood = np.zeros_like(p), 0.0
    for path in itertools.product(range(3), repeat=len(p)):
        if [c for c, _ in itertools.groupby(path) if c] == label:
            probability = p[frames, list(path)].prod()
            visits[frames, list(path)] += probability
            likelihood += probability
    return (-np.log(likelihood), p - visits / likelihood) if likelihood else (np.inf, 0 * p)


@pytest.mark.parametrize("transform", [lambda f: f, ftrans.jit], ids=["eager", "jit"])
def test_ragged_repeated_empty_and_impossible_labels(transform):
    logits = np.where(FRAME_PADDINGS[..., None], np.nan, LOGITS)
    logits[1, 2, 1] = logits[3, 0, 2] = -np.inf
    values, gradient = transform(lambda x: (losses(x), ftrans.grad(total)(x)))(logits)
    for row, (label, frames) in enumerate(EXAMPLES):
        value, slope = by_enumeration(logits[row, :frames], label)
        assert_allclose(values[row], value, atol=1e-12)
        assert_allclose(gradient[row, :frames], slope, atol=1e-12)
    assert not np.asarray(gradient)[~np.isfinite(logits)].any()
    assert not np.asarray(gradient[5:]).any()


@pytest.mark.parametrize("scale", [1, 0], ids=["random", "all routes tie"])
def test_second_derivatives(scale):
    check_grads(lambda x: losses(x)[:5].sum(), (scale * LOGITS,), order=2)


def test_vmap_over_logits_and_labels():
    def loss(logits, labels):
        return nn.ctc_loss(logits, FRAME_PADDINGS, labels, labels < 0)[:5].sum()

    logits, labels = (
        np.stack([LOGITS, -LOGITS]),
        np.stack([LABELS, np.where(LABELS < 0, -1, 3 - LABELS)]),
    )
    values, gradients = ftrans.vmap(ftrans.value_and_grad(loss))(logits, labels)
    for i in range(2):
        value, gradient = ftrans.value_and_grad(loss)(logits[i], labels[i])
        assert_allclose(values[i], value)
        assert_allclose(gradients[i], gradient, atol=1e-12)


def test_any_class_can_be_the_blank_and_any_frame_padding():
    paddings, labels = np.array([[0, 1, 0, 0, 0]]), np.array([[0, 0]])
    loss = nn.ctc_loss(np.roll(LOGITS[:1], -1, 2), paddings, labels, [[0, 0]], blank_id=2)
    assert_allclose(loss, by_enumeration(LOGITS[0, [0, 2, 3, 4]], [1, 1])[0])


def test_bad_input():
    for label in 3, -1:
        with pytest.raises(IndexError, match=f"label {label} "):
            nn.ctc_loss(LOGITS[:1], FRAME_PADDINGS[:1], [[label]], [[0]])
    with pytest.raises(ValueError, match=r"\(7, 5, 3\) and \(5, 7\)"):
        nn.ctc_loss(LOGITS, FRAME_PADDINGS.T, LABELS, LABELS < 0)
    with pytest.raises(IndexError, match="blank_id"):
        nn.ctc_loss(LOGITS, FRAME_PADDINGS, LABELS, LABELS < 0, blank_id=3)


@pytest.mark.parametrize("cost_first", [True, False])
def test_cost_and_gradient_programs_do_not_affect_each_other(cost_first):
    def cost(logits):
        return losses(logits)[1]

    functions = [cost, ftrans.grad(cost)][:: 1 if cost_first else -1]
    programs = [ftrans.jit(function) for function in functions]
    for scale in 1, 2, 3:
        results = [program(scale * LOGITS) for program in programs]
        value, gradient = results[:: 1 if cost_first else -1]
        expected = by_enumeration(scale * LOGITS[1], EXAMPLES[1][0])
        assert_allclose(value, expected[0])
        assert_allclose(gradient[1], expected[1], atol=1e-12)


def test_the_cost_alone_does_none_of_the_gradients_work():
    both = ftrans.value_and_grad(total)
    cost, unused, full = (
        len(ftrans.debug.explain(f, LOGITS).kernels) for f in (total, lambda x: both(x)[0], both)
    )
    assert max(cost, unused) < full


def test_greedy_decoding():
    logits = np.eye(4)[[[1, 1, 0, 1, 2, 2], [0, 3, 2, 3, 0, 1], [0, 0, 0, 0, 0, 0]]]
    paddings = np.zeros((3, 6))
    paddings[1, [2, 5]] = 1
    labels, lengths = ftrans.jit(nn.ctc_greedy_decode)(logits, paddings)
    assert_array_equal(lengths, [3, 1, 0])
    assert_array_equal(labels, [[1, 1, 2, -1, -1, -1], [3] + [-1] * 5, [-1] * 6])
    assert_array_equal(nn.ctc_greedy_decode(logits, blank_id=1)[1], [2, 5, 1])


@pytest.mark.peers
def test_long_float32_sequences_agree_with_pytorch_in_float64():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    logits, labels = np.float32(3 * rng.normal(size=(3, 300, 6))), rng.integers(1, 6, (3, 50))
    frames, lengths = np.array([300, 120, 200]), np.array([50, 50, 7])
    paddings = np.arange(300) >= frames[:, None], np.arange(50) >= lengths[:, None]
    value, gradient = ftrans.value_and_grad(
        lambda x: nn.ctc_loss(x, paddings[0], labels, paddings[1]).sum()
    )(logits)
    x = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    rest = map(torch.tensor, (labels, frames, lengths))
    theirs = torch.nn.functional.ctc_loss(x.log_softmax(2).transpose(0, 1), *rest, reduction="sum")
    theirs.backward()
    assert_allclose(value, theirs.item(), rtol=1e-5)
    assert_allclose(gradient, x.grad, atol=5e-4)


@pytest.mark.parametrize(
    ("labels", "error", "text"),
    [
        ([[1], [1]], ValueError, r"\[batch, length\]"),
        ([[1.0]], TypeError, "integer labels"),
    ],
)
def test_unfit_labels_are_refused(labels, error, text):
    with pytest.raises(error, match=text):
        nn.ctc_loss(np.zeros((1, 2, 3)), [[0, 0]], labels, np.zeros_like(labels))


def test_the_blank_may_be_a_class_that_the_labels_dtype_cannot_hold():
    # Both frames are uniform, and one label has three alignments in two frames.
    loss = nn.ctc_loss(np.zeros((1, 2, 300)), [[0, 0]], np.uint8([[7, 0]]), [[0, 1]], blank_id=299)
    np.testing.assert_allclose(loss, [np.log(300**2 / 3)])
