"""Rotation mounts for the polarisers and wave plates, manual or motorised."""
