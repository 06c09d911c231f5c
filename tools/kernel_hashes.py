"""Print a hash of the code generated for each benchmark workload and for some random programs.

A change that should leave the kernels alone shows no difference between a run before and after it.
"""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "benchmarks")]

import workloads  # noqa: E402

import ftrans  # noqa: E402
from tests.support import exact_programs, laws, programs  # noqa: E402

SEEDS = range(30)


def cases() -> Iterator[tuple]:
    """A name, a function and its arguments."""
    for name, sizes in workloads.SIZES["cpu"].items():
        step, state = getattr(workloads, name)(workloads.Library("ftrans"), **sizes)
        yield name, step, [state]
    for seed in SEEDS:
        for family in exact_programs.FAMILIES:
            yield f"{family.__name__} {seed}", *family(seed)
        program = programs.program_of(seed, programs.options_for_compiling)
        yield f"gradient {seed}", laws.with_gradients(program.function()), program.arrays()


if __name__ == "__main__":
    for name, function, arguments in cases():
        report = ftrans.debug.explain(function, *arguments)
        text = f"{report.source}{report.peak_bytes}{[step.kind for step in report.steps]}"
        print(hashlib.sha256(text.encode()).hexdigest()[:16], name)
