"""The names that the text of a random program may use."""

import math

import numpy as np

import ftrans
import ftrans.numpy as jnp
from ftrans import lax, nn

__all__ = [
    "fit",
    "ftrans",
    "jnp",
    "lax",
    "nn",
    "np",
    "saving_products",
    "with_custom_jvp",
    "with_custom_vjp",
]


def fit(x, shape):
    """Give `x` any shape, by repeating or dropping elements: a chain of views."""
    size = math.prod(shape)
    if x.size == 0:
        return jnp.ones(shape, x.dtype)
    repeated = jnp.broadcast_to(x, (-(-size // x.size), *x.shape))
    return repeated.reshape(repeated.size)[:size].reshape(shape)


def saving_products(f):
    def is_product(primitive, *types, **params):
        return primitive.name in ("contract", "mul")

    return ftrans.checkpoint(f, policy=is_product)


def with_custom_jvp(f):
    wrapped = ftrans.custom_jvp(f)
    wrapped.defjvp(
        lambda primals, tangents: (wrapped(*primals), ftrans.jvp(f, primals, tangents)[1])
    )
    return wrapped


def with_custom_vjp(f):
    wrapped = ftrans.custom_vjp(f)
    wrapped.defvjp(lambda *args: (wrapped(*args), args), lambda args, g: ftrans.vjp(f, *args)[1](g))
    return wrapped
