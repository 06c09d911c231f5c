"""Check a loss's first and second derivatives, through a broadcast, against finite differences."""

import argparse
from functools import partial

import numpy as np

import ftrans.numpy as jnp
from ftrans import nn
from ftrans.testing import check_grads


def loss(x, j, *, target, reduction):
    return nn.cross_entropy(j * jnp.log(jnp.exp(x) + 1), target, reduction=reduction)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="check only the mean")
    parser.add_argument("--output", help="unused: this example writes no file")
    reductions = ["mean"] if parser.parse_args().quick else ["mean", "sum"]

    rng = np.random.default_rng(0)
    x, j, target = rng.normal(size=(15, 1)), np.arange(5.0), rng.integers(0, 5, 15)
    for reduction in reductions:
        f = partial(loss, target=target, reduction=reduction)
        for role, g, args in ("differentiated", f, (x, j)), ("constant", partial(f, j=j), (x,)):
            report = check_grads(g, args, order=2, eps=1e-6, atol=1e-5)
            print(f"{reduction}, j {role}: largest error {report.max_absolute_error:.1e}")


if __name__ == "__main__":
    main()
