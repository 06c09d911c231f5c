"""The fault that ftrans exists to rule out: compiled code that is wrong from its second call on."""

import numpy as np
import pytest

from examples import in_place_sgd


def backpropagation(steps):
    """The same training in NumPy, with the derivatives worked out by hand."""
    params, x, labels = in_place_sgd.problem()
    first, second = params["W"]
    target = np.eye(10)[labels]
    for _ in range(steps):
        a = np.tanh(x @ first)
        h = np.tanh(a @ second)
        p = np.exp(h) / np.exp(h).sum(axis=1, keepdims=True)
        delta = (p - target) / len(x) * (1 - h * h)
        slopes = x.T @ (delta @ second.T * (1 - a * a)), a.T @ delta
        yield -np.mean(np.log(p[target == 1])), *slopes
        first, second = first - 0.5 * slopes[0], second - 0.5 * slopes[1]


@pytest.mark.parametrize("loss", [in_place_sgd.loss_by_logsumexp, in_place_sgd.loss_by_likelihood])
@pytest.mark.parametrize("use_jit", [False, True])
@pytest.mark.parametrize("make_once", [False, True])
def test_every_step_is_right(loss, use_jit, make_once):
    history = in_place_sgd.train(loss, use_jit, make_once)
    for found, expected in zip(history, backpropagation(10), strict=True):
        for x, y in zip(found, expected, strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-9, atol=1e-12)
    assert history[-1][0] < history[0][0]
