"""`softmax`, `log_softmax` and `logsumexp`, which `ftrans.nn` and `scipy.special` share.

Each subtracts the largest element before it exponentiates. The result does not depend on that
shift, so no derivative is taken through it.
"""

import math
from functools import partial
from typing import Any

from ftrans import promotion
from ftrans.array import Array, as_array
from ftrans.lax.operands import as_inexact, normalize_axes, promote
from ftrans.primitives import elementwise as ew
from ftrans.primitives.base import broadcast_shapes
from ftrans.primitives.elementary import exp, log
from ftrans.primitives.reductions import reduce_max
from ftrans.primitives.shapes import Axes, broadcast, keep_axes, reduce_sum, reshape
from ftrans.transforms.custom import custom_jvp


def _largest(x: Array, axes: Axes) -> Array:
    return keep_axes(reduce_max(ew.stop_gradient(x), axes), axes)


def _total(x: Array, axes: Axes) -> Array:
    return keep_axes(reduce_sum(x, axes), axes)


def _widened(x: Array) -> Array:
    """A float16 sum of exponentials overflows at 65,504 terms, so halves compute in float32."""
    return ew.convert(x, promotion.float32) if x.dtype.itemsize == 2 else x


def _keep(where: Any, x: Array, otherwise: float) -> Array:
    if where is None:
        return x
    return ew.select(ew.convert(as_array(where), promotion.bool_), x, otherwise)


@partial(custom_jvp, nondiff_argnums=(1,))
def _softmax(x: Array, axes: Axes) -> Array:
    terms = exp(ew.sub(x, _largest(x, axes)))
    return ew.mul(terms, ew.div(1, _total(terms, axes)))


@_softmax.defjvp
def _softmax_jvp(axes: Axes, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The result is the only residual.
    result, (tangent,) = _softmax(primals[0], axes), tangents
    return result, ew.mul(result, ew.sub(tangent, _total(ew.mul(result, tangent), axes)))


def softmax(x: Any, axis: Any = -1, where: Any = None) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis`. Elements outside the mask `where` give 0."""
    x = as_inexact(x)
    wide = _keep(where, _widened(x), -math.inf)
    result = _softmax(wide, normalize_axes(axis, wide.ndim))
    return ew.with_type_of(_keep(where, result, 0), x.type)


def log_softmax(x: Any, axis: Any = -1, where: Any = None) -> Array:
    """The logarithm of `softmax`, without underflow. Elements outside `where` give `-inf`."""
    x = as_inexact(x)
    wide = _keep(where, _widened(x), -math.inf)
    axes = normalize_axes(axis, wide.ndim)
    # The ordinary derivative of this reuses the exponentials, so a custom rule would gain nothing.
    shifted = ew.sub(wide, _largest(wide, axes))
    result = ew.sub(shifted, log(_total(exp(shifted), axes)))
    return ew.with_type_of(_keep(where, result, -math.inf), x.type)


def logsumexp(
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: Any = None,
) -> Any:
    """`log(sum(b * exp(a)))` over `axis`, without overflow, of the elements in the mask `where`.

    A negative sum gives NaN, unless `return_sign` asks for the logarithm of its magnitude and
    its sign.
    """
    a, *weights = promote(a, *([] if b is None else [b]), inexact=True)
    x = _keep(where, _widened(a), -math.inf)
    if weights:
        b = _keep(where, _widened(weights[0]), 0)
        x = broadcast(x, broadcast_shapes("logsumexp", [x.shape, b.shape]))
    axes = normalize_axes(axis, x.ndim)
    magnitudes = ew.real(x) if x.type.kind == "c" else x
    if weights:
        magnitudes = ew.select(ew.eq(b, 0), -math.inf, magnitudes)
    shift = _largest(magnitudes, axes)
    shift = ew.convert(
        ew.select(ew.lt(ew.absolute(shift), math.inf), shift, 0), x.dtype, x.type.weak
    )
    terms = exp(ew.sub(x, shift))
    if weights:
        # A term of weight zero counts for nothing, even if it is infinite or NaN.
        void = ew.bit_and(ew.eq(b, 0), ew.bit_not(ew.lt(ew.absolute(terms), math.inf)))
        terms = ew.mul(b, exp(ew.select(void, -math.inf, ew.sub(x, shift))))
    total = _total(terms, axes)
    size = ew.convert(ew.absolute(total), x.dtype, x.type.weak) if return_sign else total
    results = [ew.add(log(size), shift), *([ew.sign(total)] if return_sign else [])]
    shape = total.shape if keepdims else [n for i, n in enumerate(x.shape) if i not in axes]
    results = [ew.with_type_of(reshape(result, shape), a.type) for result in results]
    return tuple(results) if return_sign else results[0]
