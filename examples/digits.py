"""Train a classifier on scikit-learn's handwritten digits, with `jit(value_and_grad(loss))`."""

import argparse
import itertools
import time

import numpy as np
from sklearn.datasets import load_digits

import ftrans
import ftrans.numpy as jnp
from ftrans import nn

BATCH_SIZE, LEARNING_RATE, MOMENTUM = 64, 0.05, 0.9


def load(rng):
    """Four fifths of the 8 x 8 images to train on, and the rest held out."""
    images, labels = load_digits(return_X_y=True)
    images, labels = (images / 16).astype(np.float32), labels.astype(np.int32)
    held_out, training = np.split(rng.permutation(len(labels)), [len(labels) // 5])
    return (images[training], labels[training]), (images[held_out], labels[held_out])


def initial_params(rng, widths=(64, 128, 64, 10)):
    shapes = list(itertools.pairwise(widths))
    return {
        "W": [jnp.array(rng.normal(0, (2 / m) ** 0.5, (m, n)), jnp.float32) for m, n in shapes],
        "b": [jnp.zeros(n) for _, n in shapes],
    }


def predict(params, x):
    for w, b in zip(params["W"][:-1], params["b"][:-1], strict=True):
        x = nn.relu(x @ w + b)
    return x @ params["W"][-1] + params["b"][-1]


def loss(params, images, labels):
    log_probabilities = nn.log_softmax(predict(params, images))
    return -jnp.mean(log_probabilities[jnp.arange(len(labels)), labels])


loss_and_gradient = ftrans.jit(ftrans.value_and_grad(loss))


@ftrans.jit
def descend(params, velocity, gradient):
    velocity = ftrans.tree.map(lambda v, g: MOMENTUM * v + g, velocity, gradient)
    return ftrans.tree.map(lambda p, v: p - LEARNING_RATE * v, params, velocity), velocity


@ftrans.jit
def accuracy(params, images, labels):
    return jnp.mean(jnp.argmax(predict(params, images), axis=1) == labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for fewer epochs")
    epochs = 12 if parser.parse_args().quick else 30
    rng = np.random.default_rng(0)
    (images, labels), held_out = load(rng)
    params = initial_params(rng)
    velocity = ftrans.tree.map(jnp.zeros_like, params)
    start = time.perf_counter()
    for epoch in range(1, epochs + 1):
        order, losses = rng.permutation(len(labels)), []
        for batch in order[: len(order) // BATCH_SIZE * BATCH_SIZE].reshape(-1, BATCH_SIZE):
            value, gradient = loss_and_gradient(params, images[batch], labels[batch])
            params, velocity = descend(params, velocity, gradient)
            losses.append(float(value))
        score = float(accuracy(params, *held_out))
        print(
            f"epoch {epoch:2}/{epochs}  loss {np.mean(losses):.4f}  held-out accuracy {score:.1%}"
        )
    elapsed = time.perf_counter() - start
    print(f"{score:.1%} of {len(held_out[1])} held-out digits, in {elapsed:.2f} s with compiling")
    if score < 0.96:
        raise SystemExit("The classifier should reach 96%.")


if __name__ == "__main__":
    main()
