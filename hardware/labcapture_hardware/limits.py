"""The `limits` section of a bench file: the limits of the calibration's checks that a lab may need to change."""

from pydantic import Field

from labcapture_hardware.base.settings import Settings


class Limits(Settings):
    """Each default suits the paper's bench. Lengths are in image pixels."""

    max_leak_percent: float = Field(default=1.0, gt=0)  # of the light, sharp beyond what the design predicts
    max_led_noise_percent: float = Field(default=0.2, gt=0)  # from frame to frame
    max_nonlinearity_percent: float = Field(default=1.0, gt=0)  # of full scale
    max_superposition_error_percent: float = Field(default=2.0, gt=0)  # of white
    max_hot_spot_percent: float = Field(default=10.0, gt=0)  # of the picture's mean
    max_gain_error_percent: float = Field(default=3.0, gt=0)  # dust and fringes
    max_psf_noise_percent: float = Field(default=10.0, gt=0)  # of its peak
    max_hot_pixels_percent: float = Field(default=0.1, gt=0)
    min_illumination_percent: float = Field(default=50.0, ge=0, le=100)  # dimmest over brightest
    min_white_percent: float = Field(default=30.0, ge=0, le=100)  # of full scale
    min_design_correlation: float = Field(default=0.7, ge=0, le=1)
