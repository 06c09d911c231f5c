"""From LLVM text to code in this process."""

import ctypes
import os
import re
import threading
from functools import cache

import llvmlite.binding as llvm

from ftrans.backends import disk_cache
from ftrans.backends.cpu.target import Target

# LLVM's state is shared, and a fork must not catch another thread in the middle of using it.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _machine(target: Target, level: int) -> llvm.TargetMachine:
    _initialize()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.processor, target.features, level, "pic", "small", jit=False
    )


def object_code(source: str, target: Target, level: int = 2) -> bytes:
    """Only code generation runs: the text is already vectorised, and LLVM's optimiser is slow."""
    with _lock, llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple = target.triple
        module.verify()
        return _machine(target, level).emit_object(module)


def cached_object_code(source: str, target: Target, level: int = 2) -> bytes:
    key = repr((llvm.llvm_version_info, target[:3], level, source))
    return disk_cache.remembered("cpu", key, lambda: object_code(source, target, level))


class Library:
    """Loaded code, which is freed when this object is."""

    def __init__(self, code: bytes, target: Target) -> None:
        with _lock:
            self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target, 0))
            self.engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self.engine.finalize_object()

    def address(self, name: str) -> int:
        with _lock:
            return self.engine.get_function_address(name)


def expose_python_api(source: str) -> None:
    """Let code call the Python functions that it declares, however the interpreter is linked."""
    for name in re.findall(r"declare i64 @(Py\w+)", source):
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
