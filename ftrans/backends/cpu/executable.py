"""A compiled program: its code, its tables, and the builtin that runs them."""

import ctypes
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ftrans.array import SCALAR_TYPES, Array, ArrayType, Concrete, HostArray, Literal
from ftrans.backends import disk_cache, program_cache
from ftrans.backends.cpu import buffers
from ftrans.backends.cpu.assemble import Assembly, assemble
from ftrans.backends.cpu.driver import Operation, Plan
from ftrans.backends.cpu.entry import define_entry, numpy_function
from ftrans.backends.cpu.linker import LLVM_VERSION, CodeGenerator, Library, expose_python_api
from ftrans.backends.cpu.llvm import Module
from ftrans.backends.cpu.target import Target, host_target
from ftrans.backends.cpu.threads import POOL_ADDRESS
from ftrans.compiler.pipeline import make_schedule
from ftrans.compiler.schedule import Schedule
from ftrans.compiler.simplifier import Hints
from ftrans.ir import Program
from ftrans.trace import context

# A shorter call keeps the GIL, since giving it up would cost more than the call.
_LONG_CYCLES = 20_000
_LARGEST_SIZE = 2**62


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _runtime_key() -> str:
    return repr((program_cache.code_version(), LLVM_VERSION, host_target()[:3]))


_runtime_code: list[bytes] = []  # the routines that all programs share, once they are at hand


@contextmanager
def _with_runtime_code() -> Iterator[CodeGenerator]:
    """A code generator. If the run-time routines are still to be compiled, it starts on them."""
    if not _runtime_code and (code := disk_cache.read("runtime", _runtime_key())):
        _runtime_code.append(code)
    with CodeGenerator(host_target()) as generator:
        if missing := not _runtime_code:
            module = Module(generator.target)
            define_entry(module)
            generator.submit(str(module), level=1)
        yield generator
    if missing:
        _runtime_code.append(generator.objects.pop(0))
        disk_cache.write("runtime", _runtime_key(), _runtime_code[0])


@cache
def _builtin_maker() -> Callable[[tuple[Any, ...]], Any]:
    with _with_runtime_code():
        pass
    expose_python_api(_runtime_code[0])
    library = Library(_runtime_code[:1], host_target())
    definition = _MethodDefinition(b"attempt", library.address("attempt"), 0x8, None)  # METH_O
    # Workers run this code until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((library, definition)))
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    create = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda owner: create(ctypes.addressof(definition), owner, None)


def _view(address: int, type: ArrayType) -> HostArray:
    memory = (ctypes.c_char * type.nbytes).from_address(address)
    return np.frombuffer(memory, type.dtype).reshape(type.shape)


def _run_library_call(assembly: Assembly, number: int, arguments: int) -> None:
    step = assembly.library_calls[number]
    types = [type for _, type in (*step.operands, *step.results)]
    arrays = list(map(_view, (ctypes.c_size_t * len(types)).from_address(arguments), types))
    evaluate = partial(step.primitive.evaluate, *arrays[: len(step.operands)], **step.params)
    outer, context.source = context.source, step.source
    try:
        # A user's callback may call ftrans, which enters the quiet context itself.
        results = (
            evaluate() if step.primitive.executes_itself else context.evaluator.quietly(evaluate)
        )
    except Exception as error:
        if assembly.first_donated_write is not None and number >= assembly.first_donated_write:
            error.add_note(
                "The call had begun to overwrite its donated arguments, so they are consumed."
            )
        raise
    finally:
        context.source = outer
    results = results if step.primitive.multiple_results else [results]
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
        self.attempt = _builtin_maker()((np.array([plan[word] for word in Plan], np.int64), kept))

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


def schedule_for(program: Program, donated: tuple[bool, ...], target: Target) -> Schedule:
    hints = Hints(panel_bytes=target.vector_bytes * target.tile_vectors, split_long_sums=True)
    schedule = make_schedule(program, donated, hints)
    if schedule.peak_bytes > _LARGEST_SIZE:
        raise MemoryError(f"Unable to allocate {schedule.peak_bytes} bytes for a compiled call.")
    return schedule


def _generate(make: Callable[[], Schedule]) -> tuple[Assembly, list[bytes]]:
    with _with_runtime_code() as generator:
        assembly = assemble(make(), generator.target, generator.submit)
    return replace(assembly, source=""), generator.objects


def compile_schedule(
    schedule: Schedule, inputs: Sequence[ArrayType], outputs: Sequence[ArrayType]
) -> CpuExecutable:
    return CpuExecutable(*_generate(lambda: schedule), inputs, outputs, schedule.donated)


def compile_program(program: Program, donated: tuple[bool, ...]) -> CpuExecutable:
    target = host_target()
    generate = partial(_generate, partial(schedule_for, program, donated, target))
    with _no_collections():
        found = program_cache.remembered("cpu", program, (LLVM_VERSION, target, donated), generate)
    return CpuExecutable(*found, program.input_types, program.output_types, donated)


@contextmanager
def _no_collections() -> Iterator[None]:
    """The compiler makes many small objects, and looking for cycles among them slows it by a sixth."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
