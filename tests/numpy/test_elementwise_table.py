"""Every elementwise function of `ftrans.numpy`, from one table."""

import numpy as np
import pytest

import ftrans.numpy as jnp
from ftrans.numpy import arithmetic, elementary, floats, logic
from tests.support.table import Row, table_tests

ONE = [[(2, 3)], [()], [(0, 2)]]
TWO = [[(2, 1), (3,)], [(), ()], [(0, 2), ()]]
POSITIVE = {"domain": (1, 4)}
EXACT = {"widen": False, "slack": 0}


def rows(names, shapes, kinds="biufc", **options):
    options.setdefault("special", True)
    return [
        Row(name, lambda xp, *args, name=name: getattr(xp, name)(*args), shapes, kinds, **options)
        for name in names.split()
    ]


def row(name, call, shapes=ONE, kinds="iuf", **options):
    return Row(name, call, shapes, kinds, special=True, **options)


def finite_part(x):
    """NumPy's `nan_to_num` leaves bfloat16 as it is."""
    largest = jnp.finfo(x.dtype).max
    return np.where(np.isnan(x), x.dtype.type(0), np.clip(x, -largest, largest))


ROWS = [
    *rows("absolute real imag isnan isinf isfinite iscomplex isreal logical_not", ONE),
    *rows("negative positive sign square conjugate round", ONE, "iufc"),
    *rows("sin cos tan sinh cosh tanh exp exp2 expm1 asinh atan angle rint", ONE, "iufc", slack=2),
    *rows("sinc", ONE, "iufc", slack=4),
    *rows("sqrt log log2 log10 log1p acosh", ONE, "iufc", domain=(1.1, 9)),
    *rows("asin acos atanh", ONE, "fc", domain=(-0.9, 0.9)),
    *rows("reciprocal", ONE, "fc"),
    *rows("cbrt fabs deg2rad rad2deg signbit isposinf isneginf floor ceil trunc modf", ONE, "iuf"),
    *rows("frexp", ONE, "f", **EXACT),
    *rows("nan_to_num", ONE, "f", **EXACT, reference=finite_part),
    *rows("invert bitwise_count", ONE, "biu", domain=(-100, 100)),
    *rows("add multiply equal not_equal less less_equal greater greater_equal", TWO),
    *rows("logical_and logical_or logical_xor isclose allclose array_equal array_equiv", TWO),
    *rows("subtract", TWO, "iufc"),
    *rows("divide float_power power", TWO, "iufc", **POSITIVE, slack=4),
    *rows("maximum minimum fmax fmin", TWO, "biuf"),
    *rows("floor_divide remainder fmod divmod", TWO, "iuf", **POSITIVE),
    *rows("atan2 hypot copysign heaviside logaddexp logaddexp2", TWO, "iuf"),
    *rows("nextafter", TWO, "f", **EXACT, derivatives=False),
    *rows("bitwise_and bitwise_or bitwise_xor", TWO, "biu", domain=(-100, 100)),
    *rows("gcd lcm", TWO, "iu", domain=(-10, 10)),
    *rows("left_shift right_shift", TWO, "iu", domain=(0, 7)),
    row(
        "spacing",
        lambda xp, x: xp.spacing(xp.where(xp.isfinite(x), abs(x), 1)),
        kinds="f",
        **EXACT,
        derivatives=False,
    ),
    row(
        "floor_divide negative",
        lambda xp, x: (xp.floor_divide(x, -3), xp.floor_divide(x, 2)),
        kinds="if",
        domain=(-9, 9),
    ),
    row(
        "remainder negative",
        lambda xp, x: (xp.mod(x, -3), xp.mod(x, 2)),
        kinds="if",
        domain=(-9, 9),
    ),
    row("power by integers", lambda xp, x: [xp.power(x, n) for n in (0, 1, 2, 3, 5)], kinds="iufc"),
    row("power by negative", lambda xp, x: xp.power(x, -3), kinds="fc"),
    row("power by many", lambda xp, x: xp.power(x, 41), kinds="f", domain=(-1.1, -0.9), slack=20),
    row("power of a number", lambda xp, x: xp.power(0.9, x)),
    row("ldexp", lambda xp, x: xp.ldexp(x, np.array([-3, 0, 5]).reshape(3, 1, 1)), kinds="f"),
    row("round decimals", lambda xp, x: xp.round(x, 1), kinds="ifc"),
    row("clip", lambda xp, x: (xp.clip(x, 1, 2), xp.clip(x, None, 1), xp.clip(x, 2, 1))),
    row("where", lambda xp, x, y: (xp.where(x > y, x, y), xp.where(x, y, 2)), TWO, "iufc"),
    row("angle in degrees", lambda xp, x: xp.angle(x, deg=True), kinds="fc"),
    row("nan_to_num values", lambda xp, x: xp.nan_to_num(x, nan=1.0, posinf=2.0, neginf=3.0)),
    row("isclose options", lambda xp, x, y: xp.isclose(x, y, 0.5, 0.25, equal_nan=True), TWO, "f"),
    Row("outer method", lambda xp, x, y: xp.subtract.outer(x, y), TWO, "iufc"),
    Row("reduce method", lambda xp, x: (xp.add.reduce(x), xp.maximum.reduce(x, 1)), ONE[:1], "if"),
    Row("accumulate method", lambda xp, x: xp.minimum.accumulate(x, 1), ONE[:1], "if"),
    Row("linspace", lambda xp, x, y: xp.linspace(x, y, 5, axis=-1), TWO, "ifc"),
    Row("linspace open", lambda xp, x, y: xp.linspace(x, y, 4, False, True), TWO[:2], "f"),
    Row("logspace", lambda xp, x, y: xp.logspace(x, y, 4, base=2.0), TWO, "f", slack=2),
    Row("geomspace", lambda xp, x, y: xp.geomspace(x, y, 4), TWO, "f", (-9, -1), slack=2),
    Row("full", lambda xp, x: xp.full((2, *x.shape), x), ONE),
    Row("like", lambda xp, x: (xp.zeros_like(x), xp.ones_like(x), xp.full_like(x, x)), ONE),
    Row("array of arrays", lambda xp, x: xp.array([[x, x], (x, x)], ndmin=5), ONE),
    Row("astype", lambda xp, x: (xp.astype(x, "int16"), xp.astype(x, bool)), ONE, "biuf"),
]

TestElementwise = table_tests(ROWS)


@pytest.mark.parametrize("module", [arithmetic, elementary, floats, logic])
def test_no_function_is_left_out(module):
    names = {row.name.split()[0] for row in ROWS}
    tried = {getattr(module, name, None) for name in names}
    assert [name for name in module.__all__ if getattr(module, name) not in tried] == []
