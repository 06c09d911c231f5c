"""The simplifier's rules. Each states its identity, and is exact unless it says otherwise."""
