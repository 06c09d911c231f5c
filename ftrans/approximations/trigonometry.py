"""The circular functions and their inverses."""

import math
from functools import cache

from ftrans.approximations import coefficients
from ftrans.approximations.values import (
    DOUBLE,
    SINGLE,
    Value,
    floor,
    fma,
    nearest,
    polynomial,
    sqrt,
    times_sign,
    two_product,
    two_sum,
    unless,
    where,
)

_HALF_PI = (math.pi / 2, 6.123233995736766e-17)
# An angle `quadrant * pi / 2 + r`. Only the two lowest bits of the integer `quadrant` count.
Angle = tuple[Value, Value]


@cache
def _half_pi_pieces(width: int) -> tuple[float, ...]:
    """Three pieces of `width` bits. They are cut, not rounded, so all are positive."""
    fraction_bits = 200  # more than three pieces of a float64 need
    rest = (1 << (coefficients.TWO_OVER_PI_BITS + fraction_bits)) // coefficients.TWO_OVER_PI
    pieces = []
    for _ in range(3):
        dropped = rest.bit_length() - width
        pieces.append(math.ldexp(rest >> dropped, dropped - fraction_bits))
        rest &= (1 << dropped) - 1
    return tuple(pieces)


def _digit(index: int, width: int) -> float:
    """A digit of 2 / pi in base `2 ** width`."""
    shift = coefficients.TWO_OVER_PI_BITS - width * (index + 1)
    return float((coefficients.TWO_OVER_PI >> shift) & ((1 << width) - 1))


def _reduce(x: Value) -> Angle:
    """Cody and Waite's reduction, good until `_is_huge`."""
    shifted = fma(x, 2 / math.pi, x.format.magic)
    n = shifted - x.format.magic
    for piece in _half_pi_pieces(x.format.fraction_bits + 1):
        x = fma(n, -piece, x)
    return shifted.bits(), x


def _is_huge(x: Value) -> Value:
    return abs(x) > x.by_width(2.0**17, 2.0**40)


def _modulo_four(x: Value) -> Value:
    return fma(nearest(x * 0.25), -4, x)


def _reduce_huge_single(x: Value) -> Angle:
    """In float64, where the product of a float32 and a digit of 29 bits is exact."""
    wide = x.convert(DOUBLE.dtype)
    terms = [wide * math.ldexp(_digit(i, 29), -29 * (i + 1)) for i in range(7)]
    total = _modulo_four(terms[0])
    for term in terms[1:5]:
        total = total + _modulo_four(term)
    n = nearest(total + terms[5])
    r = (total - n + terms[5] + terms[6]) * _HALF_PI[0]
    return (n.convert(SINGLE.dtype) + SINGLE.magic).bits(), r.convert(SINGLE.dtype)


def _reduce_huge_double(x: Value) -> Angle:
    """Payne and Hanek's reduction. Selections pick the five digits of 2 / pi that matter."""
    # Earlier digits times `x` are multiples of four, which is a whole turn.
    biased = (abs(x).bits() >> 52 | DOUBLE.bits_of(2.0**52)).as_float() - 2.0**52
    skipped = floor((biased - (1023 + 52 + 2 - 0.5)) * (1 / 52))
    skipped = where(skipped < 0, 0, skipped)
    y = (x.bits() - (fma(skipped, 52, DOUBLE.magic).bits() << 52)).as_float()
    y = where(abs(x) < math.inf, y, math.nan)
    digits = [x.constant(_digit(i, 52)) for i in range(23)]
    for stride in (16, 8, 4, 2, 1):
        far = skipped >= stride
        skipped = where(far, skipped - stride, skipped)
        digits = [
            where(far, digits[i + stride], digits[i]) if i + stride < len(digits) else digits[i]
            for i in range(stride + 4)
        ]
    terms = [term for i in range(5) for term in two_product(y * 2.0 ** (-52 * (i + 1)), digits[i])]
    high, low, quadrant = _modulo_four(terms[0]), x.constant(0), x.constant(DOUBLE.magic)
    for index, term in enumerate(terms[1:5]):
        high, error = two_sum(high, _modulo_four(term) if index < 2 else term)
        n = nearest(high)
        high, low, quadrant = high - n, low + error, quadrant + n
    # The rest is below 2**-48, and matters where all that came before has cancelled.
    high, low = two_sum(high, low)
    rest, rest_low = two_sum(terms[5], terms[6])
    high, error = two_sum(high, rest)
    low = (low + error) + (rest_low + (terms[7] + terms[8]))
    return quadrant.bits(), fma(high, _HALF_PI[0], fma(high, _HALF_PI[1], low * _HALF_PI[0]))


def _reduce_huge(x: Value) -> Angle:
    return _reduce_huge_single(x) if x.format is SINGLE else _reduce_huge_double(x)


def _sine_and_cosine(r: Value) -> tuple[Value, Value]:
    square = r * r
    return r * polynomial(square, coefficients.SIN, 1), polynomial(square, coefficients.COS, 1)


def _sine(quadrant: Value, r: Value) -> Value:
    sine, cosine = _sine_and_cosine(r)
    top = 8 * r.format.dtype.itemsize - 1
    chosen = where((quadrant << top) < 0, cosine, sine)
    return times_sign(chosen, (quadrant << (top - 1)).as_float())


def _cosine(quadrant: Value, r: Value) -> Value:
    return _sine(quadrant + 1, r)


def _tangent(quadrant: Value, r: Value) -> Value:
    sine, cosine = _sine_and_cosine(r)
    odd = (quadrant & 1).equals(1)
    return where(odd, -cosine, sine) / where(odd, sine, cosine)


def _huge_sin(x: Value) -> Value:
    return _sine(*_reduce_huge(x))


def _huge_cos(x: Value) -> Value:
    return _cosine(*_reduce_huge(x))


def _huge_tan(x: Value) -> Value:
    return _tangent(*_reduce_huge(x))


def sin(x: Value) -> Value:
    return unless(_is_huge(x), _huge_sin, x, _sine(*_reduce(x)))


def cos(x: Value) -> Value:
    return unless(_is_huge(x), _huge_cos, x, _cosine(*_reduce(x)))


def tan(x: Value) -> Value:
    return unless(_is_huge(x), _huge_tan, x, _tangent(*_reduce(x)))


def _half_turns(x: Value) -> Angle:
    """The angle `pi * x` for `abs(x) <= 1`, reduced before it is rounded."""
    shifted = fma(x, 2, x.format.magic)
    return shifted.bits(), fma(shifted - x.format.magic, -0.5, x) * math.pi


def sin_pi(x: Value) -> Value:
    return _sine(*_half_turns(x))


def tan_pi(x: Value) -> Value:
    return _tangent(*_half_turns(x))


def _quarter_turns_plus(count: Value, angle: Value) -> Value:
    high, low = angle.format.split(*_HALF_PI)
    return fma(count, high, fma(count, low, angle))


def _folded_asin(x: Value) -> tuple[Value, Value]:
    """Whether `abs(x) > 1/2`; and `acos(abs(x))` if so, or else `asin(abs(x))`."""
    size = abs(x)
    outer = size > 0.5
    square = where(outer, fma(size, -0.5, 0.5), size * size)
    root = where(outer, sqrt(square) * 2, size)
    return outer, fma(root * square, polynomial(square, coefficients.ASIN), root)


def asin(x: Value) -> Value:
    outer, angle = _folded_asin(x)
    return times_sign(where(outer, _quarter_turns_plus(x.constant(1), -angle), angle), x)


def acos(x: Value) -> Value:
    outer, angle = _folded_asin(x)
    signed = times_sign(angle, x)
    count = where(outer, where(x < 0, 2, x.constant(0)), 1)
    return _quarter_turns_plus(count, where(outer, signed, -signed))


def _atan_to_one(x: Value) -> Value:
    square = x * x
    return fma(x * square, polynomial(square, coefficients.ATAN), x)


def atan(x: Value) -> Value:
    size = abs(x)
    steep = size > 1
    angle = _atan_to_one(where(steep, 1 / size, size))
    return times_sign(where(steep, _quarter_turns_plus(x.constant(1), -angle), angle), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    steep, leftward = rise > run, x.bits() < 0
    ratio = where(steep, run, rise) / where(steep, rise, run)
    # Two zeros and two infinities have directions, though they have no ratio.
    ratio = where(rise.equals(run), where(run.equals(0), run, 1), ratio)
    angle = times_sign(_atan_to_one(ratio), x)
    count = where(steep, 1, where(leftward, 2, x.constant(0)))
    return times_sign(_quarter_turns_plus(count, where(steep, -angle, angle)), y)
