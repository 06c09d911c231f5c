"""The transformations on flat lists of arrays and on programs.

Reverse mode is `jvp`, then `split`, then `transpose`. Each interpreter also has a form that
rewrites a whole program, which the primitives that hold programs use.
"""
