"""Tables of array expressions, each evaluated with NumPy, ftrans or JAX as `np`.

A line of a table is one expression over the arrays of `arrays_of`. Where NumPy spells it
differently, its version follows `<=>`. A line starts with flags:

- `E`: eager only, as the shape depends on values
- `F`: only for floating arrays
- `R`: not for complex arrays
- `N`: no derivative is checked, because the function has a kink or a jump at these values
- `J`: JAX differs, or lacks it
"""

import math
from typing import NamedTuple

import numpy as np

SHAPES = {
    "s": (), "v": (5,), "w": (5,), "u": (3,), "m": (3, 4), "n": (4, 3), "q": (3, 3),
    "t": (2, 3, 4), "one": (1, 3, 1), "long": (41,), "empty": (0,), "hollow": (3, 0),
}  # fmt: skip
FIXED = {
    "i": np.array([2, 0, -1, 2], np.int32),
    "ij": np.array([[1, 0], [3, -1], [2, 2]], np.int32),
    "k": np.array(2, np.int32),
    "counts": np.array([2, 0, 1, 3, 1], np.int32),
    "labels": np.array([3, 1, 3, 0, 5, 1, 3], np.int32),
    "mask": np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool),
    "rising": np.array([-2, -0.5, 0.25, 1, 3], np.float32),
    "holes": np.array([[1, np.nan, -2, 4], [np.nan] * 4, [0.5, 3, 7, -1]], np.float32),
    "edges": np.array([np.nan, 0, -np.inf, 1, -0.0, np.inf, 1, np.nan, -3], np.float32),
}


def arrays_of(dtype):
    """Within each floating array, all elements differ by more than a finite difference does."""
    rng, arrays = np.random.default_rng(0), dict(FIXED)
    for name, shape in SHAPES.items():
        size = math.prod(shape)
        real, imaginary = ((rng.permutation(size) + rng.uniform(0.2, 0.8, size)) for _ in range(2))
        values = (real + 1j * imaginary) * 5 / max(size, 1) - 2
        kind = np.dtype(dtype).kind
        values = {"c": values, "b": values.real > 0, "u": real % 5}.get(kind, values.real)
        arrays[name] = values.astype(dtype).reshape(shape)
    return arrays


class Expression(NamedTuple):
    flags: str
    text: str
    in_numpy: str

    @property
    def names(self):
        used = compile(self.text, "<table>", "eval").co_names
        return [name for name in used if name in SHAPES or name in FIXED]

    def arguments(self, dtype):
        arrays = arrays_of(dtype)
        return [arrays[name] for name in self.names]

    def function(self, namespace):
        code = compile(self.in_numpy if namespace is np else self.text, "<table>", "eval")
        names = self.names

        def evaluate(*arrays):
            given = dict(zip(names, map(namespace.asarray, arrays), strict=True))
            return eval(code, {"np": namespace, **given})

        return evaluate


def table(text):
    rows = []
    for line in filter(str.strip, text.splitlines()):
        flags, _, rest = line.partition("|")
        ours, _, theirs = rest.partition("<=>")
        rows.append(Expression(flags.strip(), ours.strip(), (theirs or ours).strip()))
    return rows
