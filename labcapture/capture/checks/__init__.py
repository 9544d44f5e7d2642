"""The preflight: checks of the computer, the calibration and the light before a run."""
