"""`check_grads` under the name that JAX programs import."""

from ftrans.testing import check_grads

__all__ = ["check_grads"]
