"""The numerical fit of a twin, in NumPy and OpenCV."""
