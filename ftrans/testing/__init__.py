"""Checks that users run on their own functions, and that ftrans runs on itself.

`ftrans.testing.strategies` needs Hypothesis, so it is imported on first use.
"""

import importlib
from typing import Any

from ftrans.testing.compiled import check_jit
from ftrans.testing.gradients import GradientReport, check_grads
from ftrans.testing.laws import check_transforms
from ftrans.testing.stacks import Stack

__all__ = ["GradientReport", "Stack", "check_grads", "check_jit", "check_transforms"]


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return importlib.import_module("ftrans.testing.strategies")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
