"""`checkpoint` and its helper, where JAX programs import them from."""

from typing import Any

from ftrans import boundary as _boundary
from ftrans.transforms.checkpoint import checkpoint

__all__ = ["checkpoint", "checkpoint_name"]


def checkpoint_name(x: Any, name: str) -> Any:
    """Name `x` for a policy of `checkpoint`. No policy here saves by name, so this returns `x`."""
    return x


_boundary.show_only_public(globals())
