"""Showing test patterns and taking frames, for all measurements."""
