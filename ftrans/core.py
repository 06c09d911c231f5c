"""The few internals that ordinary programs ask about, under the names that JAX gives them."""

from ftrans.trace import Tracer

__all__ = ["Tracer"]
