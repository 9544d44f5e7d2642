"""Checks that find the faults of a bench before a run starts."""
