"""Faults that other libraries have had: losses and float32 accuracy.

Every expected value comes from mathematics, NumPy or float64 finite differences.
"""

import itertools

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import nn
from ftrans.scipy import special
from tests.support.exactness import arr, close, finite_differences, plain_and_jit


def test_cross_entropy_with_masked_logits():
    """Masked logits: a long run of -inf before the first finite class gives NaN."""
    logits = np.full((3, 1000), -np.inf)
    logits[0, -3:] = [1, 2, 3]
    logits[1, 600] = -50
    logits[2, [0, 999]] = [200, 198]
    labels = np.array([998, 600, 999], np.int32)
    rows = np.arange(3, dtype=np.int32)
    p = np.exp(logits - logits.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    want_loss = -np.log(p[rows, labels]).sum()
    want_grad = p - (np.arange(1000) == labels[:, None])
    losses = [
        lambda z: -jnp.sum(nn.log_softmax(z, axis=-1)[rows, labels]),
        lambda z: jnp.sum(special.logsumexp(z, axis=-1) - z[rows, labels]),
    ]
    for loss in losses:
        for run in plain_and_jit(ftrans.value_and_grad(loss)):
            value, grad = run(arr(logits, np.float32))
            close(value, want_loss, np.float32, atol=1e-4)
            close(grad, want_grad, np.float32, atol=1e-4)
            assert not np.asarray(grad)[np.isinf(logits)].any()


def ctc_by_enumeration(logits, label):
    """Minus the log of the total probability of the paths that spell `label`; blank is 0."""
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    frames, classes = p.shape
    total = sum(
        p[np.arange(frames), path].prod()
        for path in itertools.product(range(classes), repeat=frames)
        if [c for c, _ in itertools.groupby(path) if c != 0] == label
    )
    return -np.log(total) if total else np.inf


def test_ctc_repeated_and_too_long_labels():
    """CTC: a repeated label needs a blank between; with no alignment, +inf and zero gradient."""
    examples = [([1, 1], 3), ([2, 2, 1], 5), ([1, 2], 2), ([1, 1], 2), ([1, 2, 1], 2)]
    logits = np.random.default_rng(2).normal(size=(5, 5, 3))
    labels = arr([label + [0] * (3 - len(label)) for label, _ in examples], np.int32)
    label_paddings = arr([np.arange(3) >= len(label) for label, _ in examples], np.float64)
    logit_paddings = arr([np.arange(5) >= frames for _, frames in examples], np.float64)
    want_losses, want_grad = np.zeros(5), np.zeros_like(logits)
    for b, (label, frames) in enumerate(examples):
        want_losses[b] = ctc_by_enumeration(logits[b, :frames], label)
        if np.isfinite(want_losses[b]):
            want_grad[b, :frames] = finite_differences(
                lambda z, label=label: ctc_by_enumeration(z, label), logits[b, :frames]
            )

    def total(z):
        losses = nn.ctc_loss(z, logit_paddings, labels, label_paddings)
        return jnp.sum(losses), losses

    for run in plain_and_jit(ftrans.grad(total, has_aux=True)):
        grad, losses = run(arr(logits, np.float64))
        close(losses[:3], want_losses[:3])
        close(grad[:3], want_grad[:3], atol=1e-7)
        close(losses[3:], [np.inf, np.inf], note="no alignment")
        close(grad[3:], np.zeros((2, 5, 3)), atol=0, note="no alignment")


def test_long_float32_sums():
    """Accumulation: one running float32 total drifts over millions of terms."""
    x = (0.1 + 1e-4 * np.random.default_rng(3).random((2_000_000, 2))).astype(np.float32)
    reductions = {
        "sum": lambda xp, v: xp.sum(v),
        "mean of squares": lambda xp, v: xp.mean(v * v),
        "column sums": lambda xp, v: xp.sum(v, axis=0),
    }
    for name, reduce in reductions.items():
        want = reduce(np, x.astype(np.float64))
        for run in plain_and_jit(lambda v, reduce=reduce: reduce(jnp, v)):
            close(run(arr(x, np.float32)), want, np.float32, rtol=2e-5, note=name)
