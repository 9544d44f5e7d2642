"""The networks, the trainable optics, and their weight files."""
