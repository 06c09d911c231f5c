"""ftrans: composable function transformations, compiled to native code."""
