"""The `limits` section of a bench file: the limits of the calibration's checks that a lab may need to change."""

from pydantic import Field

from labcapture_hardware.base.settings import Settings


class Limits(Settings):
    """Each default suits the paper's bench. Lengths are in image pixels."""

    max_leak_percent: float = Field(default=1.0, gt=0)  # of the light, sharp beyond what the design predicts
    max_null_leakage: float = Field(default=1e-3, gt=0)  # of the aligned polarisers and plates, with no metasurface
    max_plate_error_deg: float = Field(default=0.5, gt=0)  # of a wave plate's measured angle from its dial's reading
    min_circularity: float = Field(default=0.98, ge=0, le=1)  # 0.98 is a plate 11° from a quarter wave
    max_led_noise_percent: float = Field(default=0.15, gt=0)  # from frame to frame; more is a warning
    max_flicker_percent: float = Field(default=2.0, gt=0)  # the same of a grey; more fails the response
    max_nonlinearity_percent: float = Field(default=1.0, gt=0)  # of full scale
    max_superposition_error_percent: float = Field(default=2.0, gt=0)  # of white
    max_hot_spot_percent: float = Field(default=10.0, gt=0)  # of the picture's mean
    max_gain_error_percent: float = Field(default=1.0, gt=0)  # RMS, from dust and fringes
    max_psf_noise_percent: float = Field(default=10.0, gt=0)  # of its peak
    max_hot_pixels_percent: float = Field(default=0.1, gt=0)
    min_illumination_percent: float = Field(default=50.0, ge=0, le=100)  # dimmest over brightest
    min_white_percent: float = Field(default=30.0, ge=0, le=100)  # of full scale
    min_design_correlation: float = Field(default=0.5, ge=0, le=1)
    max_drift_percent_per_min: float = Field(default=0.2, gt=0)  # of the light, at the end of the warm-up
    min_focus_contrast: float = Field(default=0.72, ge=0, le=1)  # of a fine checkerboard, in the middle
    min_corner_contrast: float = Field(default=0.6, ge=0, le=1)  # in the worst corner
    max_vibration_px: float = Field(default=1.0, gt=0)  # standard deviation along each axis
    max_geometry_error_px: float = Field(default=0.1, gt=0)  # standard uncertainty at the worst corner
    max_manual_error_px: float = Field(default=2.0, gt=0)  # of corners that were given by hand
    max_movement_px: float = Field(default=0.5, gt=0)  # since the calibration; this and the next make it outdated
    max_contrast_change_percent: float = Field(default=12.0, gt=0)
    max_jitter_refreshes: float = Field(default=0.25, gt=0)  # of the delay from a buffer swap to the mirrors
    max_crosstalk_percent: float = Field(default=0.5, gt=0)  # between the three images of a refresh, in `burst`
    max_missed_light_percent: float = Field(default=0.2, gt=0)  # outside a triggered exposure; half of the lowest bit
