"""Integrals of sampled functions."""

from ftrans.numpy import trapezoid

__all__ = ["trapezoid"]
