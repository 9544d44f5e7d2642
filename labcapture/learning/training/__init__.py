"""The training loop, its losses, its compute device and its output folders."""
