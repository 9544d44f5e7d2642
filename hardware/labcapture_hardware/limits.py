"""The `limits` section of a bench file: the limits of the calibration's checks that a lab may need to change."""

from labcapture_hardware.base.settings import Settings


class Limits(Settings):
    """Each default suits the paper's bench."""
