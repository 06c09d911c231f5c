import inspect
import re

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import lax, nn
from ftrans.testing import check_grads


def normal(*shape, dtype=np.float64):
    return jnp.array(np.random.default_rng(len(shape)).normal(size=shape).astype(dtype))


def sine_with_slope(slope):
    @ftrans.custom_jvp
    def sine(x):
        return jnp.sin(x)

    @sine.defjvp
    def rule(primals, tangents):
        return sine(*primals), slope(*primals) * tangents[0]

    return sine, rule


def test_report_gives_the_relative_error():
    report = check_grads(lambda x: x**3, (2.0,), order=1, eps=0.1, rtol=0.01)
    # The central difference of a cube is 3 x**2 + eps**2.
    assert report.max_relative_error == pytest.approx(0.01 / 12.01)
    assert check_grads(jnp.tanh, (normal(3, 2),)).max_relative_error < 1e-8


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("size", [4, 500])
@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_failure_names_the_path_the_element_and_both_numbers(mode, size, dtype):
    factor = np.where(np.arange(size) == 2, 1.5, 1).astype(dtype)
    sine, _ = sine_with_slope(lambda x: jnp.cos(x) * factor)
    params = {"bias": jnp.ones(3, dtype), "layers": [jnp.full(size, 0.5, dtype)]}
    with pytest.raises(AssertionError) as caught:
        check_grads(lambda p: sine(p["layers"][0]) * p["bias"][0], (params,), modes=(mode,))
    found = re.search(
        r"of (\S+) with respect to (\S+) is (\S+) .* give ([\d.]+\d)", str(caught.value)
    )
    assert found.group(1, 2) == ("result[2]", "args[0]['layers'][0][2]")
    assert float(found[3]) == pytest.approx(1.5 * np.cos(0.5), 1e-5)
    assert float(found[4]) == pytest.approx(np.cos(0.5), 1e-5)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        ftrans.jit,
        ftrans.checkpoint,
        ftrans.vmap,
        lambda f: lambda x: lax.fori_loop(0, 3, lambda _, carry: f(carry), x),
    ],
)
def test_failure_names_the_rule_and_its_lines(wrap):
    sine, rule = sine_with_slope(jnp.sin)

    def model(x):
        hidden = nn.softmax(jnp.stack([x, -x]), axis=0)[0]
        return jnp.exp(sine(hidden))

    with pytest.raises(AssertionError, match="custom_jvp function sine") as caught:
        check_grads(wrap(model), (normal(3),))
    assert f"{__file__}:{rule.__code__.co_firstlineno})" in str(caught.value)
    assert f"called at {__file__}:{model.__code__.co_firstlineno + 2}." in str(caught.value)


def test_failure_names_an_operation():
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(AssertionError, match=f"`stop_gradient`, called at .*:{line}"):
        check_grads(lambda x: jnp.sin(x) * lax.stop_gradient(x), (normal(3),))


def test_second_order_fault_passes_the_first_order():
    sine, _ = sine_with_slope(lambda x: lax.stop_gradient(jnp.cos(x)))
    check_grads(sine, (normal(3),), order=1)
    with pytest.raises(AssertionError, match=r"(?s)order 2.*function sine"):
        check_grads(sine, (normal(3),), order=2)


def test_wrong_backward_rule():
    square = ftrans.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (square(x), x), lambda x, g: (2 * x * g,))
    check_grads(square, (normal(4),), modes=("rev",))
    square.defvjp(lambda x: (square(x), x), lambda x, g: (2 * x * g[::-1],))
    with pytest.raises(AssertionError, match=r"(?s)reverse mode.*custom_vjp"):
        check_grads(square, (normal(4),), modes=("rev",))


def test_nan_gradient_of_a_finite_function_fails():
    with pytest.raises(AssertionError, match="nan"):
        check_grads(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0).sum(), (jnp.array([1.0, -1.0]),))
    with pytest.raises(AssertionError, match="result has a NaN"):
        check_grads(jnp.log, (-1.0,))


def test_other_leaves_and_constant_outputs_are_passed_over():
    def f(x, index, name, unused):
        return {
            "picked": x[index] * len(name),
            "index": index,
            "constant": jnp.ones(2),
            "none": None,
        }

    report = check_grads(f, (normal(4), jnp.array([3, 0]), "abc", normal(2)))
    assert report.max_relative_error < 1e-8
    assert check_grads(lambda n: n * 2.0, (3,)).max_relative_error == 0
    assert check_grads(jnp.argmax, (normal(3),)).max_relative_error == 0
    assert check_grads(lambda x: jnp.ones(2), (normal(0, 3),)).max_relative_error == 0


HARD_TO_ESTIMATE = {
    "cancels to zero": lambda x: jnp.sum(x - jnp.mean(x)),
    "sums to one": lambda x: jnp.sum(nn.softmax(x)),
    "large offset": lambda x: 1e6 + jnp.sin(x),
    "fast": lambda x: jnp.sin(300 * x),
    "saturated": lambda x: jnp.tanh(x + 7),
    "kinks": lambda x: jnp.sum(jnp.abs(x) * jnp.maximum(x, 0.1)),
    "masked": lambda x: nn.log_softmax(jnp.where(jnp.arange(x.size) > 0, x, -jnp.inf)),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", HARD_TO_ESTIMATE)
def test_no_false_alarm(name, dtype):
    for size in (3, 2000):
        check_grads(HARD_TO_ESTIMATE[name], (normal(size, dtype=dtype),))


def test_no_false_alarm_at_other_scales_and_precisions():
    check_grads(jnp.log, (jnp.array([1e-9, 3e-9]),))
    check_grads(jnp.sin, (np.array([1e5, 3.0]),))
    check_grads(lambda x: jnp.exp(x.astype(np.float32)).sum(), (normal(50, dtype=np.float32),))
    check_grads(lambda x: jnp.sin(x) * x, (normal(5, dtype=jnp.bfloat16),))
    check_grads(lambda z, x: (jnp.abs(z) * x, z * z * x), (normal(3) + 2j, normal(3)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": ("both",)}, "modes"),
        ({"order": 0}, "order"),
        ({"eps": 0}, "eps"),
        ({"rtol": np.nan}, "rtol"),
        ({"atol": -1}, "atol"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        check_grads(jnp.sin, (1.0,), **options)


def test_arguments_must_be_a_tuple():
    with pytest.raises(TypeError, match=r"such as `\(x,\)`"):
        check_grads(jnp.sin, normal(3))


def test_jax_name():
    from ftrans.test_util import check_grads as same

    assert same is check_grads


def test_a_function_that_changes_between_calls_blames_no_operation():
    rng = np.random.default_rng(0)
    with pytest.raises(AssertionError, match="Each operation passes when checked alone"):
        check_grads(lambda x: x * rng.normal(), (1.0,))
