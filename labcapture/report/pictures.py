"""Pictures that several reports show."""

import numpy as np

from labcapture_hardware.base.arrays import Floats

DIFFERENCE_RANGE = 0.25


def difference_picture(a: Floats, b: Floats) -> Floats:
    """RGB: white where the two agree, red where A is brighter and blue where B is, saturated at `DIFFERENCE_RANGE`."""
    difference = np.clip(np.atleast_3d(a - b).mean(axis=2, keepdims=True) / DIFFERENCE_RANGE, -1, 1)
    absorbed = np.where(difference > 0, (0.25, 0.85, 0.85), (0.9, 0.6, 0.3))
    return np.asarray(1 - abs(difference) * absorbed, np.float32)


def difference_scale() -> Floats:
    """One row of every colour of `difference_picture`, from B brighter to A brighter."""
    ramp = np.linspace(-DIFFERENCE_RANGE, DIFFERENCE_RANGE, 65, dtype=np.float32)[None]
    return difference_picture(ramp, 0 * ramp)
