"""A compiled CTC cost and a compiled cost with gradient, side by side.

Neither affects the other, and the program that returns only the cost does none of the gradient's
work, even when it is written with `value_and_grad`.
"""

import argparse

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import nn


def cost(logits, labels):
    return nn.ctc_loss(logits, jnp.zeros(logits.shape[:2]), labels, labels == 0).mean()


cost_and_gradient = ftrans.value_and_grad(cost)


def gradient_unused(logits, labels):
    return cost_and_gradient(logits, labels)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    parser.add_argument("--output", help="unused: this example writes no file")
    steps = 2 if parser.parse_args().quick else 8

    logits = np.random.default_rng(0).normal(size=(2, 12, 5)).astype(np.float32)
    labels = np.int32([[1, 2, 2, 4], [3, 1, 0, 0]])
    train, test = ftrans.jit(cost_and_gradient), ftrans.jit(cost)
    for _ in range(steps):
        tested = test(logits, labels)
        trained, gradient = train(logits, labels)
        print(
            f"cost {tested:.4f} alone, {trained:.4f} with a gradient of {abs(gradient).sum():.4f}"
        )
        logits = logits - 2 * gradient
    for name, f in [
        ("cost", cost),
        ("gradient unused", gradient_unused),
        ("cost and gradient", cost_and_gradient),
    ]:
        print(f"{name}: {len(ftrans.debug.explain(f, logits, labels).kernels)} kernels")


if __name__ == "__main__":
    main()
