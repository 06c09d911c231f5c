"""What the distributions share: operands, standardising, and the edges of the support."""

import math
from typing import Any

import ftrans.numpy as fnp
from ftrans.array import Array
from ftrans.lax.operands import promote


def floats(*operands: Any) -> list[Array]:
    return promote(*operands, inexact=True)


def standardize(x: Any, loc: Any, scale: Any, *shapes: Any) -> list[Array]:
    """`(x - loc) / scale`, then `scale` and the shape parameters, all of one dtype."""
    x, loc, scale, *promoted = floats(x, loc, scale, *shapes)
    return [(x - loc) / scale, scale, *promoted]


def is_no_count(k: Array) -> Array:
    """Whether `k` is a number other than 0, 1, 2, ..."""
    return (k < 0) | (k > fnp.floor(k)) | (k == math.inf)


def away_from(outside: Array, x: Array, inside: float) -> Array:
    """Replace points outside the support, so that no NaN gets into a derivative from there."""
    return fnp.where(outside, inside, x)


def impossible_where(outside: Array, log_density: Array) -> Array:
    return fnp.where(outside, -math.inf, log_density)


def log_of_share(share: Array, rest: Array) -> Array:
    """`log(share)`, found from `rest = 1 - share` where that has more digits."""
    most = share > 0.5
    return fnp.where(most, fnp.log1p(-fnp.where(most, rest, 0)), fnp.log(fnp.where(most, 1, share)))
