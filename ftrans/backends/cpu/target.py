"""The processor for which code is generated, and how many threads may run it."""

import math
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm

CACHE_LINE = 64  # bytes
MOST_THREADS = 256


class Target(NamedTuple):
    triple: str
    processor: str
    features: str
    vector_bytes: int
    registers: int
    threads: int

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def tile_vectors(self) -> int:
        """The width of a product's register tile, which has six rows."""
        return 4 if self.registers >= 32 else 2


def _number_from_environment(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdigit() and int(text) > 0):
        raise ValueError(f"{name} must be a positive integer, not {text!r}.")
    return int(text) if text else None


def _container_quota() -> float:
    """The cores that a cgroup grants, in either version of its interface."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join(Path("/sys/fs/cgroup", x).read_text() for x in names).split()
            if int(quota) > 0:
                return int(quota) / int(period)
        except (OSError, ValueError):
            continue
    return math.inf


def thread_count() -> int:
    """`FTRANS_NUM_THREADS`, or else the cores that affinity and quota leave to this process."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    available = math.ceil(min(cores, _container_quota()))
    return min(_number_from_environment("FTRANS_NUM_THREADS") or available, MOST_THREADS)


@cache
def host_target() -> Target:
    """`FTRANS_VECTOR_LANES` forces the float32 lanes of a vector, to test other widths."""
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    lanes = _number_from_environment("FTRANS_VECTOR_LANES") or lanes
    if lanes not in (4, 8, 16):
        raise ValueError(f"FTRANS_VECTOR_LANES must be 4, 8 or 16, not {lanes}.")
    registers = 32 if lanes == 16 or not triple.startswith("x86") else 16
    return Target(
        triple, llvm.get_host_cpu_name(), features.flatten(), 4 * lanes, registers, thread_count()
    )
