"""A compiled program: its code, its tables, and the builtin that runs them."""

import ctypes
import importlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ftrans.array import SCALAR_TYPES, Array, ArrayType, Concrete, HostArray, Literal
from ftrans.backends import program_cache
from ftrans.backends.cpu import buffers
from ftrans.backends.cpu.driver import Assembly, Operation, Plan
from ftrans.backends.cpu.entry import numpy_function
from ftrans.backends.cpu.linker import LLVM_VERSION, Library
from ftrans.backends.cpu.runtime import builtin_maker
from ftrans.backends.cpu.target import host_target
from ftrans.backends.cpu.threads import POOL_ADDRESS
from ftrans.backends.host_calls import evaluate_at, note_lost_donation
from ftrans.ir import Program

# A shorter call keeps the GIL, since giving it up would cost more than the call.
_LONG_CYCLES = 20_000


def _view(address: int, type: ArrayType) -> HostArray:
    memory = (ctypes.c_char * type.nbytes).from_address(address)
    return np.frombuffer(memoryview(memory), type.dtype).reshape(type.shape)


def _run_library_call(assembly: Assembly, number: int, arguments: int) -> None:
    step = assembly.library_calls[number]
    types = [*step.operands, *step.results]
    arrays = list(map(_view, (ctypes.c_size_t * len(types)).from_address(arguments), types))
    try:
        results = evaluate_at(
            step.source, step.primitive, arrays[: len(step.operands)], step.params
        )
    except Exception as error:
        if assembly.first_donated_write is not None and number >= assembly.first_donated_write:
            note_lost_donation(error)
        raise
    for target, result in zip(arrays[len(step.operands) :], results, strict=True):
        target[...] = result


class CpuExecutable:
    """See `ftrans.device.Executable`."""

    def __init__(
        self,
        assembly: Assembly,
        code: Sequence[bytes],
        inputs: Sequence[ArrayType],
        outputs: Sequence[ArrayType],
        donated: Sequence[bool],
    ) -> None:
        self.inputs, self.donated, target = inputs, donated, host_target()
        library = Library(code, target)
        kept: list[Any] = [library, partial(_run_library_call, assembly)]

        def table(rows: Any) -> int:
            kept.append(np.array(rows, np.int64))
            return kept[-1].__array_interface__["data"][0]

        def described(type: ArrayType) -> list[int]:
            return [id(type), id(type.dtype), type.ndim, table(type.shape)]

        instructions = assembly.instructions
        names = {each.x for each in instructions if isinstance(each.x, str)}
        addresses: dict[Any, int] = {name: library.address(name) for name in names}
        threads = (
            target.threads
            if any(x.operation == Operation.KERNEL and x.y > 1 for x in instructions)
            else 1
        )
        arena = -(-len(assembly.arguments) // 8) * 64
        loops = any(each.operation == Operation.JUMP for each in instructions)
        stand_ins = {SCALAR_TYPES[float]: float, SCALAR_TYPES[int]: int}
        plan = {
            Plan.STEPS: table(
                [
                    (
                        x.operation,
                        x.first_argument,
                        addresses.get(x.x, x.x),
                        x.y,
                        min(x.cycles, 2**40),
                    )
                    for x in instructions
                ]
            ),
            Plan.ARGUMENTS: table(assembly.arguments),
            Plan.ARGUMENT_COUNT: len(assembly.arguments),
            Plan.INPUTS: table(
                [
                    (*described(type), id(stand_ins.get(type) if type.weak else np.ndarray), flag)
                    for type, flag in zip(inputs, donated, strict=True)
                ]
            ),
            Plan.INPUT_COUNT: len(inputs),
            Plan.OUTPUTS: table(
                [
                    (*described(type), type.nbytes, *source)
                    for type, source in zip(outputs, assembly.sources, strict=True)
                ]
            ),
            Plan.OUTPUT_COUNT: len(outputs),
            Plan.FRAME_BYTES: arena + assembly.arena_bytes + threads * assembly.scratch_bytes,
            Plan.ARENA: arena,
            Plan.SCRATCH: arena + assembly.arena_bytes,
            Plan.SCRATCH_STRIDE: assembly.scratch_bytes,
            Plan.THREADS: threads,
            Plan.POOL: POOL_ADDRESS,
            Plan.IS_LONG: loops or sum(each.cycles for each in instructions) > _LONG_CYCLES,
            Plan.FIRST_DONATED_WRITE: len(instructions)
            if assembly.first_donated_write is None
            else assembly.first_donated_write,
            Plan.RUN_LIBRARY: id(kept[1]),
            Plan.BORROW: id(buffers.borrow),
            Plan.CONCRETE: id(Concrete),
            Plan.LITERAL: id(Literal),
            Plan.NDARRAY: id(np.ndarray),
            Plan.LEASE: id(buffers.Lease),
            Plan.FLOAT: id(float),
            Plan.INT: id(int),
            Plan.NONE: id(None),
            Plan.NEW_ARRAY: numpy_function(94),
            Plan.SET_BASE: numpy_function(282),
        }
        self.attempt = builtin_maker()((np.array([plan[word] for word in Plan], np.int64), kept))

    def __call__(self, operands: Sequence[Any]) -> list[Any]:
        results = self.attempt(tuple(operands))
        if results is None:
            results = self.attempt(tuple(map(_in_plain_layout, operands, self.inputs)))
            for operand, flag in zip(operands, self.donated, strict=True):
                if flag and isinstance(operand, Concrete):
                    operand.delete()
        return list(results)


def _in_plain_layout(x: Any, type: ArrayType) -> Any:
    """An operand as the native entry wants it, copied only if it has to be."""
    given = x._value("array") if isinstance(x, Array) else x
    buffer = np.require(given, type.dtype, ["C", "A", "E"])
    if buffer.shape != type.shape:
        raise TypeError(f"A compiled program got shape {buffer.shape} where it takes {type.shape}.")
    if not isinstance(x, np.ndarray):
        return (
            x
            if buffer is given and x.type is type and x.__class__ is Concrete
            else Concrete(buffer, type)
        )
    return Concrete(buffer.copy(), type) if type.weak else buffer.view(type.dtype)


def compile_program(program: Program, donated: tuple[bool, ...]) -> CpuExecutable:
    def generate() -> tuple[Assembly, list[bytes]]:
        # A program that is found on disk does not wait for the compiler to be imported.
        return importlib.import_module(f"{__package__}.generate").generate(program, donated)

    found = program_cache.remembered(
        "cpu", program, (LLVM_VERSION, host_target(), donated), generate
    )
    return CpuExecutable(*found, program.input_types, program.output_types, donated)
