"""JAX's `lax`: operations close to the primitives, with a file for each family."""

from typing import TYPE_CHECKING

from ftrans.lax.control_flow import *
from ftrans.lax.powers import *

# Keep this last: it collects the functions and classes imported above.
if not TYPE_CHECKING:
    __all__ = sorted(name for name, value in globals().items() if callable(value))
