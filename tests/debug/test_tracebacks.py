"""A traceback shows the user's frames, and ends at the line that is at fault."""

import traceback

import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import lax, nn

X = jnp.ones(3)


def mismatched(x):
    return x + jnp.ones(5)


def frames_of(function, *args, error=(TypeError, ValueError)):
    with pytest.raises(error) as caught:
        function(*args)
    return traceback.extract_tb(caught.value.__traceback__)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        ftrans.jit,
        ftrans.grad,
        ftrans.jacfwd,
        ftrans.hessian,
        ftrans.checkpoint,
        ftrans.make_ir,
        lambda f: lambda x: ftrans.vmap(f)(x[None]),
        lambda f: lambda x: ftrans.vjp(f, x),
        lambda f: lambda x: ftrans.eval_shape(f, x),
        lambda f: lambda x: lax.fori_loop(0, 2, lambda _, y: f(y), x),
        lambda f: ftrans.jit(ftrans.grad(lambda x: lax.cond(True, f, f, x))),
    ],
)
def test_an_error_inside_a_transformation(transform):
    frames = frames_of(transform(mismatched), X)
    assert {frame.filename for frame in frames} == {__file__}
    assert frames[-1].line == "return x + jnp.ones(5)"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ jnp.ones(5),
        lambda x: x.reshape(2, 2),
        lambda x: x[7],
        lambda x: x.at[:].set(jnp.ones(5)),
        lambda x: jnp.concatenate([x, x[None]]),
        lambda x: jnp.linalg.inv(x),
        lambda x: nn.softmax(x, axis=4),
        lambda x: ftrans.grad(jnp.sin)(x),
        lambda x: ftrans.pure_callback(lambda: 1.0, x),
        lambda x: ftrans.debug.print("{} {}", x),
        lambda x: ftrans.testing.check_grads(mismatched, (x,)),
        lambda x: ftrans.testing.check_transforms(jnp.sin, x),
        lambda x: ftrans.testing.Stack(("jit",)).check(jnp.sin, x),
    ],
)
def test_an_error_in_a_library_function(function):
    frames = frames_of(function, X, error=(TypeError, ValueError, IndexError))
    assert {frame.filename for frame in frames} == {__file__}


def test_an_error_from_compiled_code_on_the_short_path():
    function = ftrans.jit(lambda x, i: x[i])
    for _ in range(3):
        function(X, jnp.array(1))
    frames = frames_of(function, X, jnp.array(9), error=IndexError)
    assert {frame.filename for frame in frames} == {__file__}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ftrans.debug.check(x < 0, "not negative"),
        ftrans.jit(lambda x: ftrans.debug.check(x < 0, "not negative")),
        lambda x: ftrans.testing.check_grads(lax.stop_gradient, (x,)),
    ],
)
def test_a_failed_check(function):
    assert {frame.filename for frame in frames_of(function, X, error=AssertionError)} == {__file__}


def test_a_setting_shows_every_frame():
    ftrans.config.update("traceback_filtering", "off")
    try:
        frames = frames_of(ftrans.jit(mismatched), X)
    finally:
        ftrans.config.update("traceback_filtering", "auto")
    assert frames[-1].filename != __file__
