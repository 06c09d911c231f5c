"""Train a layer whose weights are split over the processes, so that none holds them all.

    mpiexec -n 2 python examples/split_layer.py

Each process owns some of the hidden units: those columns of the first matrix and those rows of
the second. All see the whole batch, and one `psum` adds up their parts of the prediction.
"""

import argparse

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import distributed, lax, random

INPUTS, HIDDEN, OUTPUTS, LEARNING_RATE = 8, 240, 2, 0.02


def initial_units(numbers):
    """Each unit has a key of its own, so the network does not depend on how it is split."""

    def unit(number):
        first, second = random.split(random.fold_in(random.key(0), number))
        return {
            "in": random.normal(first, (INPUTS,)) / INPUTS**0.5,
            "out": random.normal(second, (OUTPUTS,)) / HIDDEN**0.5,
        }

    return ftrans.vmap(unit)(numbers)


def loss(units, x, y):
    prediction = lax.psum(jnp.tanh(x @ units["in"].T) @ units["out"], "units")
    return jnp.mean((prediction - y) ** 2)


def step(units, x, y):
    value, gradient = ftrans.value_and_grad(loss)(units, x, y)
    # Inside a map, `grad` differentiates the sum of every member's loss: here, so many copies.
    rate = LEARNING_RATE / lax.axis_size("units")
    return ftrans.tree.map(lambda w, g: w - rate * g, units, gradient), value


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    steps = 100 if parser.parse_args().quick else 1000

    distributed.initialize()
    x = np.random.default_rng(0).normal(size=(256, INPUTS)).astype(np.float32)
    y = np.stack([np.sin(x[:, 0]) + x[:, 1], np.tanh(x[:, 2] - x[:, 3])], axis=1)
    units = ftrans.pmap(initial_units)(distributed.shard(jnp.arange(HIDDEN)))
    parallel_step = ftrans.pmap(step, "units", in_axes=(0, None, None), out_axes=(0, None))

    if ftrans.process_index() == 0:
        print(f"Each process holds {units['in'].shape[1]} of the {HIDDEN} hidden units.")
    for number in range(steps + 1):
        units, value = parallel_step(units, x, y)
        if number % (steps // 5) == 0 and ftrans.process_index() == 0:
            print(f"step {number:4}  loss {float(value):.6f}")


if __name__ == "__main__":
    main()
