"""Fit the polynomials of `ftrans.approximations` and write its `coefficients.py`.

Run `python tools/fit_coefficients.py` from the repository's root; it needs mpmath. Each fit is
the minimax polynomial (or ratio of two) of the lowest degree that meets its tolerance, found by
Remez's exchange on a fixed grid.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 70
GRID_POINTS = 500
Real = Any
Function = Callable[[Real], Real]

HEADER = '''"""Minimax coefficients, lowest power first, for float32 and then for float64.

Written by tools/fit_coefficients.py, which says what each approximates. Do not edit.
"""

Table = tuple[tuple[float, ...], tuple[float, ...]]

# fmt: off
'''


class Fit(NamedTuple):
    """`function` on `[low, high]`. `weight(x, value)` scales an error to that of the result."""

    name: str
    function: Function
    low: Real
    high: Real
    weight: Callable[[Real, Real], Real] = lambda x, value: 1 / value
    rational: bool = False
    ulps: float = 0.3


def evaluate(coefficients: list[Real], x: Real) -> Real:
    total = mp.mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The largest error of each run of one sign, less the smaller ends if there are too many."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(samples: list[tuple[Real, Real, Real]], top: int, bottom: int) -> tuple[Any, Any, Real]:
    """The numerator, the denominator (which starts with 1) and their largest weighted error."""
    count = top + bottom + 2
    nodes = [int((i + 0.5) * len(samples) / count) for i in range(count)]
    denominator, best = [mp.mpf(1)], (None, None, mp.inf)
    for _ in range(16):
        # The level multiplies the unknown denominator, so the previous one stands in for it.
        for _ in range(4 if bottom else 1):
            rows = [
                [x**k for k in range(top + 1)]
                + [-y * x**k for k in range(1, bottom + 1)]
                + [(-1) ** i * evaluate(denominator, x) / weight]
                for i, (x, y, weight) in enumerate(samples[node] for node in nodes)
            ]
            *solved, level = mp.lu_solve(rows, [samples[node][1] for node in nodes])
            numerator, denominator = solved[: top + 1], [mp.mpf(1), *solved[top + 1 :]]
        errors = [
            (evaluate(numerator, x) / evaluate(denominator, x) - y) * w for x, y, w in samples
        ]
        worst = max(map(abs, errors))
        best = min(best, (numerator, denominator, worst), key=lambda found: found[2])
        nodes = alternating_peaks(errors, count)
        if worst < 1.05 * abs(level) or len(nodes) < count:
            break
    return best


def solve(fit: Fit, dtype: Any) -> dict[str, list[Real]]:
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    grid = [middle - radius * mp.cospi((i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    samples = [(x, y := fit.function(x), abs(fit.weight(x, y))) for x in grid]
    unit, degree = float(np.finfo(dtype).eps), 1
    while degree < 60:
        bottom = degree // 2 if fit.rational else 0
        numerator, denominator, error = remez(samples, degree - bottom, bottom)
        if error < fit.ulps * unit:
            print(f"{fit.name} {dtype.__name__}: degree {degree}, {float(error / unit):.2g} eps")
            if fit.rational:
                return {f"{fit.name}_NUMERATOR": numerator, f"{fit.name}_DENOMINATOR": denominator}
            return {fit.name: numerator}
        # No fit here gains much more than three digits a degree.
        degree += max(1, int(mp.log10(error / (fit.ulps * unit)) / 3.5))
    raise ArithmeticError(f"{fit.name} does not converge.")


def of_root(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def half_line(name: str, function: Function, at_zero: Real, knee: int) -> Fit:
    """`function(a) = at_zero + u * P(2u - 1)` for all `a >= 0`, where `u = a / (a + knee)`."""
    return Fit(
        name,
        lambda t: (function(knee * (1 + t) / (1 - t)) - at_zero) * 2 / (1 + t),
        -1,
        1,
        lambda t, y: 1 / (at_zero * 2 / (1 + t) + y),
    )


def erf_inv_at(w: Real) -> Real:
    """The positive `erfinv(x)` for which `w = -log(1 - x**2)`."""
    log_tail = -w - mp.log1p(mp.sqrt(-mp.expm1(-w)))
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(w) * 0.95)


def stirling_remainder(x: Real) -> Real:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def fits(single: bool) -> Iterator[Fit]:
    ln2, root2 = mp.log(2) * 1.001, mp.sqrt(2) * 1.0001
    largest_ratio = (root2 - 1) / (root2 + 1)
    quarter_turn = mp.pi / 4 * 1.01
    digamma_root = mp.findroot(mp.digamma, 1.46)

    def exp_tail(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    def odd_tail(name: str, function: Function, high: Real, ulps: float = 0.3) -> Fit:
        """`function(x) = x + x**3 * P(x**2)`."""
        tail = of_root(lambda x: (function(x) - x) / x**3)
        return Fit(name, tail, 0, high**2, lambda z, y: z / (1 + z * y), ulps=ulps)

    yield Fit("EXP", exp_tail, -ln2, ln2, lambda r, y: r**2 / mp.exp(r))
    yield Fit("EXP_PRECISE", exp_tail, -ln2, ln2, lambda r, y: r**2 / mp.exp(r), ulps=0.02)
    yield Fit("EXPM1", exp_tail, -ln2 / 2, ln2 / 2, lambda r, y: r**2 / mp.expm1(r))
    yield Fit(
        "EXP2",
        lambda r: (2**r - 1) / r,
        -0.5,
        0.5,
        lambda r, y: r / 2**r,
        ulps=0.1 if single else 0.3,
    )
    if single:
        yield Fit(
            "LOG",
            lambda f: (mp.log1p(f) - f) / f**2,
            1 / root2 - 1,
            root2 - 1,
            lambda f, y: f**2 / mp.log1p(f),
            ulps=0.4,
        )
        # float32 `pow` multiplies this error by up to 104. It is evaluated in float64.
        yield odd_tail("LOG_PRECISE", mp.atanh, largest_ratio, ulps=5e-4)
    else:
        yield odd_tail("LOG", mp.atanh, largest_ratio)
        yield Fit(
            "LOG_PRECISE",
            of_root(lambda s: (mp.atanh(s) - s - s**3 / 3) / s**5),
            0,
            largest_ratio**2,
            lambda z, y: z**2,
            ulps=1e-4,
        )
    yield odd_tail("SIN", mp.sin, quarter_turn)
    yield Fit(
        "COS", of_root(lambda r: (mp.cos(r) - 1) / r**2), 0, quarter_turn**2, lambda z, y: z * 1.4
    )
    yield odd_tail("ASIN", mp.asin, 0.5, ulps=0.1)
    yield odd_tail("ATAN", mp.atan, 1)
    erf_over_x = of_root(lambda x: mp.erf(x) / x)
    yield Fit("ERF", erf_over_x, 0, 1)
    if single:
        yield Fit("ERF_WHOLE", erf_over_x, 0, 16, rational=True, ulps=0.5)
    yield half_line("ERFCX", lambda a: (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a), 1, 3)
    yield Fit(
        "ERF_INV",
        lambda v: erf_inv_at(v + 3) / mp.sqrt(-mp.expm1(-v - 3)),
        -3,
        3,
        ulps=0.5,
    )
    middle = 3.25 if single else 4.25
    yield Fit(
        "ERF_INV_TAIL",
        lambda v: erf_inv_at(mp.exp(v + middle)) / mp.exp((v + middle) / 2),
        mp.log(5.99) - middle,
        mp.log(104 if single else 745) - middle,
    )
    yield Fit("LGAMMA", lambda d: mp.loggamma(1 + d) / (d * (d - 1)), 0, 7, rational=True)
    yield Fit(
        "STIRLING",
        of_root(lambda u: stirling_remainder(1 / u) / u),
        0,
        1 / 64,
        lambda z, y: mp.sqrt(z) / 8,
    )
    yield Fit("DIGAMMA", lambda x: x * mp.digamma(x) / (x - digamma_root), 0, 8, rational=True)
    yield Fit(
        "DIGAMMA_TAIL",
        of_root(lambda u: (-mp.log(u) - u / 2 - mp.digamma(1 / u)) / u**2),
        0,
        1 / 64,
        lambda z, y: z / 2,
    )
    yield half_line("I0E", lambda a: mp.besseli(0, a) * mp.exp(-a) * mp.sqrt(1 + a), 1, 5)
    yield half_line("I1E", lambda a: mp.besseli(1, a) * mp.exp(-a) * (1 + a) ** 1.5 / a, 0.5, 5)


def listed(numbers: list[str]) -> str:
    rows = [", ".join(numbers[start : start + 3]) for start in range(0, len(numbers), 3)]
    return "    (" + ",\n     ".join(rows) + ("," if rows else "") + "),\n"


def main() -> None:
    tables: dict[str, list[list[str]]] = {}
    for column, dtype in enumerate([np.float32, np.float64]):
        for fit in fits(single=dtype is np.float32):
            for name, values in solve(fit, dtype).items():
                tables.setdefault(name, [[], []])[column] = [repr(float(c)) for c in values]
    text = HEADER + "".join(
        f"{name}: Table = (\n{listed(single)}{listed(double)})\n"
        for name, (single, double) in tables.items()
    )
    text += "# The first 1300 bits of 2 / pi.\nTWO_OVER_PI_BITS = 1300\nTWO_OVER_PI = int(\n"
    with mp.workprec(1400):
        digits = f"{int(mp.ldexp(2 / mp.pi, 1300)):x}"
    text += "\n".join(f'    "{digits[i : i + 88]}"' for i in range(0, len(digits), 88))
    Path("ftrans/approximations/coefficients.py").write_text(text + ",\n    16,\n)\n# fmt: on\n")


if __name__ == "__main__":
    main()
