"""Looking inside transformed and compiled functions."""

from ftrans import boundary as _boundary
from ftrans.config import debug_nans as nans
from ftrans.debug.callbacks import callback, check, print
from ftrans.debug.graphs import to_dot
from ftrans.debug.profiles import profile
from ftrans.debug.reports import explain

__all__ = ["callback", "check", "explain", "nans", "print", "profile", "to_dot"]

_boundary.publish(globals())
