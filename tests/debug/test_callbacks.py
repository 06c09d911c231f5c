import inspect

import numpy as np
import pytest
import scipy.special

import ftrans
import ftrans.numpy as jnp
from ftrans import debug, lax
from ftrans.experimental import io_callback
from ftrans.testing import check_grads
from tests.support.ways import both_ways


class Log(list):
    def __call__(self, *values):
        self.append(tuple(v if isinstance(v, str) else np.asarray(v).tolist() for v in values))


@both_ways
def test_print_formats_run_time_values_in_order(jit, capsys):
    @jit
    def f(x):
        debug.print("start {} {name}", x, name="text", ordered=True)
        lax.fori_loop(0, 2, lambda i, _: debug.print("{i}: {x[0]:.2f}", i=i, x=x * i), None)
        debug.print("{{done}} {tree[a]}", tree={"a": x[1]})

    for scale in (1, 2):
        f(jnp.array([1.0, 2.0]) * scale)
        first = f"start [{scale}. {2 * scale}.] text\n"
        assert capsys.readouterr().out == f"{first}0: 0.00\n1: {scale}.00\n{{done}} {2.0 * scale}\n"


def test_print_refuses_a_format_that_does_not_fit():
    with pytest.raises(ValueError, match="f-string"):
        debug.print("no field", 1.0)
    with pytest.raises(ValueError, match=r"no arguments for the fields \[1, 'name'\]"):
        debug.print("{} {} {name.shape}", 1.0)
    with pytest.raises(TypeError, match="format string"):
        debug.print(jnp.ones(2))


@both_ways
def test_a_callback_may_return_wider_integers_only_if_they_fit(jit):
    declared = ftrans.ShapeDtypeStruct((), np.uint8)
    doubled = jit(lambda n: ftrans.pure_callback(lambda n: 2 * int(n), declared, n))
    assert doubled(100) == 200
    for n in (128, -1):
        with pytest.raises(ValueError, match=f"the integer {2 * n} as result, .*uint8"):
            doubled(n)


@both_ways
def test_kept_arrays_do_not_change(jit):
    kept = []

    def step(carry, _):
        debug.callback(kept.append, carry)
        return carry * 2, None

    jit(lambda x: lax.scan(step, x, length=3)[0])(jnp.ones(5))
    np.testing.assert_array_equal(kept, np.ones((3, 5)) * [[1], [2], [4]])


@both_ways
def test_a_callback_may_use_ftrans(jit):
    log = Log()
    jit(lambda x: debug.callback(lambda x: log(ftrans.jit(ftrans.grad(jnp.square))(x) + 1), x))(3.0)
    assert log == [(7.0,)]


@both_ways
def test_an_exception_reaches_the_caller_and_stops_the_program(jit):
    log = Log()

    def refuse_two(i):
        if i == 2:
            raise KeyError("two")
        log(i)

    f = jit(lambda n: lax.fori_loop(0, n, lambda i, _: debug.callback(refuse_two, i), None))
    with pytest.raises(KeyError, match="two"):
        f(5)
    f(1)
    assert log == [(0,), (1,), (0,)]


@both_ways
def test_vmap_calls_for_each_example(jit):
    log = Log()
    f = ftrans.vmap(ftrans.vmap(lambda x, y: debug.callback(log, x, y), (0, None)), (None, 0))
    jit(f)(jnp.arange(2), jnp.arange(10, 12))
    assert log == [(0, 10), (1, 10), (0, 11), (1, 11)]


@both_ways
def test_discarded_examples_have_no_effects(jit):
    log = Log()

    def count_down(n):
        lax.cond(n > 1, lambda: debug.callback(log, "large", n), lambda: None)
        return lax.while_loop(lambda k: k > 0, lambda k: (debug.callback(log, k), k - 1)[1], n)

    jit(ftrans.vmap(count_down))(jnp.array([1, 0, 2]))
    assert log == [("large", 2), (1,), (2,), (1,)]


LOOPS = {
    "scan": lambda f, x: lax.scan(lambda c, _: (f(c), None), x, length=3)[0],
    "while": lambda f, x: lax.while_loop(lambda c: c < 100, f, x),
    "checkpoint": lambda f, x: ftrans.checkpoint(lambda x: f(f(f(x))))(x),
    "cond": lambda f, x: lax.cond(x > 0, lambda x: f(f(f(x))), f, x),
}


@both_ways
@pytest.mark.parametrize("loop", LOOPS)
def test_derivatives_run_each_effect_once(jit, loop):
    log = Log()

    def square(x):
        debug.callback(log, x)
        return x * x

    second = ftrans.grad(ftrans.grad(lambda x: LOOPS[loop](square, x)))
    assert jit(second)(2.0) == 8 * 7 * 2**6
    assert log == [(2.0,), (4.0,), (16.0,)]


@both_ways
def test_a_backward_rule_can_print_its_cotangent(jit):
    log = Log()
    tap = ftrans.custom_vjp(lambda x: x)
    tap.defvjp(lambda x: (x, None), lambda _, g: (debug.callback(log, g), (g,))[1])
    jit(ftrans.grad(lambda x: lax.fori_loop(0, 2, lambda _, c: 3 * tap(c), x)))(1.0)
    assert log == [(3.0,), (9.0,)]


@both_ways
def test_check_gives_its_message_and_line(jit):
    def root(x):
        debug.check(x >= 0, "negative input {x}", x=x)
        return jnp.sqrt(x)

    line = inspect.getsourcelines(root)[1] + 1
    np.testing.assert_array_equal(jit(root)(jnp.array([4.0, 9.0])), [2, 3])
    with pytest.raises(AssertionError, match=rf"negative input \[ 4. -1.\].*callbacks.py:{line}"):
        jit(root)(jnp.array([4.0, -1.0]))
    with pytest.raises(AssertionError, match=r"negative input -2\.0"):
        jit(ftrans.vmap(ftrans.grad(root)))(jnp.array([1.0, -2.0, -3.0]))
    guarded = ftrans.vmap(lambda x: lax.cond(x > 0, root, jnp.negative, x))
    np.testing.assert_array_equal(jit(guarded)(jnp.array([4.0, -1.0])), [2, 1])


def test_check_needs_a_boolean_and_keeps_braces():
    with pytest.raises(TypeError, match="boolean"):
        debug.check(jnp.ones(2), "message")
    with pytest.raises(AssertionError, match=r"not in \{1, 2\}"):
        debug.check(False, "not in {1, 2}")


@ftrans.custom_jvp
def bessel_j0(x):
    return ftrans.pure_callback(lambda x: scipy.special.j0(np.asarray(x)), x, x)


bessel_j0.defjvps(
    lambda t, _, x: -t * ftrans.pure_callback(lambda x: scipy.special.j1(np.asarray(x)), x, x)
)


@both_ways
def test_pure_callback_with_a_custom_rule(jit):
    x = np.linspace(0.5, 3, 6).reshape(2, 3)
    np.testing.assert_array_equal(jit(ftrans.vmap(bessel_j0))(x), scipy.special.j0(x))
    check_grads(jit(ftrans.vmap(bessel_j0)), (x,), order=1)


@both_ways
@pytest.mark.parametrize(
    ("method", "shapes"),
    [
        (None, [((), ())] * 6),
        ("expand_dims", [((2, 3), (1, 1))]),
        ("broadcast_all", [((2, 3), (2, 3))]),
        ("legacy_vectorized", [((2, 3), ())]),
    ],
)
def test_pure_callback_vmap_methods(jit, method, shapes):
    seen = []

    def host(x, y):
        seen.append((x.shape, y.shape))
        return {"sum": np.asarray(x, np.float64) + np.asarray(y)}

    def f(x):
        result = {"sum": ftrans.ShapeDtypeStruct((), np.float32)}
        return ftrans.pure_callback(host, result, x, y=1.0, vmap_method=method)["sum"]

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(jit(ftrans.vmap(ftrans.vmap(f)))(x), x + 1, strict=True)
    assert seen == shapes


@both_ways
def test_pure_callback_skips_discarded_examples(jit):
    def f(n):
        def look_up():
            return ftrans.pure_callback(lambda n: [10, 20][int(n)], n, n)

        return lax.cond(n < 2, look_up, lambda: -n)

    np.testing.assert_array_equal(jit(ftrans.vmap(f))(jnp.array([1, 7, 0])), [20, -7, 10])


@both_ways
def test_pure_callback_checks_its_results(jit):
    x = jnp.ones(3)
    with pytest.raises(ValueError, match=r"float32\[2\] as result\[1\].*float32\[3\]"):
        jit(lambda x: ftrans.pure_callback(lambda x: (x, x[:2]), (x, x), x))(x)
    with pytest.raises(ValueError, match=r"returned \*, but .* \(\*, \*\)"):
        jit(lambda x: ftrans.pure_callback(lambda x: x, (x, x), x))(x)
    with pytest.raises(ValueError, match="custom_jvp"):
        jit(ftrans.grad(lambda x: ftrans.pure_callback(abs, x, x).sum()))(x)


ONE = jnp.ones(())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: debug.callback("f"), TypeError, "must be callable"),
        (lambda: debug.check(True, ONE), TypeError, "a string as its message"),
        (lambda: ftrans.pure_callback(abs, (3,), ONE), TypeError, "needs a shape and a dtype"),
        (lambda: ftrans.pure_callback(abs, ONE, ONE, vmap_method="x"), ValueError, "vmap_method"),
        (lambda: ftrans.pure_callback(abs, ONE, ONE, sharding=0), NotImplementedError, "sharding"),
        (lambda: io_callback(abs, ONE, ONE, sharding=0), NotImplementedError, "sharding"),
        (lambda: ftrans.grad(lambda x: io_callback(abs, x, x))(ONE), ValueError, "no derivative"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


@both_ways
def test_io_callbacks_run_in_order_even_if_their_results_are_unused(jit):
    tickets = iter(range(9))

    def f(x):
        drawn = [io_callback(lambda x: x + next(tickets), x, x) for _ in range(3)]
        return drawn[2]

    assert jit(f)(ONE) == 3 and next(tickets) == 3


@both_ways
@pytest.mark.parametrize("method", ["sequential", "expand_dims"])
def test_a_callback_of_unmapped_values_in_a_mapped_branch(jit, method):
    log = Log()

    def f(flag):
        def called():
            return ftrans.pure_callback(lambda x: log(x) or x + 1, ONE, ONE, vmap_method=method)

        return lax.cond(flag, called, lambda: -ONE)

    mapped = jit(ftrans.vmap(f))
    assert mapped(jnp.array([False, False])).tolist() == [-1, -1] and log == []
    assert mapped(jnp.array([False, True])).tolist() == [-1, 2] and log == [(1,)]
