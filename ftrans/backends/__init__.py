"""The back ends, which turn a Schedule into running code. Importing registers their devices."""

from ftrans.backends import cpu, cuda

__all__ = ["cpu", "cuda"]
