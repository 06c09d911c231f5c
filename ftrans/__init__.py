"""ftrans: composable function transformations, compiled to native code."""

from ftrans import core, dtypes, lax, numpy, typing
