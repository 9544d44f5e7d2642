"""Image sets: their format, and the functions that build and export them."""
