"""Time libraries against each other: each in a process of its own, taking short turns.

A processor's speed drifts within seconds, so only times taken close together can be compared.
A case is a function that returns `advance(count)`, which does the work `count` times, waits for
it, and returns a value by which libraries can be checked against each other.
"""

import math
import multiprocessing
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager

_loaded = {}


def _load(case, arguments):
    _loaded.clear()
    _loaded["advance"] = case(*arguments)
    return _loaded["advance"] is not None


def _time(count, warm_up):
    if warm_up:
        _loaded["advance"](warm_up)
    start = time.perf_counter()
    value = _loaded["advance"](count)
    seconds = (time.perf_counter() - start) / count
    _wait_for_idle_threads()
    return seconds, value


def _wait_for_idle_threads():
    """OpenBLAS's and OpenMP's threads spin after a job, on the cores that the next turn needs."""
    for _ in range(25):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.004:
            return


def peak_bytes():
    """The most resident memory that this process has had."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's `ru_maxrss` starts from the parent's peak.
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def _enter(cache):
    os.environ.update(FTRANS_CACHE_DIR=cache, TORCHINDUCTOR_CACHE_DIR=cache)


class Worker(ProcessPoolExecutor):
    """A new process whose disk caches are in the folder `cache`."""

    def __init__(self, cache):
        super().__init__(1, multiprocessing.get_context("spawn"), _enter, (cache,))

    def call(self, function, *arguments):
        return self.submit(function, *arguments).result()

    def load(self, case, *arguments):
        """Set a case up. Return whether the library has it."""
        return self.call(_load, case, arguments)

    def time(self, count=1, warm_up=0):
        """The seconds that one of `count` repetitions took, and the value of the last."""
        return self.call(_time, count, warm_up)


@contextmanager
def workers(libraries, cache):
    with ExitStack() as stack:
        yield {library: stack.enter_context(Worker(cache)) for library in libraries}


def take_turns(loaded, rounds, seconds):
    """Each worker's median time for one repetition, over `rounds` turns of about `seconds`."""
    counts = {}
    for library, worker in loaded.items():
        count = 1
        while (each := worker.time(count)[0]) * count < seconds / 8:
            count = math.ceil(seconds / 4 / each)
        counts[library] = math.ceil(seconds / each)
    times = {library: [] for library in loaded}
    for _ in range(rounds):
        for library, worker in loaded.items():
            # The warm-up wakes the library's threads and refills the processor's caches.
            count = counts[library]
            times[library].append(worker.time(count, math.ceil((count - 1) / 4))[0])
    return {library: statistics.median(each) for library, each in times.items()}
