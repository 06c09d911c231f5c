"""A GPU emulated on the host, so that the CUDA back end runs unchanged where there is no card.

The generated CUDA C is compiled by g++ against `device.h`, and runs on the fibers of `threads.cpp`.
`driver.cpp` stands in for the driver and cuBLASLt, and `cupy_stand_in.py` for CuPy. It shows that
the back end's logic is right. It cannot show that a card, or NVIDIA's libraries, behave as assumed.
"""

import atexit
import ctypes
import hashlib
import importlib.util
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from ftrans.backends.cuda.arithmetic import BUILT_IN
from ftrans.backends.cuda.card import Libraries
from ftrans.backends.cuda.driver import Driver
from tests.support.cuda_emulation.cupy_stand_in import StandIn

_HERE = Path(__file__).parent
_KERNEL = re.compile(r"__global__ void (?:__launch_bounds__\((\d+)\) )?(\w+)\(")
_MATH = "".join(
    f"#define {name}{suffix} __builtin_{name}{suffix}\n"
    for name in BUILT_IN.values()
    for suffix in ("", "f")
    if name != "rsqrt"
)


def cuda_headers():
    spec = importlib.util.find_spec("nvidia")
    folders = spec.submodule_search_locations if spec else ()
    return next(
        (x.parent for folder in folders for x in Path(folder).glob("cu13/include/cuda.h")), None
    )


def what_is_missing():
    if not shutil.which("g++"):
        return "the emulated GPU needs g++"
    return None if cuda_headers() else "the emulated GPU needs nvidia-cuda-runtime"


@cache
def _folder():
    folder = tempfile.mkdtemp(prefix="ftrans-emulation-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _build(name, *arguments, source=None):
    target = _folder() / f"{name}.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-ffp-contract=off", f"-I{_HERE}"]
    if not target.exists():
        partial = Path(tempfile.mkdtemp(dir=_folder()), target.name)
        command = ["g++", *flags, *arguments, "-o", partial]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        assert not done.returncode, f"{done.stderr[:3000]}\n{source}"
        partial.replace(target)
    return target


@cache
def library():
    """Its calls keep the GIL, which makes each of them atomic."""
    sources = [_HERE / "threads.cpp", _HERE / "driver.cpp"]
    path = _build("driver", "-O1", "-U_FORTIFY_SOURCE", f"-I{cuda_headers()}", *sources)
    return ctypes.PyDLL(str(path))


def counter(name):
    """One of the `emulated_` variables of `driver.cpp`."""
    return ctypes.c_long.in_dll(library(), f"emulated_{name}")


class HostCompiler:
    """Takes NVRTC's place. `sources` lists all that it has been given."""

    def __init__(self):
        self.sources = []

    def __repr__(self):
        return f"g++ into {_folder()}"

    def __call__(self, source):
        self.sources.append(source)
        exports = [
            f"EXPORT_KERNEL({name}, {most or 1024})" for most, name in _KERNEL.findall(source)
        ]
        text = "\n".join(
            [
                '#include "device.h"',
                _MATH,
                source.replace("static __shared__", "__shared__"),
                *exports,
            ]
        )
        name = hashlib.sha256(text.encode()).hexdigest()
        # Undefined behaviour, such as a shift that is too wide, stops the process.
        checks = ["-fsanitize=shift,integer-divide-by-zero,signed-integer-overflow,bounds"]
        checks += ["-fsanitize=float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
        linked = ["-x", "none", "-nostdlib", library()._name]
        return bytes(_build(name, *checks, "-x", "c++", "-", *linked, source=text))


@cache
def libraries():
    compiler = HostCompiler()
    return Libraries(StandIn(library()), Driver(library()), lambda capability: compiler, library)
