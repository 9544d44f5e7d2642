"""The training loop, its losses, its device and its checkpoints."""
