"""How a data-parallel step scales from one process to two, and what its collectives cost.

    python benchmarks/scaling.py

Each process has one core and the same share of the batch. It needs two idle cores.
"""

import argparse
import itertools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import distributed, lax

WIDTHS, ROWS_PER_PROCESS = (512, 512, 512, 512, 16), 2048
GRADIENT_BYTES = 4 * sum((m + 1) * n for m, n in itertools.pairwise(WIDTHS))
# Networks for the estimate, as seconds of latency and bytes a second. These are assumptions.
NETWORKS = {"10 Gb/s Ethernet": (50e-6, 1.25e9), "100 Gb/s InfiniBand": (2e-6, 12.5e9)}


def loss(params, x, y):
    for w, b in params[:-1]:
        x = jnp.tanh(x @ w + b)
    return jnp.mean((x @ params[-1][0] + params[-1][1] - y) ** 2)


def step(params, batch):
    gradient = lax.pmean(ftrans.grad(loss)(params, *batch), "batch")
    return ftrans.tree.map(lambda p, g: p - 0.01 * g, params, gradient)


def median_seconds(function, *args, repeats):
    times = []
    for _ in range(repeats + 2):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])  # the first calls compile


def measure(repeats):
    """What one process of a job does."""
    distributed.initialize()
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[ftrans.process_index() % len(cores)]})
    rng = np.random.default_rng(0)

    def normal(*shape):
        return jnp.array(rng.normal(0, shape[0] ** -0.5, shape), jnp.float32)

    params = [(normal(m, n), jnp.zeros(n)) for m, n in itertools.pairwise(WIDTHS)]
    batch = normal(1, ROWS_PER_PROCESS, WIDTHS[0]), normal(1, ROWS_PER_PROCESS, WIDTHS[-1])
    parallel_step = ftrans.pmap(step, "batch", in_axes=(None, 0), out_axes=None)
    total = ftrans.pmap(lambda x: lax.psum(x, "batch"), "batch")
    seconds = {
        "step": median_seconds(parallel_step, params, batch, repeats=repeats),
        "scalar": median_seconds(total, normal(1), repeats=20 * repeats),
        "gradient": median_seconds(total, normal(1, GRADIENT_BYTES // 4), repeats=repeats),
    }
    if ftrans.process_index() == 0:
        print(json.dumps(seconds))


def launch(processes, repeats):
    beside_python = str(Path(sys.executable).parent)
    mpiexec = shutil.which("mpiexec", path=beside_python) or shutil.which("mpiexec")
    if mpiexec is None:
        raise SystemExit("This needs mpiexec. Install it with: pip install 'ftrans[mpi]'")
    command = [mpiexec, "-n", str(processes), sys.executable, __file__, "--in-job"]
    finished = subprocess.run(
        [*command, "--repeats", str(repeats)],
        env=os.environ | {"FTRANS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "120"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1])


def estimated_efficiency(step_seconds, overhead, machines, latency, bandwidth):
    """Two checks of log2(n) hops each, and a reduction that halves and doubles its data."""
    hops = 4 * math.ceil(math.log2(machines))
    wire = hops * latency + 2 * (machines - 1) / machines * GRADIENT_BYTES / bandwidth
    return step_seconds / (step_seconds + overhead + wire)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=10, help="timed steps in each job")
    parser.add_argument("--rounds", type=int, default=2, help="jobs of each size, taken in turn")
    parser.add_argument("--in-job", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_job:
        return measure(options.repeats)
    rounds = [[launch(count, options.repeats) for count in (1, 2)] for _ in range(options.rounds)]
    one, two = (
        {name: statistics.median(job[name] for job in jobs) for name in jobs[0]}
        for jobs in zip(*rounds, strict=True)
    )
    print(f"{ROWS_PER_PROCESS} rows in each process, {GRADIENT_BYTES / 1e6:.1f} MB of gradients\n")
    print("| Processes | Step | Rows a second | psum of a scalar | psum of the gradients |")
    print("| --- | --- | --- | --- | --- |")
    for count, seconds in enumerate([one, two], 1):
        print(
            f"| {count} | {seconds['step'] * 1e3:.1f} ms "
            f"| {count * ROWS_PER_PROCESS / seconds['step']:,.0f} "
            f"| {seconds['scalar'] * 1e6:.0f} µs | {seconds['gradient'] * 1e3:.2f} ms |"
        )
    each = ", ".join(f"{2 * first['step'] / second['step']:.2f}" for first, second in rounds)
    print(f"\nTwo processes: {2 * one['step'] / two['step']:.2f} times one (by round: {each})\n")
    sizes = (2, 8, 64)
    print(f"| Estimated speed-up on | {' | '.join(f'{n} machines' for n in sizes)} |")
    print("| --- " * (len(sizes) + 1) + "|")
    for name, network in NETWORKS.items():
        gains = [n * estimated_efficiency(one["step"], two["gradient"], n, *network) for n in sizes]
        print(f"| {name} | {' | '.join(f'{gain:.1f}' for gain in gains)} |")


if __name__ == "__main__":
    main()
