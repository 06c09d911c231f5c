"""`debug.nans` reports the first NaN that the user can see, and no other."""

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import debug, lax, nn
from ftrans.scipy import special, stats

X = jnp.array([4.0, 0.0, -1.0])


def in_scan(function):
    return lambda x: lax.scan(lambda carry, _: (carry, function(carry)), x, length=2)[1][0]


def in_while(function):
    def body(carry):
        return carry[0] + 1, function(carry[1])

    return lambda x: lax.while_loop(lambda carry: carry[0] < 1, body, (0, x))[1]


WRAPPERS = {
    "plain": lambda f: f,
    "jit": ftrans.jit,
    "vmap": ftrans.vmap,
    "scan": in_scan,
    "jit of while": lambda f: ftrans.jit(in_while(f)),
    "cond": lambda f: lambda x: lax.cond(True, f, lambda y: y, x),
    "checkpoint": ftrans.checkpoint,
}
wrapped = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def place(function, offset):
    return rf"test_nans\.py:{function.__code__.co_firstlineno + offset}\b"


def hidden_nan(x):
    shifted = x + 0.5
    logarithm = jnp.log(shifted)
    return jnp.where(jnp.isnan(logarithm), 0.0, logarithm)


def trap(x):
    root = jnp.sqrt(x)
    return jnp.where(x > 0, root, 0.0)


def gradient(function):
    return ftrans.grad(lambda x: function(x).sum())


@wrapped
def test_the_first_nan_is_reported_with_its_line_and_operands(wrap):
    function = wrap(hidden_nan)
    for _ in range(3):
        assert np.isfinite(function(X)).all()
    with debug.nans(), pytest.raises(FloatingPointError, match=place(hidden_nan, 2)) as caught:
        function(X)
    assert "log(-0.5)" in str(caught.value)


@wrapped
@pytest.mark.parametrize("outer", [lambda f: f, ftrans.jit], ids=["eager", "jit"])
def test_a_backward_nan_names_the_forward_line_and_the_where_trap(wrap, outer):
    with debug.nans(), pytest.raises(FloatingPointError, match=place(trap, 1)) as caught:
        outer(gradient(wrap(trap)))(X[:2])
    assert "backward pass" in str(caught.value) and "second `where`" in str(caught.value)


def test_a_late_pullback_reports_too():
    with ftrans.debug_nans():
        result, pullback = ftrans.vjp(trap, X[:2])
        with pytest.raises(FloatingPointError, match=place(trap, 1)):
            pullback(result)


def test_a_nan_that_came_from_outside_is_called_so():
    with debug.nans(), pytest.raises(FloatingPointError, match="add was given a NaN"):
        jnp.array([np.nan]) + 1


MASKED_ON_PURPOSE = {
    "xlogy": lambda x: special.xlogy(x * 0, jnp.abs(x)),
    "logaddexp": lambda x: jnp.logaddexp(x - jnp.inf, x - jnp.inf) > 0,
    "sinc": jnp.sinc,
    "entr": lambda x: special.entr(x) > 0,
    "logpdf": lambda x: stats.gamma.logpdf(x, 2.0) > 0,
    "logsumexp": lambda x: nn.logsumexp(x[..., None] - jnp.inf, axis=-1) > 0,
    "nansum": lambda x: jnp.nansum(jnp.array([np.nan, 1.0])) * x,
    "power": lambda x: x**2.0,
}


@wrapped
@pytest.mark.parametrize("function", MASKED_ON_PURPOSE.values(), ids=MASKED_ON_PURPOSE)
def test_nans_that_the_library_masks_raise_no_alarm(wrap, function):
    function = wrap(lambda x, inner=function: inner(x).astype(x.dtype))
    with ftrans.disable_jit():
        expected = function(X)
    with debug.nans():
        np.testing.assert_allclose(function(X), expected, rtol=1e-6)


def root_or_self(x):
    return lax.cond(x > 0, lambda y: in_scan(jnp.sqrt)(y) * 2 + 1, lambda y: y, x)


def roots_until_small(x):
    return lax.while_loop(lambda y: y > 1.5, lambda y: jnp.sqrt(y) * 1, x)


@pytest.mark.parametrize("function", [root_or_self, roots_until_small])
@pytest.mark.parametrize("transform", [lambda f: f, gradient, lambda f: ftrans.jit(gradient(f))])
def test_discarded_examples_raise_no_alarm(function, transform):
    with debug.nans():
        assert np.isfinite(transform(ftrans.vmap(function))(X)).all()


def test_an_example_that_is_kept_does():
    def function(x):
        return lax.cond(x < 0, lambda y: jnp.sqrt(y) + 1, lambda y: y, x)

    with debug.nans(), pytest.raises(FloatingPointError, match=place(function, 1)):
        ftrans.vmap(function)(X)


@pytest.mark.parametrize("transform", [lambda f: f, ftrans.jit, ftrans.vmap, in_scan])
def test_a_nan_from_a_callback(transform):
    def f(x):
        return ftrans.pure_callback(lambda x: np.where(np.asarray(x) < 0, np.nan, x), x, x)

    place = f"{__file__}:{f.__code__.co_firstlineno + 1}"
    with debug.nans(), pytest.raises(FloatingPointError, match="pure_callback") as caught:
        transform(f)(X)
    assert place in str(caught.value)
