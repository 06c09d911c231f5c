"""Results do not depend on how many threads compute them, or on who else is calling."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ftrans
from ftrans import nn
from tests.support.processes import run_script

FINGERPRINTS = """
import hashlib

def everything(x, w, image, taps, places):
    def convolved(image, taps):
        layout = ("NHWC", "HWIO", "NHWC")
        return jnp.tanh(lax.conv_general_dilated(image, taps, (1, 1), "SAME", None, None, layout))

    return [
        x.sum(), x.sum(0), jnp.exp(x).sum(1), nn.softmax(x), jnp.cumsum(x, 1),
        nn.gelu(x @ w), x.T @ x[:, :9], x.ravel().reshape(-1, 29).T @ x.reshape(-1, 29),
        jnp.zeros((50, x.shape[1])).at[places].add(x),
        *ftrans.grad(lambda *both: convolved(*both).sum(), (0, 1))(image, taps),
    ]

rng = np.random.default_rng(0)
shapes = (29 * 24, 347), (347, 211), (5, 17, 17, 9), (3, 3, 9, 21)
arguments = [rng.normal(size=x).astype("f") for x in shapes] + [rng.integers(0, 50, 29 * 24)]
compiled = ftrans.jit(everything)
for _ in range(2):
    print(*(hashlib.sha256(np.asarray(x).tobytes()).hexdigest() for x in compiled(*arguments)))
"""


def test_the_same_bits_for_any_number_of_threads():
    printed = [run_script(FINGERPRINTS, FTRANS_NUM_THREADS=count) for count in "1238"]
    assert len({line for text in printed for line in text.splitlines()}) == 1


def test_callers_that_compete_for_the_pool_get_the_same_bits():
    function = ftrans.jit(lambda x: nn.softmax(x @ x.T).sum(0))
    inputs = np.random.default_rng(0).normal(size=(4, 301, 67)).astype(np.float32) / 9
    expected = [np.asarray(function(x)) for x in inputs]
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(function, list(inputs) * 10))
    np.testing.assert_array_equal(found, expected * 10)
