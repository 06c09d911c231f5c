"""The CPU back end: native code through llvmlite, which is imported on the first compile."""

import importlib
from typing import Any

from ftrans.array import Concrete
from ftrans.device import Device, Executable, register_platform
from ftrans.ir import Program


class CpuDevice(Device):
    platform = "cpu"

    def compile(self, program: Program, donated: tuple[bool, ...]) -> Executable:
        return importlib.import_module(f"{__name__}.executable").compile_program(program, donated)

    def describe(self, program: Program, donated: tuple[bool, ...]) -> tuple[Any, str]:
        return importlib.import_module(f"{__name__}.timing").describe(program, donated)

    def timed(self, program: Program, schedule: Any, steps: Any) -> Any:
        return importlib.import_module(f"{__name__}.timing").timed(program, schedule, steps)

    def clear_caches(self) -> None:
        importlib.import_module(f"{__name__}.buffers").release_idle()

    def put(self, array: Any) -> Concrete:
        return Concrete(array._value("array"), array.type)


_DEVICES = (CpuDevice(),)
register_platform("cpu", lambda: _DEVICES)
