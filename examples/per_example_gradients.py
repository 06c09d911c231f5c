"""Find mislabelled data by the size of each example's own gradient, with `jit(vmap(grad))`."""

import argparse

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import lax, nn


def loss(params, x, label):
    """The loss of one example. No batch axis appears anywhere."""
    logits = jnp.tanh(x @ params["hidden"]) @ params["output"]
    return -nn.log_softmax(logits)[label]


per_example_gradients = ftrans.vmap(ftrans.grad(loss), in_axes=(None, 0, 0))


def norms(gradients):
    return jnp.sqrt(sum(jnp.sum(g * g, axis=(1, 2)) for g in ftrans.tree.leaves(gradients)))


@ftrans.jit
def train(params, xs, labels, steps):
    """Clipping each example's gradient keeps any one label from having much influence."""

    def step(_, params):
        gradients = per_example_gradients(params, xs, labels)
        scale = 1 / jnp.maximum(norms(gradients), 1)[:, None, None]
        return ftrans.tree.map(lambda p, g: p - jnp.mean(g * scale, axis=0), params, gradients)

    params = lax.fori_loop(0, steps, step, params)
    return norms(per_example_gradients(params, xs, labels))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use less data")
    count, wrong = (200, 5) if parser.parse_args().quick else (2000, 40)
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, count, np.int32)
    xs = (rng.normal(size=(4, 16))[labels] + 0.5 * rng.normal(size=(count, 16))).astype(np.float32)
    labels[:wrong] = (labels[:wrong] + 1) % 4
    params = {
        "hidden": jnp.array(rng.normal(0, 0.2, (16, 32)), jnp.float32),
        "output": jnp.zeros((32, 4)),
    }
    sizes = np.asarray(train(params, xs, labels, 50))
    found = np.sum(np.argsort(-sizes)[:wrong] < wrong)
    print(
        f"median gradient norm of the {count - wrong} right labels: {np.median(sizes[wrong:]):.3f}"
    )
    print(f"median gradient norm of the {wrong} wrong labels: {np.median(sizes[:wrong]):.3f}")
    print(f"{found} of the {wrong} largest gradients belong to a wrong label")
    if found < 0.9 * wrong:
        raise SystemExit("Nearly all of them should.")


if __name__ == "__main__":
    main()
