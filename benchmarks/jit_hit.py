"""The time of a `jit` hit on small arrays, beside JAX: `python benchmarks/jit_hit.py`."""

import importlib
import timeit

import numpy as np


def cases(library):
    x = library.numpy.ones(8)
    tree = {f"leaf {number}": x + number for number in range(20)}
    add_one = library.jit(lambda tree: library.tree.map(lambda leaf: leaf + 1, tree))
    return {
        "1 leaf": (library.jit(lambda x: x + 1), x),
        "1 NumPy leaf": (library.jit(lambda x: x + 1), np.ones(8, np.float32)),
        "20 leaves in, 20 out": (add_one, tree),
    }


def microseconds(library, function, argument, calls=2000):
    def run():
        for _ in range(calls):
            result = function(argument)
        library.block_until_ready(result)

    run()
    return min(timeit.repeat(run, number=1, repeat=15)) / calls * 1e6


def main():
    ftrans, jax = map(importlib.import_module, ("ftrans", "jax"))
    print(f"{'':22}{'ftrans':>10}{'JAX':>11}{'ratio':>7}")
    for (name, ours), theirs in zip(cases(ftrans).items(), cases(jax).values(), strict=True):
        a, b = microseconds(ftrans, *ours), microseconds(jax, *theirs)
        print(f"{name:22}{a:7.2f} µs{b:8.2f} µs{b / a:7.1f}")


if __name__ == "__main__":
    main()
