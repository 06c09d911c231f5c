"""Train with NumPy arrays that change in place, and get the same steps however the code is run.

A compiler that cached a value from one call, or ran a backward step before its forward step,
would be right on the first step here and wrong from the second on.
"""

import argparse
import itertools

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import nn


def hidden(params, x):
    return jnp.tanh(jnp.tanh(x @ params["W"][0]) @ params["W"][1])


def loss_by_logsumexp(params, x, labels):
    h = hidden(params, x)
    return jnp.mean(nn.logsumexp(h, axis=1) - jnp.sum(h * nn.one_hot(labels, 10), axis=1))


def loss_by_likelihood(params, x, labels):
    return -jnp.mean(nn.log_softmax(hidden(params, x))[jnp.arange(len(labels)), labels])


def problem():
    rng = np.random.default_rng(0)
    params = {"W": [rng.standard_normal((50, 50)), rng.standard_normal((50, 10))]}
    return params, rng.standard_normal((100, 50)), rng.integers(0, 10, 100)


def train(loss, use_jit, make_once, steps=10):
    """The loss and the gradients at each step."""
    params, x, labels = problem()
    f = ftrans.jit(loss) if use_jit else loss

    def differentiated():
        return ftrans.jit(ftrans.grad(f)) if use_jit else ftrans.grad(f)

    df, history = differentiated(), []
    for _ in range(steps):
        gradient = (df if make_once else differentiated())(params, x, labels)
        history.append((f(params, x, labels), *gradient["W"]))
        for weights, slope in zip(params["W"], gradient["W"], strict=True):
            weights -= 0.5 * np.asarray(slope)
    return history


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    steps = 3 if parser.parse_args().quick else 10
    reference = train(loss_by_logsumexp, False, False, steps)
    print("losses:", *(f"{step[0]:.4f}" for step in reference))
    print(f"{'loss':20}{'jit':7}{'grad made':13}largest difference at any step")
    losses = (loss_by_logsumexp, loss_by_likelihood)
    for loss, use_jit, make_once in itertools.product(losses, (False, True), (True, False)):
        history = train(loss, use_jit, make_once, steps)
        differences = ftrans.tree.map(lambda a, b: jnp.max(jnp.abs(a - b)), history, reference)
        largest = np.max(ftrans.tree.leaves(differences))
        made = "once" if make_once else "each step"
        print(f"{loss.__name__:20}{use_jit!s:7}{made:13}{largest:.1e}")
        if not largest < 1e-10:
            raise SystemExit("These should differ by rounding alone.")


if __name__ == "__main__":
    main()
