"""Running one test both eagerly and compiled."""

import pytest

import ftrans

# The test takes an argument `jit`, which is either the real one or does nothing.
both_ways = pytest.mark.parametrize("jit", [lambda f: f, ftrans.jit], ids=["eager", "jit"])
