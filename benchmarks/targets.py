"""Measure ftrans against its peers on the CPU, and compare the ratios with the targets.

    python benchmarks/targets.py                       # everything, on an otherwise idle machine
    python benchmarks/targets.py step --only gpt cnn   # one group, and some of its cases
    python benchmarks/report.py                        # write the results into the docs

The results of a whole group replace that group's in the JSON file; the other groups stay.
A library whose values differ from its peer's stops its group with an error.
"""

import argparse
import compileall
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import statistics
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

import cases
import numpy as np
import report
import run
import turns
import workloads

PACKAGES = ("ftrans", "numpy", "llvmlite", "jax", "torch", "transformers", "autograd")


def chosen(names, options):
    return [name for name in names if not options.only or any(x in name for x in options.only)]


def side_by_side(case, libraries, arguments, options, seconds=0.05, calls=1, tolerance=1e-4):
    """Time `case` on each of the named `arguments`, once the libraries' values agree."""
    with TemporaryDirectory() as cache, turns.workers(libraries, cache) as workers:
        for name in chosen(arguments, options):
            values = []
            for library, worker in workers.items():
                worker.load(case, library, *arguments[name])
                values.append([worker.time()[1] for _ in range(calls)])
            np.testing.assert_allclose(*values, rtol=tolerance, err_msg=f"{libraries} on {name}")
            yield name, turns.take_turns(workers, options.rounds, seconds)


def step(options):
    with TemporaryDirectory() as cache, turns.workers(options.libraries, cache) as workers:
        for name in chosen(workloads.SIZES["cpu"], options):
            loaded = {lib: w for lib, w in workers.items() if w.load(cases.step, lib, name)}
            losses = {}
            for library, worker in loaded.items():
                loss = worker.time()[1]
                losses[library] = {"loss": loss, "change": worker.time(3)[1] - loss}
            if not all(run.agrees(each, losses["jax"]) for each in losses.values()):
                raise AssertionError(f"The losses on {name} differ: {losses}")
            yield name, turns.take_turns(loaded, options.rounds, 0.1)


def first_call(options):
    def once(library, name, cache):
        with turns.Worker(cache) as worker:
            worker.load(cases.step, library, name)
            return worker.time()[0]

    for name in chosen(workloads.SIZES["cpu"], options):
        times = {"ftrans": [], "jax": [], "ftrans-warm": []}
        for _ in range(max(1, options.rounds // 2)):
            with TemporaryDirectory() as cache:
                for column, each in times.items():
                    each.append(once(column.removesuffix("-warm"), name, cache))
        yield name, {column: statistics.median(each) for column, each in times.items()}


def jit_hit(options):
    arguments = {"1 leaf": (1,), "20 leaves": (20,)}
    return side_by_side(cases.jit_hit, ["ftrans", "jax"], arguments, options)


def eager(options):
    arguments = {name: (name,) for name in cases.OPERATIONS}
    return side_by_side(cases.eager, ["ftrans", "jax"], arguments, options)


def eager_grad(options):
    arguments = {"100 operations": (20,)}
    return side_by_side(cases.eager_grad, ["ftrans", "autograd"], arguments, options)


def products(options):
    dtypes = ("float32", "float64")
    arguments = {f"{name}, {dtype}": (name, dtype) for name in cases.PRODUCTS for dtype in dtypes}
    return side_by_side(cases.product, ["ftrans", "numpy"], arguments, options, seconds=0.02)


def memory(options):
    def growth(library, name):
        with TemporaryDirectory() as cache, turns.Worker(cache) as worker:
            worker.call(cases.import_library, library)
            before = worker.call(turns.peak_bytes)
            worker.load(cases.step, library, name)
            for _ in range(10):
                worker.time()
            return worker.call(turns.peak_bytes) - before

    for name in chosen(["gpt", "cnn"], options):
        yield name, {library: growth(library, name) for library in ("ftrans", "jax")}


def gpt2(options):
    with TemporaryDirectory() as cache, turns.Worker(cache) as worker:
        folder = worker.call(cases.find_gpt2, options.model)
    libraries = ["ftrans", "torch"]
    generating = {f"generate {cases.NEW_TOKENS} tokens": (folder,)}
    yield from side_by_side(cases.gpt2_generate, libraries, generating, options, tolerance=0)
    tuning = {"fine-tuning step": (folder,)}
    yield from side_by_side(
        cases.gpt2_fine_tune, libraries, tuning, options, calls=2, tolerance=1e-3
    )


GROUPS = {
    group.__name__: group
    for group in (step, first_call, jit_hit, eager, eager_grad, products, memory, gpt2)
}


def describe_processor():
    from ftrans.backends.cpu.target import host_target

    target, name = host_target(), platform.processor()
    if (listing := Path("/proc/cpuinfo")).exists():
        name = next(iter(re.findall(r"model name\s*: (.*)", listing.read_text())), name)
    return {
        "processor": f"{name} ({target.processor})",
        "threads": target.threads,
        "vector_bits": 8 * target.vector_bytes,
    }


def describe_machine():
    with turns.Worker("") as worker:
        machine = worker.call(describe_processor)
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    versions = {name: installed[name] for name in PACKAGES if name in installed}
    return {**machine, "versions": {"Python": platform.python_version(), **versions}}


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", help=f"any of: {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--only", nargs="+", help="just the cases whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each library takes")
    parser.add_argument("--no-torch-compile", action="store_true", help="it is slow to start")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--output", type=Path, default=report.RESULTS, help="the JSON file")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}. Use {', '.join(GROUPS)}.")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.libraries = ["ftrans", "jax", "torch"]
    if not options.no_torch_compile:
        options.libraries.append("torch-compile")
    return options


def measure(group, options):
    start, measured = time.perf_counter(), {}
    print(f"\n{group}", flush=True)
    for name, figures in GROUPS[group](options):
        measured[name] = figures
        cells = (f"{library} {report.show(group, x):>9}" for library, x in figures.items())
        print(f"  {name:28}" + "   ".join(cells), flush=True)
    print(f"  ({time.perf_counter() - start:.0f} s)")
    return measured


def main():
    options = parse_options()
    for slow_blas in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(slow_blas, None)
    # An installed package has its bytecode, as the peers do; a checkout may not.
    compileall.compile_dir(Path(importlib.util.find_spec("ftrans").origin).parent, quiet=1)
    machine, fresh, failed = describe_machine(), {}, []
    earlier = json.loads(options.output.read_text()) if options.output.exists() else {}
    kept = earlier["groups"] if earlier.get("machine") == machine else {}
    for group in options.groups or GROUPS:
        try:
            fresh[group] = measure(group, options)
        except Exception:
            traceback.print_exc()
            failed.append(group)
            kept.pop(group, None)
        if not options.only:
            options.output.parent.mkdir(parents=True, exist_ok=True)
            results = {"machine": machine, "groups": kept | fresh}
            options.output.write_text(json.dumps(results, indent=1) + "\n")
    print(f"\n{report.targets_table(fresh)}")
    if failed:
        sys.exit(f"These groups failed: {', '.join(failed)}")
    if not any(fresh.values()):
        sys.exit(f"No case's name contains any of {options.only}.")


if __name__ == "__main__":
    main()
