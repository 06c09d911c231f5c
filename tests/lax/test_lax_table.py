"""The ordinary operations of `ftrans.lax`, from one table, against NumPy and plain loops."""

import itertools

import numpy as np

from tests.support.table import Row, table_tests

ONE = [[(2, 3)], [()], [(0, 2)]]
TWO = [[(2, 3), (2, 3)], [(), ()], [(0, 2), ()]]
MATRIX = [[(3, 4)]]
NHWC = ("NHWC", "HWIO", "NHWC")


def row(name, call, reference, shapes=MATRIX, kinds="if", **options):
    return Row(name, call, shapes, kinds, reference=reference, module="lax", **options)


def elementwise(name, reference, shapes, kinds="if", **options):
    call = lambda lax, *args: getattr(lax, name)(*args)  # noqa: E731
    return row(name, call, reference, shapes, kinds, special=True, **options)


def padded(x, pads, dilations, fill=0):
    """Spread out and pad the last axes of `x`."""
    for axis, ((before, after), step) in enumerate(zip(pads, dilations, strict=True), -len(pads)):
        x = np.moveaxis(x, axis, 0)
        spread = np.full(
            ((len(x) - 1) * step + 1 + max(before, 0) + max(after, 0), *x.shape[1:]), fill, x.dtype
        )
        spread[max(before, 0) :: step][: len(x)] = x
        x = np.moveaxis(spread[max(-before, 0) : len(spread) + min(after, 0)], 0, axis)
    return x


def over_windows(function, x, sizes, strides, dilations):
    """`function` of each window over the last axes of `x`, with the windows' positions last."""
    axes = list(zip(x.shape[x.ndim - len(sizes) :], sizes, strides, dilations, strict=True))
    starts = [range(0, n - (size - 1) * gap, stride) for n, size, stride, gap in axes]
    results = []
    for corner in itertools.product(*starts):
        window = [slice(i, i + a[1] * a[3], a[3]) for i, a in zip(corner, axes, strict=True)]
        results.append(function(x[(..., *window)]))
    return np.stack(results, -1).reshape(*results[0].shape, *map(len, starts))


def correlate(x, w, strides, pads, spreads=None, dilations=None, groups=1):
    ones = (1,) * len(strides)

    def one_group(x, w):
        def product(window):
            return window.reshape(len(x), -1) @ w.reshape(len(w), -1).T

        x = padded(x, pads, spreads or ones)
        return over_windows(product, x, w.shape[2:], strides, dilations or ones)

    return np.concatenate(list(map(one_group, np.split(x, groups, 1), np.split(w, groups))), 1)


def channels_last(x, w, *arguments, **options):
    y = correlate(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1), *arguments, **options)
    return y.transpose(0, 2, 3, 1)


def pool(reduce, fill, x, sizes, strides, pads, spreads=(1, 1), dilations=(1, 1)):
    return over_windows(reduce, padded(x, pads, spreads, fill), sizes, strides, dilations)


def updated(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def convolution(name, call, reference, *shapes, kinds="if"):
    return row(name, call, reference, [shapes], kinds, slack=8)


BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
BITS = {
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right_arithmetic": np.right_shift,
    "shift_right_logical": np.right_shift,
}
UNARY = {
    "neg": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "ceil": np.ceil,
    "square": np.square,
    "reciprocal": np.reciprocal,
    "is_finite": np.isfinite,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
}

ROWS = [
    *(elementwise(name, reference, TWO) for name, reference in BINARY.items()),
    *(elementwise(name, reference, TWO, "iu", domain=(0, 7)) for name, reference in BITS.items()),
    *(elementwise(name, reference, ONE, "f") for name, reference in UNARY.items()),
    elementwise("rsqrt", lambda x: 1 / np.sqrt(x), ONE, "fc", domain=(1, 9)),
    elementwise("pow", np.power, TWO, "f", domain=(1, 3), slack=2),
    elementwise("div", lambda x, y: (x / y).astype(x.dtype), TWO, domain=(-9, -1)),
    elementwise("rem", np.fmod, TWO, domain=(-9, -1)),
    elementwise("bitwise_not", np.invert, ONE, "biu"),
    elementwise("population_count", np.bitwise_count, ONE, "u", domain=(0, 255)),
    elementwise("stop_gradient", lambda x: x, ONE, derivatives=False),
    *(elementwise(name, getattr(np, name), ONE, "c") for name in ("real", "imag", "conj")),
    row("complex", lambda lax, x, y: lax.complex(x, y), lambda x, y: x + 1j * y, TWO, "f"),
    row(
        "clz",
        lambda lax, x: lax.clz(x),
        lambda x: 8 * x.itemsize - np.frexp(x)[1],
        kinds="iu",
        domain=(0, 127),
    ),
    row("integer_pow", lambda lax, x: lax.integer_pow(x, 3), lambda x: x**3, ONE),
    row(
        "clamp",
        lambda lax, x, y: lax.clamp(y - 1, x, y + 1),
        lambda x, y: np.clip(x, y - 1, y + 1),
        TWO,
        special=True,
    ),
    row("select", lambda lax, x, y: lax.select(x > y, x, y), np.maximum, TWO[:2]),
    row(
        "select_n",
        lambda lax, x: lax.select_n(np.arange(3), x, 2 * x, 3 * x),
        lambda x: x * np.arange(1, 4),
        [[(3,)]],
    ),
    row(
        "convert_element_type",
        lambda lax, x: lax.convert_element_type(x, "int8"),
        lambda x: x.astype("int8"),
    ),
    row(
        "bitcast narrower",
        lambda lax, x: lax.bitcast_convert_type(x.astype("float32"), "uint8"),
        lambda x: x.astype("float32")[..., None].view("uint8"),
        kinds="i",
    ),
    row(
        "bitcast wider",
        lambda lax, x: lax.bitcast_convert_type(x.astype("uint8"), "int32"),
        lambda x: x.astype("uint8").view("int32")[..., 0],
        kinds="u",
        domain=(0, 255),
    ),
    row("full", lambda lax, x: lax.full((2, 3), x), lambda x: np.full((2, 3), x), [[()]]),
    row("full_like", lambda lax, x: lax.full_like(x, 2), lambda x: np.full_like(x, 2), ONE),
    row(
        "iota",
        lambda lax, x: (lax.iota(x.dtype, 3), lax.broadcasted_iota(x.dtype, x.shape, 1)),
        lambda x: (np.arange(3, dtype=x.dtype), np.indices(x.shape, x.dtype)[1]),
    ),
    row("broadcast", lambda lax, x: lax.broadcast(x, (2,)), lambda x: np.stack([x, x]), ONE),
    row("broadcast_to_rank", lambda lax, x: lax.broadcast_to_rank(x, 3), lambda x: x[None]),
    row(
        "broadcast_in_dim",
        lambda lax, x: lax.broadcast_in_dim(x, (3, 2, 4), (0, 2)),
        lambda x: np.stack([x, x], 1),
    ),
    row("reshape", lambda lax, x: lax.reshape(x, (2, 6), (1, 0)), lambda x: x.T.reshape(2, 6)),
    row("collapse", lambda lax, x: lax.collapse(x, 1), lambda x: x.reshape(2, 6), [[(2, 3, 2)]]),
    row("expand_dims", lambda lax, x: lax.expand_dims(x, (0, -1)), lambda x: x[None, ..., None]),
    row("squeeze", lambda lax, x: lax.squeeze(x, (-1,)), lambda x: x[..., 0], [[(1, 2, 1)]]),
    row("transpose", lambda lax, x: lax.transpose(x, (1, 0)), np.transpose),
    row("rev", lambda lax, x: lax.rev(x, (0, 1)), np.flip, [[(3, 4)], [(0, 1)]]),
    row(
        "concatenate",
        lambda lax, *xs: lax.concatenate(xs, 1),
        lambda *xs: np.hstack(xs),
        [[(2, 3), (2, 0), (2, 1)]],
    ),
    row("split", lambda lax, x: lax.split(x, (1, 0, 3), 1), lambda x: np.split(x, [1, 1], 1)),
    row(
        "pad",
        lambda lax, x, fill: lax.pad(x, fill, [(1, -1, 1), (-2, 2, 2)]),
        lambda x, fill: padded(x, [(1, -1), (-2, 2)], (2, 3), fill),
        [[(3, 4), ()]],
    ),
    row("slice", lambda lax, x: lax.slice(x, (1, 0), (3, 4), (1, 3)), lambda x: x[1:, ::3]),
    row("slice_in_dim", lambda lax, x: lax.slice_in_dim(x, -3, None, 2, -1), lambda x: x[:, 1::2]),
    row("index_in_dim", lambda lax, x: lax.index_in_dim(x, -1, 1, False), lambda x: x[:, -1]),
    row(
        "dynamic_slice",
        lambda lax, x: lax.dynamic_slice(x, np.array([-2, 9]), (1, 2)),
        lambda x: x[1:2, 2:],
    ),
    row(
        "dynamic_slice_in_dim",
        lambda lax, x: lax.dynamic_slice_in_dim(x, np.uint8(100), 3, 1),
        lambda x: x[:, 1:],
    ),
    row(
        "dynamic_index_in_dim",
        lambda lax, x: lax.dynamic_index_in_dim(x, -9, keepdims=False),
        lambda x: x[0],
    ),
    row(
        "dynamic_update_slice",
        lambda lax, x, y: lax.dynamic_update_slice(x, y, (5, -3)),
        lambda x, y: updated(x, np.s_[1:, 1:3], y),
        [[(3, 4), (2, 2)]],
    ),
    row(
        "dynamic_update_index_in_dim",
        lambda lax, x, y: lax.dynamic_update_index_in_dim(x, y, 2, 1),
        lambda x, y: updated(x, np.s_[:, 2], y),
        [[(3, 4), (3,)]],
    ),
    row(
        "dot",
        lambda lax, x, y: lax.dot(x, y, precision=lax.Precision.HIGHEST),
        np.dot,
        [[(2, 3), (3, 4)], [(3,), (3,)], [(2, 0), (0,)]],
        "ifc",
        slack=4,
    ),
    row(
        "dot_general",
        lambda lax, x, y: lax.dot_general(x, y, (((0, 3), (3, 1)), ((2,), (0,)))),
        lambda x, y: np.einsum("iabj,bjci->bac", x, y),
        [[(2, 3, 4, 5), (4, 5, 1, 2)]],
        slack=8,
    ),
    row(
        "batch_matmul",
        lambda lax, x, y: lax.batch_matmul(x, y),
        np.matmul,
        [[(2, 3, 4), (2, 4, 2)]],
        slack=4,
    ),
    *(
        row(
            f"reduce_{name}",
            lambda lax, x, name=name: getattr(lax, f"reduce_{name}")(x, (0,)),
            lambda x, name=name: getattr(np, name)(x, 0),
        )
        for name in ("sum", "prod", "max", "min")
    ),
    *(
        row(
            name,
            lambda lax, x, name=name: getattr(lax, name)(x, 1, "int32"),
            lambda x, name=name: getattr(np, name)(x, 1),
        )
        for name in ("argmax", "argmin")
    ),
    *(
        row(
            name,
            lambda lax, x, name=name: getattr(lax, name)(x, 1, reverse=True),
            lambda x, ufunc=ufunc: ufunc.accumulate(x[:, ::-1], 1)[:, ::-1],
            [[(2, 5)], [(2, 0)]],
            "f",
        )
        for name, ufunc in {
            "cumsum": np.add,
            "cumprod": np.multiply,
            "cummax": np.maximum,
            "cummin": np.minimum,
            "cumlogsumexp": np.logaddexp,
        }.items()
    ),
    row(
        "reduce_and",
        lambda lax, x: lax.reduce_and(x, (1,)),
        lambda x: np.bitwise_and.reduce(x, 1),
        kinds="bi",
    ),
    row(
        "reduce_or",
        lambda lax, x: lax.reduce_or(x, (1,)),
        lambda x: np.bitwise_or.reduce(x, 1),
        kinds="bi",
    ),
    row(
        "reduce",
        lambda lax, x: lax.reduce(x, np.array(1, x.dtype), lax.max, (1,)),
        lambda x: x.max(1, initial=1),
        [[(3, 4)], [(2, 0)]],
    ),
    row(
        "reduce by any function",
        lambda lax, x: lax.reduce(x, np.array(0, x.dtype), lambda a, b: a + b + a * b, (0, 2)),
        lambda x: np.prod(1 + x, (0, 2)) - 1,
        [[(2, 2, 3)], [(0, 2, 1)], [(2, 0, 1)]],
        "f",
        domain=(0, 1),
        slack=4,
    ),
    row(
        "max pooling",
        lambda lax, x: lax.reduce_window(x, -np.inf, lax.max, (2, 3), (2, 2), "SAME"),
        lambda x: pool(np.max, -np.inf, x, (2, 3), (2, 2), [(0, 1), (0, 1)]),
        [[(5, 6)]],
        "f",
    ),
    row(
        "min pooling",
        lambda lax, x: lax.reduce_window(x, np.inf, lax.min, (1, 2), (2, 1), "VALID"),
        lambda x: pool(np.min, np.inf, x, (1, 2), (2, 1), [(0, 0), (0, 0)]),
        [[(5, 6)]],
        "f",
    ),
    row(
        "sum pooling",
        lambda lax, x: lax.reduce_window(
            x, np.array(0, x.dtype), lax.add, (2, 2), (1, 2), [(1, 0), (2, 1)], (2, 1), (1, 2)
        ),
        lambda x: pool(np.sum, 0, x, (2, 2), (1, 2), [(1, 0), (2, 1)], (2, 1), (1, 2)),
        slack=2,
    ),
    row(
        "pooling by any function",
        lambda lax, x: lax.reduce_window(
            x, np.array(0, x.dtype), lax.bitwise_xor, (2, 2), (1, 1), "SAME"
        ),
        lambda x: pool(
            lambda w: np.bitwise_xor.reduce(w, None), 0, x, (2, 2), (1, 1), [(0, 1)] * 2
        ),
        kinds="iu",
    ),
    convolution(
        "conv 1d",
        lambda lax, x, w: lax.conv(x, w, (2,), "SAME_LOWER"),
        lambda x, w: correlate(x, w, (2,), [(1, 0)]),
        (2, 2, 6),
        (3, 2, 3),
        kinds="ifc",
    ),
    convolution(
        "conv 3d",
        lambda lax, x, w: lax.conv(x, w, (1, 2, 1), "VALID"),
        lambda x, w: correlate(x, w, (1, 2, 1), [(0, 0)] * 3),
        (1, 2, 3, 4, 2),
        (2, 2, 2, 2, 1),
    ),
    convolution(
        "conv channels last",
        lambda lax, x, w: lax.conv_general_dilated(x, w, (1, 2), "SAME", dimension_numbers=NHWC),
        lambda x, w: channels_last(x, w, (1, 2), [(1, 1), (0, 1)]),
        (2, 4, 5, 2),
        (3, 2, 2, 3),
    ),
    convolution(
        "conv dilated",
        lambda lax, x, w: lax.conv_with_general_padding(
            x, w, (1, 2), [(-1, 2), (1, 0)], (2, 1), (1, 2)
        ),
        lambda x, w: correlate(x, w, (1, 2), [(-1, 2), (1, 0)], (2, 1), (1, 2)),
        (1, 2, 3, 5),
        (2, 2, 2, 2),
    ),
    convolution(
        "conv feature groups",
        lambda lax, x, w: lax.conv_general_dilated(x, w, (1, 1), "VALID", None, None, NHWC, 2),
        lambda x, w: channels_last(x, w, (1, 1), [(0, 0)] * 2, groups=2),
        (2, 3, 3, 4),
        (2, 2, 2, 6),
    ),
    convolution(
        "conv batch groups",
        lambda lax, x, w: lax.conv_general_dilated(x, w, (1,), "VALID", batch_group_count=2),
        lambda x, w: correlate(np.concatenate(np.split(x, 2), 1), w, (1,), [(0, 0)], groups=2),
        (4, 2, 5),
        (6, 2, 2),
    ),
    convolution(
        "conv_transpose same",
        lambda lax, x, w: lax.conv_transpose(x, w, (2, 3), "SAME"),
        lambda x, w: channels_last(x, w, (1, 1), [(2, 1), (1, 2)], (2, 3)),
        (1, 3, 2, 2),
        (3, 2, 2, 3),
    ),
    convolution(
        "conv_transpose valid",
        lambda lax, x, w: lax.conv_transpose(x, w, (2, 3), "VALID", transpose_kernel=True),
        lambda x, w: channels_last(
            x, w[::-1, ::-1].swapaxes(2, 3), (1, 1), [(2, 2), (1, 2)], (2, 3)
        ),
        (1, 3, 2, 2),
        (3, 2, 3, 2),
    ),
    convolution(
        "conv patches",
        lambda lax, x: lax.conv_general_dilated_patches(
            x, (2, 2), (1, 2), "VALID", None, None, NHWC
        ),
        lambda x: channels_last(
            x,
            np.eye(8, dtype=x.dtype).reshape(8, 2, 2, 2).transpose(2, 3, 1, 0),
            (1, 2),
            [(0, 0)] * 2,
        ),
        (2, 3, 4, 2),
    ),
]

TestOperations = table_tests(ROWS)
