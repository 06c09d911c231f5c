"""Programs that between them reach every way in which the CUDA back end writes a kernel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import lax, nn
from ftrans.primitives import elementwise as ew
from ftrans.trace import Primitive
from tests.support.primitive_table import ARITY


class Case(NamedTuple):
    function: Callable
    shapes: tuple  # a shape for floats, or an array
    expected_in_source: str = ""

    def operands(self):
        rng = np.random.default_rng(0)
        return [
            rng.normal(size=x).astype(np.float32) if type(x) is tuple else x for x in self.shapes
        ]


def case(function, *shapes, has=""):
    return Case(function, shapes, has)


def _indices(high, *shape):
    return np.random.default_rng(1).integers(0, high, shape).astype(np.int32)


def _norm(x, gain, bias):
    centred = x - x.mean(-1, keepdims=True)
    return nn.gelu(centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain + bias)


def _with_gradient(f, *argnums):
    return ftrans.value_and_grad(lambda *args: jnp.sin(f(*args)).mean(), argnums or 0)


def _oscillator(rates):
    def step(z, _):
        z = z + 0.01 * jnp.stack([rates[0] * z[1], -rates[1] * jnp.sin(z[0])])
        return z, z

    return lax.scan(step, jnp.ones(2), None, length=300)[1]


def _ctc(logits, labels):
    return nn.ctc_loss(logits, jnp.zeros(logits.shape[:2]), labels + 1, jnp.zeros(labels.shape))


def _recurrence(w, xs):
    return lax.scan(lambda h, x: (jnp.tanh(h @ w / 12 + x),) * 2, xs[0], xs)[1]


def _halve_until_small(x):
    def body(state):
        x, n = state
        return lax.cond(n % 2 == 0, lambda: x / 2, lambda: x[::-1]), n + 1

    return lax.while_loop(lambda state: abs(state[0]).max() > 0.5, body, (x, 0))


def _attention(q, k, v):
    return nn.dot_product_attention(q, k, v, is_causal=True)


def _convolution(x, w):
    return lax.conv_general_dilated(
        x, w, (1, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


CASES = {
    "views": case(lambda x, y: (x.T[::-1] + y, jnp.pad(x, 2)[1::3]), (70, 90), (70,)),
    "sum of all": case(lambda x: (x.sum(), x.max(), x.argmin()), (150_001,), has="group_total<"),
    "long prime sum": case(lambda x: (x**2).sum(0), (4099, 40)),
    "every axis": case(lambda x: [x.sum(0), x.prod(2), x.min((0, 2)), x.max(1)], (33, 50, 7)),
    "booleans": case(lambda x: [(x > 2).any(0), (x > -3).all(1), (x > 0).sum()], (65, 100)),
    "short rows": case(_with_gradient(nn.softmax), (700, 10), has="__syncwarp"),
    "long rows": case(_with_gradient(_norm, 0, 1, 2), (40, 600), (600,), (600,), has="local_"),
    "many rows": case(_with_gradient(_norm, 1, 2), (1100, 130), (130,), (130,)),
    "few huge rows": case(nn.log_softmax, (8, 17_000)),
    "running": case(lambda x: [x.cumsum(0), lax.cummax(x, 1, reverse=True)], (150, 70)),
    "long running": case(lambda x: x.cumsum(), (9001,), has="group_running<1024>"),
    "scatter of rows": case(
        lambda x, i, u: [x.at[i].add(u), x.at[i].set(u), x.at[i].max(u)],
        *((30, 20), _indices(30, 300), (300, 20)),
    ),
    "histogram": case(lambda i, w: jnp.bincount(i, w, length=50), _indices(60, 3000), (3000,)),
    "gather": case(
        _with_gradient(lambda x, i: jnp.take_along_axis(x, i, 1)), (60, 40), _indices(40, 60, 90)
    ),
    "update": case(lambda x, i: lax.dynamic_update_slice(x, x[:50] * 2, (i, 0)), (90, 60), 77),
    "random bits": case(lambda: ftrans.random.bits(ftrans.random.key(3), (3000,))),
    "complex": case(lambda x, y: (jnp.exp(x + 1j * y) * (x - 2j)).sum(0), (60, 50), (60, 50)),
    "thin product": case(lambda x, w, b: nn.relu(x @ w + b), (100, 300), (300, 10), (10,)),
    "products": case(
        _with_gradient(lambda x, w, b: (x @ w + b) / 9, 0, 1, 2), (120, 100), (100, 90), (90,)
    ),
    "misaligned product": case(lambda x, w: x[1:, 1:] @ w[::2], (111, 101), (200, 97)),
    "attention": case(_with_gradient(_attention, 0, 1, 2), *[(2, 68, 4, 32)] * 3),
    "convolution": case(_with_gradient(_convolution, 0, 1), (4, 14, 14, 17), (3, 3, 17, 18)),
    "small loop": case(_with_gradient(_oscillator), (2,), has="__launch_bounds__(1)"),
    "ctc": case(_with_gradient(_ctc), (3, 12, 6), _indices(5, 3, 4), has="while (true)"),
    "loop of products": case(_with_gradient(_recurrence), (150, 150), (4, 50, 150)),
    "small while": case(_halve_until_small, (40,), has="while (true)"),
    "large while": case(_halve_until_small, (20_000,)),
    "idle branch": case(lambda x, i: lax.switch(i, [jnp.sin, lambda x: x], x + 1), (5000,), 1),
    "library calls": case(
        lambda x: [jnp.sort(x), jnp.fft.rfft2(x), jnp.linalg.svd(x, compute_uv=False)], (40, 36)
    ),
}

_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -7.5, 1e-40, 300.0, 3e9, -1e19, np.inf, -np.inf, np.nan]
_CONVERTED = ["bool", "int8", "uint16", "int32", "uint32", "int64", "uint64"]
_CONVERTED += ["float16", "bfloat16", "float32", "float64"]
DTYPES = [*_CONVERTED, "uint8", "int16"]


def edge_values(name):
    dtype = np.dtype(name)
    if dtype.kind in "iu":
        low, high, width = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        return np.array([low, high, 0, 1, 3, width - 1, width, 100, -1 if low else high - 1], dtype)
    with np.errstate(all="ignore"):
        return np.array(_FLOATS).astype(dtype)


def every_operation(name):
    """A function that applies each elementwise primitive that takes this dtype, and operands."""
    operands = [x.ravel() for x in np.meshgrid(*[edge_values(name)] * 2)]

    def function(x, y):
        results = {f"to {other}": ew.convert(x, np.dtype(other)) for other in _CONVERTED}
        for operation, count in ARITY.items():
            try:
                results[operation] = Primitive.registry[operation].bind(*(x, y, x)[:count])
            except TypeError:
                continue
        return results

    return function, operands
