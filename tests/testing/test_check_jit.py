"""`check_jit` on users' functions. Faults of the compiler are in `test_planted_faults.py`."""

import numpy as np
import pytest

import ftrans
import ftrans.numpy as jnp
from ftrans import lax
from ftrans.testing import check_jit

X = np.arange(3, dtype=np.float32)


@pytest.mark.parametrize("f", [lambda n: n / 2, lambda n: n.sum(), lambda n: n.at[0].set(7)])
def test_numpy_arguments_follow_the_same_rules_on_both_sides(f):
    calls = []
    check_jit(lambda n: (calls.append(type(n)), f(n)), (np.arange(3, dtype=np.int32),))
    assert np.ndarray not in calls


@pytest.mark.parametrize(
    ("traced", "message"),
    [
        (lambda x: {"b": x}, r"the result is \{'b': \*\} instead of \{'a': \*\}"),
        (lambda x: {"a": x[:2]}, r"result\['a'\] is float32\[2\] instead of float32\[3\]"),
    ],
)
def test_a_result_of_another_form(traced, message):
    def f(x):
        return traced(x) if isinstance(x, ftrans.core.Tracer) else {"a": x}

    with pytest.raises(AssertionError, match=f"{message}.*No kernel differs"):
        check_jit(f, (X,))


def drifting(step):
    """A callback that breaks its promise to be pure."""
    total = [0.0]

    def drift(x):
        total[0] += step
        return np.asarray(x) + np.float32(total[0])

    return lambda x: ftrans.pure_callback(drift, x, x)


@pytest.mark.parametrize(
    "around",
    [
        lambda f, x: ftrans.jit(f)(x),
        lambda f, x: lax.cond(x[1] > 0, f, jnp.sin, x),
        lambda f, x: lax.while_loop(lambda x: x[0] < 0.5, f, x),
        lambda f, x: lax.scan(lambda _, x: (None, f(x)), None, x, reverse=True)[1],
    ],
)
def test_the_step_at_fault_is_found_inside_control_flow(around):
    impure = drifting(1.0)
    with pytest.raises(AssertionError, match=r"first kernel .*library.* `pure_callback` at"):
        check_jit(lambda x: around(impure, x) * 2, (X,))


def test_calls_that_differ_only_in_their_last_bits():
    with pytest.raises(AssertionError, match="Compiled call 2 differs from the first"):
        check_jit(drifting(1e-6), (X,))


def test_bad_arguments():
    with pytest.raises(ValueError, match="at least one call"):
        check_jit(jnp.sin, (X,), calls=0)
    with pytest.raises(TypeError, match="the function to check"):
        check_jit(X, (X,))
