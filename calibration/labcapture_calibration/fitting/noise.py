"""Estimating noise from measurements that include outliers."""

import numpy as np

from labcapture_hardware.base.arrays import Array


def robust_sigma(deviations: Array) -> float:
    """The standard deviation of Gaussian noise with this median absolute deviation."""
    return float(np.median(np.abs(deviations))) / 0.6745
