"""What `checkpoint` may save, under JAX's names.

A policy permits saving and never changes a result. ftrans saves everything or nothing, so the
policies in between give the least memory, at the cost of running the whole function again.
"""

from collections.abc import Callable

from ftrans import boundary as _boundary
from ftrans.transforms.checkpoint import everything_saveable, nothing_saveable

__all__ = [
    "checkpoint_dots",
    "checkpoint_dots_with_no_batch_dims",
    "dots_saveable",
    "dots_with_no_batch_dims_saveable",
    "everything_saveable",
    "nothing_saveable",
    "save_any_names_but_these",
    "save_only_these_names",
]

dots_saveable = checkpoint_dots = nothing_saveable
dots_with_no_batch_dims_saveable = checkpoint_dots_with_no_batch_dims = nothing_saveable


def save_only_these_names(*names_which_can_be_saved: str) -> Callable[..., bool]:
    """Permit saving the values that `checkpoint_name` gave these names. None is saved."""
    return nothing_saveable


def save_any_names_but_these(*names_not_to_save: str) -> Callable[..., bool]:
    """Permit saving the values that `checkpoint_name` gave other names. None is saved."""
    return nothing_saveable


_boundary.show_only_public(globals())
