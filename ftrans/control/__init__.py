"""The primitives that hold programs: calls, loops, branches, checkpoints and custom rules.

Their rules transform those programs with `interpreters`. What users call is in `lax` and
`transforms`.
"""
