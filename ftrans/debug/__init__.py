"""Looking inside transformed and compiled functions."""

from ftrans.config import debug_nans as nans
from ftrans.debug.callbacks import callback, check, print

__all__ = ["callback", "check", "nans", "print"]
