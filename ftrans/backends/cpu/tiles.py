"""The innermost code of a product: a tile of the result that stays in registers."""

from ftrans.backends.cpu.arithmetic import Arithmetic, shuffle, splat
from ftrans.backends.cpu.llvm import POINTER, Function, Module, Value, type_name
from ftrans.promotion import DType, int64

TILE_ROWS = 6


def tile_function(module: Module, dtype: DType, rows: int, vectors: int) -> str:
    """Define `result (+)= left @ right` for `rows` rows of `vectors` vectors, and return its name.

    Row `i` of the left operand starts at `left + offsets[i]`, and is read as `segments` runs of
    `length` elements. Strides are arguments, so that all of a program's products share this code.
    """
    function = Function(
        module, [POINTER, POINTER, *[int64] * 4, POINTER, int64, POINTER, int64, int64]
    )
    (
        left,
        offsets,
        segments,
        segment_stride,
        length,
        stride,
        right,
        right_stride,
        result,
        result_stride,
        adding,
    ) = function.parameters
    lanes = module.target.vector_bytes // dtype.itemsize

    def load(pointer: Value, kind: DType, count: Value | int, width: int = 1) -> Value:
        return function.value(
            f"load {type_name(kind, width)}, {function.offset(pointer, kind, count)}, align 1",
            kind,
            width,
        )

    starts = [function.offset(left, dtype, load(offsets, int64, row)) for row in range(rows)]
    zeros = [Value("zeroinitializer", dtype, lanes)] * (rows * vectors)
    with function.loop(segments, [right, *zeros]) as segment:
        first = function.integer("mul", segment.counter, segment_stride)
        with function.loop(length, [first, *segment.carried]) as step:
            at, panel, *totals = step.carried
            arithmetic = Arithmetic(function, lanes)
            columns = [load(panel, dtype, vector * lanes, lanes) for vector in range(vectors)]
            step.carried = [
                function.integer("add", at, stride),
                function.offset(panel, dtype, right_stride),
            ]
            for row, start in enumerate(starts):
                x = splat(function, load(start, dtype, at), lanes)
                step.carried += [
                    arithmetic.intrinsic("fmuladd", x, y, totals[row * vectors + i])
                    for i, y in enumerate(columns)
                ]
        segment.carried = step.carried[1:]
    lines = [
        function.offset(result, dtype, function.integer("mul", result_stride, row))
        for row in range(rows)
    ]
    places = [
        function.offset(line, dtype, vector * lanes) for line in lines for vector in range(vectors)
    ]
    with function.loop(adding, segment.carried[1:]) as earlier:
        arithmetic = Arithmetic(function, lanes)
        earlier.carried = [
            arithmetic.binary("fadd", x, load(place, dtype, 0, lanes))
            for x, place in zip(segment.carried[1:], places, strict=True)
        ]
    for total, place in zip(earlier.carried, places, strict=True):
        function.line(f"store {total}, {place}, align 1")
    function.line("ret void")
    return module.add(function)


def transposed(function: Function, vectors: list[Value]) -> list[Value]:
    """Transpose a square of vectors in registers, by swapping ever smaller blocks."""
    vectors, width = list(vectors), len(vectors)
    span = width // 2
    while span:
        low = [width + lane - span if lane & span else lane for lane in range(width)]
        high = [width + lane if lane & span else lane + span for lane in range(width)]
        for row in (row for row in range(width) if not row & span):
            x, y = vectors[row], vectors[row + span]
            vectors[row], vectors[row + span] = (
                shuffle(function, x, y, low),
                shuffle(function, x, y, high),
            )
        span //= 2
    return vectors
