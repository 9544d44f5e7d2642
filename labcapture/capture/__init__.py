"""Showing a set on the bench, proving each capture, and converting runs to sets."""
