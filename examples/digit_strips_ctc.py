"""Read strips of handwritten digits, column by column, with a recurrent network and CTC.

The network is told which digits a strip holds, but not where. The test strips are made of images
that training never sees.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import ftrans
import ftrans.numpy as jnp
from ftrans import nn, optim, random

SIDE, MOST_DIGITS, WIDEST_GAP, BLANK = 8, 5, 2, 10
COLUMNS = MOST_DIGITS * (SIDE + WIDEST_GAP)

model = nn.DAG(
    nodes={
        "features": nn.Sequential(nn.Conv(SIDE, 64, (5,), stride=2), nn.relu, nn.Dropout(0.1)),
        "rightwards": nn.LSTM(64, 48),
        "leftwards": nn.LSTM(64, 48, reverse=True),
        "both": lambda *outputs: jnp.concatenate(outputs, -1),
        "classes": nn.Linear(96, BLANK + 1),
    },
    edges=[("features", "rightwards", "both", "classes"), ("features", "leftwards", "both")],
    inputs="features",
    outputs="classes",
)


def make_strips(rng, images, digits, count):
    """Strips of `[COLUMNS, SIDE]`, their frame paddings, and their labels padded with -1."""
    strips = np.zeros((count, COLUMNS, SIDE), np.float32)
    labels, widths = np.full((count, MOST_DIGITS), -1, np.int32), np.zeros(count, int)
    for row in range(count):
        for place, pick in enumerate(rng.integers(len(images), size=rng.integers(MOST_DIGITS) + 1)):
            widths[row] += SIDE + rng.integers(WIDEST_GAP + 1)
            strips[row, widths[row] - SIDE : widths[row]] = images[pick].T
            labels[row, place] = digits[pick]
    # The convolution's stride leaves one frame for two columns.
    return strips, np.arange(0, COLUMNS, 2) >= widths[:, None], labels


def train(params, next_batch, steps):
    optimizer = optim.chain(
        optim.clip_by_global_norm(1.0), optim.adamw(optim.cosine_decay_schedule(1e-2, steps))
    )

    def loss(params, key, strips, paddings, labels):
        logits = model(params, strips, key=key, training=True)
        return nn.ctc_loss(logits, paddings, labels, labels < 0, BLANK).mean()

    @ftrans.jit
    def step(params, moments, number, batch):
        value, grads = ftrans.value_and_grad(loss)(params, random.key(number), *batch)
        updates, moments = optimizer.update(grads, moments, params)
        return optim.apply_updates(params, updates), moments, value

    moments, losses = optimizer.init(params), []
    for number in (progress := trange(1, steps + 1, unit="step")):
        params, moments, value = step(params, moments, number, next_batch())
        losses.append(float(value))
        progress.set_postfix(loss=losses[-1], refresh=False)
    return params, losses


@ftrans.jit
def read(params, strips, paddings):
    return nn.ctc_greedy_decode(model(params, strips), paddings, BLANK)[0]


def as_text(labels):
    return ["".join(str(digit) for digit in row if digit >= 0) for row in labels.tolist()]


def edit_distance(first, second):
    costs = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        diagonal, costs[0] = costs[0], i
        for j, b in enumerate(second, 1):
            diagonal, costs[j] = costs[j], min(costs[j] + 1, costs[j - 1] + 1, diagonal + (a != b))
    return costs[-1]


def plot(losses, strips, readings, truths, path):
    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subfigures(1, 2)
    axes = left.subplots()
    axes.semilogy(losses)
    axes.set(xlabel="step", ylabel="CTC loss")
    for row, axes in enumerate(right.subplots(4)):
        axes.imshow(strips[row].T, cmap="gray_r")
        axes.set(title=f"read {readings[row]}, truth {truths[row]}", xticks=[], yticks=[])
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--quick", action="store_true", help="take only a few steps")
    parser.add_argument("--output", type=Path, default=Path("output"))
    args = parser.parse_args()

    data, rng = load_digits(), np.random.default_rng(0)
    images, test_images, digits, test_digits = train_test_split(
        data.images / 16, data.target, test_size=0.2, random_state=0
    )
    print(model)
    params, losses = train(
        model.init(random.key(0)),
        lambda: make_strips(rng, images, digits, 32),
        3 if args.quick else args.steps,
    )
    strips, paddings, labels = make_strips(rng, test_images, test_digits, 8 if args.quick else 1000)
    readings, truths = as_text(read(params, strips, paddings)), as_text(labels)
    errors = sum(map(edit_distance, readings, truths)) / sum(map(len, truths))
    print(f"character error on held-out images: {errors:.2%}")
    args.output.mkdir(parents=True, exist_ok=True)
    plot(losses, strips, readings, truths, args.output / "digit_strips_ctc.png")


if __name__ == "__main__":
    main()
