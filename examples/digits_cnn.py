"""Train a convolutional network on handwritten digits, with a checkpoint after each epoch.

Stop it at any time. With `--resume` it goes on to the same bits as an unbroken run.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import ftrans
from ftrans import nn, optim, random

BATCH = 64
model = nn.Sequential(
    nn.Conv(1, 32, 3, use_bias=False),
    nn.BatchNorm(32),
    nn.relu,
    nn.Conv(32, 64, 3),
    nn.relu,
    nn.MaxPool(2),
    nn.Flatten(),
    nn.Dropout(0.4),
    nn.Linear(4 * 4 * 64, 10),
)
optimizer = optim.adamw(optim.exponential_decay(3e-3, 100, 0.5))


def start():
    """Everything that training depends on, as one pytree."""
    init_key, key = random.split(random.key(0))
    params = model.init(init_key)
    return {
        "params": params,
        "statistics": model.init_state(),
        "optimizer": optimizer.init(params),
        "key": key,
        "epoch": np.zeros((), np.int32),
    }


@ftrans.jit
def step(run, images, labels):
    key, dropout_key = random.split(run["key"])

    def loss(params):
        logits, statistics = model.apply(
            params, images, key=dropout_key, state=run["statistics"], training=True
        )
        return nn.cross_entropy(logits, labels, label_smoothing=0.05), statistics

    (value, statistics), grads = ftrans.value_and_grad(loss, has_aux=True)(run["params"])
    updates, moments = optimizer.update(grads, run["optimizer"], run["params"])
    params = optim.apply_updates(run["params"], updates)
    changes = {"params": params, "statistics": statistics, "optimizer": moments, "key": key}
    return run | changes, value


@ftrans.jit
def accuracy(run, images, labels):
    return (model(run["params"], images, state=run["statistics"]).argmax(-1) == labels).mean()


def plot(history, path):
    figure = Figure(figsize=(8, 3), layout="constrained")
    epochs, *curves = zip(*history, strict=True)
    names = "training loss", "held-out accuracy"
    for axes, curve, name in zip(figure.subplots(1, 2), curves, names, strict=True):
        axes.plot(epochs, curve, marker=".")
        axes.set(xlabel="epoch", ylabel=name)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, help="in all, resumed ones included (default: 15)")
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint")
    parser.add_argument("--quick", action="store_true", help="one epoch on a few images")
    parser.add_argument("--output", type=Path, default=Path("output"))
    args = parser.parse_args()
    checkpoint = args.output / "digits_cnn.safetensors"
    if args.resume and not checkpoint.exists():
        parser.error(f"there is no checkpoint at {checkpoint}")
    args.output.mkdir(parents=True, exist_ok=True)

    digits = load_digits()
    pixels = (digits.images[..., None] / 16).astype(np.float32)
    images, test_images, labels, test_labels = train_test_split(
        pixels, digits.target.astype(np.int32), test_size=0.2, random_state=0
    )
    batches = 2 if args.quick else len(images) // BATCH
    print(model)
    run = ftrans.load(checkpoint, like=start()) if args.resume else start()
    done, epochs, history = int(run["epoch"]), args.epochs or (1 if args.quick else 15), []
    progress = tqdm(range(done, epochs), initial=done, total=epochs, unit="epoch")
    for epoch in progress:
        order, losses = np.random.default_rng(epoch).permutation(len(images)), []
        for rows in order[: batches * BATCH].reshape(batches, BATCH):
            run, loss = step(run, images[rows], labels[rows])
            losses.append(float(loss))
        run["epoch"] += 1
        ftrans.save(checkpoint, run)
        history.append((epoch + 1, np.mean(losses), float(accuracy(run, test_images, test_labels))))
        progress.set_postfix(loss=history[-1][1], accuracy=history[-1][2])
    if history:
        plot(history, args.output / "digits_cnn.png")
    print(f"held-out accuracy: {accuracy(run, test_images, test_labels):.2%}")


if __name__ == "__main__":
    main()
