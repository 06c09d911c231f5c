"""Compiling CUDA C to machine code with NVRTC, which needs neither a driver nor a card."""

import ctypes
import importlib
from ctypes import byref
from functools import cache

INSTALL = 'pip install "ftrans[cuda13]" (or "ftrans[cuda12]" for a CUDA 12 driver)'
# Contraction is off because `sqrt(a*a - b*b)` would be NaN for equal inputs. The warnings that are
# silenced are about unused variables and comparisons whose outcome is known.
_OPTIONS = ("--std=c++17", "--fmad=false", "--disable-warnings")


@cache
def nvidia_library(name: str) -> ctypes.CDLL:
    try:
        found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name)
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(f"NVIDIA's library {name} was not found. Run: {INSTALL}.") from error
    return ctypes.CDLL(found.abs_path)


class Nvrtc:
    """A compiler for cards of one compute capability, such as 90."""

    def __init__(self, capability: int) -> None:
        self.library = nvidia_library("nvrtc")
        self.options = (f"--gpu-architecture=sm_{capability}", *_OPTIONS)
        self.version = ctypes.c_int(), ctypes.c_int()
        self._call("Version", *map(byref, self.version))

    def __repr__(self) -> str:
        """All that the result depends on, apart from the source."""
        return f"NVRTC {[part.value for part in self.version]} {self.options}"

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"nvrtc{name}")(*arguments):
            raise RuntimeError(f"nvrtc{name} failed with status {status}.")

    def _fetch(self, part: str, program: ctypes.c_void_p) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{part}Size", program, byref(size))
        data = ctypes.create_string_buffer(size.value)
        self._call(f"Get{part}", program, data)
        return data.raw

    def __call__(self, source: str) -> bytes:
        program = ctypes.c_void_p()
        self._call("CreateProgram", byref(program), source.encode(), b"ftrans.cu", 0, None, None)
        try:
            options = (ctypes.c_char_p * len(self.options))(*map(str.encode, self.options))
            if self.library.nvrtcCompileProgram(program, len(options), options):
                log = self._fetch("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
                raise RuntimeError(f"{self} could not compile the generated code:\n{log}")
            return self._fetch("CUBIN", program)
        finally:
            self._call("DestroyProgram", byref(program))
