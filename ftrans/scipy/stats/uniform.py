"""The uniform distribution from `loc` to `loc + scale`."""

import math

import ftrans.numpy as fnp
from ftrans.array import Array
from ftrans.scipy.stats.support import floats, impossible_where, standardize
from ftrans.typing import ArrayLike

__all__ = ["cdf", "logpdf", "pdf", "ppf"]


def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density at `x`."""
    x, loc, scale = floats(x, loc, scale)
    height = fnp.where(fnp.isnan(x - loc), math.nan, -fnp.log(scale))
    return impossible_where((x < loc) | (x > loc + scale), height)


def pdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The density at `x`."""
    return fnp.exp(logpdf(x, loc, scale))


def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The probability of a value up to `x`."""
    z, _ = standardize(x, loc, scale)
    return fnp.clip(z, 0, 1)


def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The inverse of `cdf`."""
    q, loc, scale = floats(q, loc, scale)
    q = fnp.where((q < 0) | (q > 1), math.nan, q)
    return loc + scale * q
