"""Program -> simplify -> lower -> fuse -> plan memory -> Schedule -> verify.

Each pass returns a new value. Nothing here knows a target. Start at `pipeline.make_schedule`.
"""
