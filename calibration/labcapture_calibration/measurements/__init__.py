"""The calibration steps, one file for each subject."""
