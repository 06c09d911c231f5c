"""Solvers that see a matrix only through its products. There are no sparse arrays."""

from ftrans.scipy.sparse import linalg

__all__ = ["linalg"]
