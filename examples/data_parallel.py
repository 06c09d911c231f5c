"""Train one classifier on several processes, each of which takes a share of every batch.

    mpiexec -n 2 python examples/data_parallel.py --steps 100
    mpiexec -n 3 python examples/data_parallel.py --steps 300   # resumes at step 100

It also runs without `mpiexec`. The result is the same, up to rounding, for any number of
processes that divides the batch.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import distributed, lax, nn, optim

BATCH_SIZE, CLASSES, WIDTHS = 240, 4, (2, 64, 64, 4)
optimizer = optim.adam(0.01)


def spirals(seed, count):
    """Points on interleaved spirals, and the arm of each. One seed gives all processes the same."""
    rng = np.random.default_rng(seed)
    labels, radius = rng.integers(CLASSES, size=count), rng.uniform(0.2, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + rng.normal(0, 0.15, count)
    points = 2 * radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return points.astype(np.float32), labels.astype(np.int32)


def initial_params(rng):
    return [
        {"w": jnp.array(rng.normal(0, (2 / m) ** 0.5, (m, n)), jnp.float32), "b": jnp.zeros(n)}
        for m, n in itertools.pairwise(WIDTHS)
    ]


def predict(params, x):
    for layer in params[:-1]:
        x = jnp.tanh(x @ layer["w"] + layer["b"])
    return x @ params[-1]["w"] + params[-1]["b"]


def loss(params, points, labels):
    log_probabilities = nn.log_softmax(predict(params, points))
    return -jnp.mean(log_probabilities[jnp.arange(len(labels)), labels])


def step(state, batch):
    params, moments = state
    # The loss and all the gradients travel as one message.
    value, gradient = lax.pmean(ftrans.value_and_grad(loss)(params, *batch), "batch")
    updates, moments = optimizer.update(gradient, moments, params)
    return (optim.apply_updates(params, updates), moments), value


# The state is the same everywhere, so it needs no mapped axis, going in or coming out.
parallel_step = ftrans.pmap(step, "batch", in_axes=(None, 0), out_axes=None, donate_argnums=0)


def report(text):
    if ftrans.process_index() == 0:
        print(text, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    parser.add_argument("--steps", type=int, help="the step at which to stop")
    parser.add_argument("--output", type=Path, default=Path("output"))
    options = parser.parse_args()
    steps = options.steps or (60 if options.quick else 300)
    checkpoint = options.output / "data_parallel.safetensors"

    distributed.initialize()
    params = initial_params(np.random.default_rng(ftrans.process_index()))
    saved = {"step": 0, "state": (params, optimizer.init(params))}
    if ftrans.process_index() == 0:
        options.output.mkdir(parents=True, exist_ok=True)
        if checkpoint.exists():
            saved = ftrans.load(checkpoint, like=saved)
    # Only process 0 needs to see the file.
    saved = distributed.broadcast(saved)
    state, start = saved["state"], saved["step"]
    verb = f"Resuming {checkpoint}" if start else "Starting"
    report(f"{verb} at step {start} of {steps}. Processes: {ftrans.process_count()}")

    for number in range(start + 1, steps + 1):
        state, value = parallel_step(state, distributed.shard(spirals(number, BATCH_SIZE)))
        if number % 50 == 0 or number == steps:
            distributed.save(checkpoint, {"step": number, "state": state})
            report(f"step {number:4}  loss {float(value):.4f}")

    points, labels = spirals(0, 2000)
    accuracy = jnp.mean(jnp.argmax(predict(state[0], points), axis=1) == labels)
    report(f"{float(accuracy):.1%} of {len(labels)} new points are classified correctly")


if __name__ == "__main__":
    main()
