"""Random programs over awkward shapes, as Python text that a person can read and run."""

import linecache
import math
import random
import re
import textwrap
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import ftrans
import ftrans.numpy as jnp
from tests.support import program_prelude
from tests.support.program_writer import Writer


class Options(NamedTuple):
    dtype: str = "float64"
    steps: int = 6
    limit: int = 200  # about the most elements that a value has
    nesting: int = 2
    mixed: bool = False  # converts between float32 and float64
    custom_vjp: bool = True
    special: bool = False  # the arguments hold NaNs, infinities and signed zeros


@dataclass(frozen=True, repr=False)
class RandomProgram:
    options: Options
    parameters: tuple[str, ...]
    args: tuple[np.ndarray, ...]
    statements: tuple[tuple[list[str], str], ...]
    results: tuple[str, ...]

    @property
    def source(self):
        lines = [text for _, text in self.statements] + [f"return [{', '.join(self.results)}]"]
        body = textwrap.indent("\n".join(lines), "    ")
        return f"def f({', '.join(self.parameters)}):\n{body}\n"

    def function(self):
        """A new function object, so that no cache of an earlier check answers for it."""
        source, scope = self.source, dict(vars(program_prelude))
        linecache.cache["<random program>"] = (len(source), None, source.splitlines(True), "")
        exec(compile(source, "<random program>", "exec"), scope)
        return scope["f"]

    def arrays(self):
        return [jnp.array(x) for x in self.args]

    def returning(self, *results):
        """The program with these results, less the statements that they do not need."""
        needed, kept = set(results), []
        for names, text in reversed(self.statements):
            if needed.intersection(names):
                needed.update(re.findall(r"\w+", text))
                kept.append((names, text))
        return replace(self, statements=tuple(reversed(kept)), results=results)

    def simpler(self):
        """Programs that compute a part of this one, shortest first."""
        parts = [self.returning(name) for names, _ in self.statements for name in names]
        for dropped in self.results if len(self.results) > 1 else ():
            parts.append(self.returning(*(name for name in self.results if name != dropped)))
        return sorted((p for p in parts if p.source != self.source), key=lambda p: len(p.source))

    def __repr__(self):
        types = ", ".join(f"{x.dtype}{list(x.shape)}" for x in self.args)
        return f"\n# arguments: {types}\n{self.source}"


def _arguments(writer, rng):
    options = writer.options
    first = writer.shape(writer.rng.choice((1, 2, 2, 3)))
    while options.limit > 10_000 and math.prod(first) < options.limit // 10:
        first = writer.shape(writer.rng.choice((2, 3)))
    shapes = [writer.shape(), first if writer.chance(0.5) else writer.shape(), first]
    floats = [np.array(rng.uniform(-2, 2, shape), options.dtype) for shape in shapes]
    for x in floats if options.special else ():
        odd = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 0.0, -0.0], x.shape)
        np.copyto(x, odd, where=rng.random(x.shape) < 0.05)
    return [np.array(rng.integers(-9, 30, writer.shape(1)), "int32"), *floats]


def random_program(seed, options):
    """The same seed and options give the same program and arguments."""
    writer = Writer(random.Random(seed), options, {})
    args = _arguments(writer, np.random.default_rng(seed))
    parameters = ("n", "a", "b", "c")
    writer.values.update(zip(parameters, map(jnp.array, args), strict=True))
    with ftrans.disable_jit():
        writer.write(options.steps)
        last = list(writer.values)[-1]
        others = [writer.pick("fiub") for _ in range(writer.rng.randint(0, 3))]
        results = (last, writer.pick(), *others)
    statements = tuple(writer.statements)
    return RandomProgram(options, parameters, tuple(args), statements, ()).returning(*results)


def options_for_compiling(rng):
    return Options(
        dtype=rng.choice(("float32", "float32", "float64")),
        steps=rng.choice((2, 4, 7, 10, 14)),
        limit=rng.choice((60, 300, 300, 300, 2000, 2000, 2000, 60_000, 60_000, 500_000)),
        nesting=rng.choice((0, 0, 1, 2)),
        mixed=rng.random() < 0.2,
        special=rng.random() < 0.15,
    )


def options_for_laws(rng):
    return Options(
        steps=rng.choice((1, 2, 3, 5)),
        limit=rng.choice((30, 100)),
        nesting=rng.choice((0, 1, 1, 2)),
        custom_vjp=rng.random() < 0.3,
    )


def program_of(seed, choose_options):
    return random_program(seed, choose_options(random.Random(f"options {seed}")))


def programs(choose_options=options_for_compiling):
    """A Hypothesis strategy."""
    return st.integers(0, 2**32 - 1).map(lambda seed: program_of(seed, choose_options))
