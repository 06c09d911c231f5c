"""Looking inside transformed and compiled functions."""

from ftrans.debug.callbacks import callback, check, print

__all__ = ["callback", "check", "print"]
