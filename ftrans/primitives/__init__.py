"""The primitives, a file per family. Each primitive holds all of its rules.

Rules call primitives, never operators: operands here already agree in dtype.
"""
