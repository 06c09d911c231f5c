"""The transformations that users call. They work on pytrees, and flatten them for the core.

Each has a module of its name. `jit` has several behind it: `arguments` makes a call's key,
`trace_cache` finds or makes the `traces` for it, `guards` says whether one is still valid, and
`shortcut` and `routing` let the next such call skip all of that.
"""
