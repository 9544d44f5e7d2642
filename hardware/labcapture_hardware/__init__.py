"""Camera, DMD, display window and rotation mounts, and a simulated bench to run their drivers on."""
