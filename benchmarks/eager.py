"""Time eager operations on small arrays against JAX, and eager `grad` against HIPS autograd.

Run it as `python benchmarks/eager.py`. Each figure is the best of many short runs, taken in turn.
"""

import argparse
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import autograd
import autograd.numpy
import jax
import numpy as np

import ftrans

OPERATIONS = [
    "a + b",
    "a * 2.0",
    "2.0 * a",
    "a + row",
    "a ** 2",
    "-a",
    "a > b",
    "jnp.sin(a)",
    "jnp.add(a, b)",
    "jnp.maximum(a, 0)",
    "jnp.where(mask, a, b)",
    "jnp.sum(a)",
    "a.max(axis=1)",
    "a.mean(axis=0)",
    "a @ b",
    "jnp.dot(a, row)",
    "a.reshape(-1)",
    "a.T",
    "a.astype('int32')",
    "jnp.concatenate([a, b])",
    "jnp.zeros((8, 8))",
    "a[2]",
    "a[1:5, ::2]",
    "a[rows]",
    "a.at[2].set(1.0)",
    "a.at[rows].add(1.0)",
]


def operands(jnp: Any) -> dict[str, Any]:
    a, b = np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32)
    arrays = {"a": a, "b": b, "row": a[0], "mask": a > 0, "rows": np.int32([1, 5, 2])}
    return {"jnp": jnp} | {name: jnp.asarray(array) for name, array in arrays.items()}


def chain(jnp: Any) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        for _ in range(20):
            x = jnp.sin(x) * 1.1 + x * x * 0.1
        return jnp.sum(x)

    return function


def network(jnp: Any) -> Callable[[Any], Any]:
    def function(weights: Any) -> Any:
        x = weights
        for _ in range(10):
            x = jnp.tanh(jnp.dot(x, weights) + 0.1)
        return jnp.mean(x**2)

    return function


def best(timers: Sequence[timeit.Timer], rounds: int) -> list[float]:
    """Microseconds a call for each timer. Runs of about a millisecond dodge other processes."""
    counts = [max(1, int(1e-3 / min(timer.repeat(3, 1)))) for timer in timers]
    pairs = list(zip(timers, counts, strict=True))
    times = [[timer.timeit(count) / count for timer, count in pairs] for _ in range(rounds)]
    return list(1e6 * np.min(times, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds

    print(f"{'operation':26}{'ftrans µs':>10}{'JAX µs':>10}{'speed-up':>10}")
    namespaces, ratios = [operands(ftrans.numpy), operands(jax.numpy)], []
    for text in OPERATIONS:
        ours, theirs = best([timeit.Timer(text, globals=names) for names in namespaces], rounds)
        ratios.append(theirs / ours)
        print(f"{text:26}{ours:10.2f}{theirs:10.2f}{ratios[-1]:10.1f}")
    print(f"{'geometric mean':46}{np.exp(np.mean(np.log(ratios))):10.1f}\n")

    print(f"{'grad of':26}{'ftrans µs':>10}{'autograd':>10}{'cost':>10}")
    x = np.random.default_rng(0).uniform(-0.3, 0.3, size=(8, 8)).astype(np.float32)
    for make in (chain, network):
        calls = [
            {"f": ftrans.grad(make(ftrans.numpy)), "x": ftrans.numpy.asarray(x)},
            {"f": autograd.grad(make(autograd.numpy)), "x": x},
        ]
        ours, theirs = best([timeit.Timer("f(x)", globals=names) for names in calls], rounds)
        print(f"{make.__name__:26}{ours:10.0f}{theirs:10.0f}{ours / theirs:10.2f}")


if __name__ == "__main__":
    main()
