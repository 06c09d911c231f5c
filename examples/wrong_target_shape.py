"""A target of the wrong shape raises an ordinary error, and training goes on."""

import argparse

import ftrans
import ftrans.numpy as jnp
from ftrans import nn, random

model = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 3))


@ftrans.jit(static_argnums=0)
def step(loss, params, x, target):
    value, grads = ftrans.value_and_grad(lambda p: loss(model(p, x), target))(params)
    return ftrans.tree.map(lambda p, g: p - 0.1 * g, params, grads), value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    parser.add_argument("--output", help="unused: this example writes no file")
    steps = 10 if parser.parse_args().quick else 100

    x, target = random.normal(random.key(0), (3, 3)), jnp.eye(3)
    for loss in nn.cross_entropy, nn.mse_loss:
        params, first = step(loss, model.init(random.key(1)), x, target)
        try:
            step(loss, params, x, jnp.ones((3, 4)))
        except ValueError as error:
            print(f"ValueError: {error}")
        for _ in range(steps):
            params, last = step(loss, params, x, target)
        print(f"{loss.__name__} fell from {first:.4f} to {last:.4f}\n")
    try:
        step(nn.cross_entropy, params, x, jnp.array([0, 1, -1]))
    except IndexError as error:
        print(f"IndexError: {error}")


if __name__ == "__main__":
    main()
