"""A wave plate's retardance, circularity and dial direction, from its two sweeps."""

import math

import numpy as np

from labcapture_calibration.polarisation.curve import Curve, ratio
from labcapture_calibration.polarisation.record import Estimate, Plate
from labcapture_calibration.polarisation.sweep import SETTING_ERROR_DEG


def describe_plate(reading_deg: float, plate: Curve, analysed: Curve, crossed: Estimate, off_axis: Estimate) -> Plate:
    """`plate` is its own sweep between polarisers crossed at `crossed`. `analysed` is LP2's, with the plate at 45°.

    `off_axis` is the power with the plate up to 23° past an axis and LP2 60° past crossed.
    Only ratios enter, so the plate's own losses and any constant light cancel.
    """
    axis = plate.null()
    lowest = plate.at(axis.value)
    floor = lowest.value
    power = Estimate(value=2 * (analysed.coefficients[0] - floor), uncertainty=2 * np.sqrt(analysed.covariance[0, 0]))
    fitted = analysed.swing()
    # Light at the null, such as a metasurface's blurred light, may be polarised and swing by twice its mean.
    swing = Estimate(value=fitted.value, uncertainty=math.hypot(fitted.uncertainty, 2 * floor, 2 * lowest.uncertainty))
    parallel_excess = float(analysed(crossed.value + 90) - analysed(crossed.value))
    cosine = ratio(Estimate(value=parallel_excess, uncertainty=swing.uncertainty), power)
    # A plate that is ε from 45° leaves a share 2ε of the light polarised on the diagonal.
    diagonal_excess = float(analysed(crossed.value + 45) - analysed(crossed.value - 45))
    diagonal = ratio(Estimate(value=abs(diagonal_excess), uncertainty=swing.uncertainty), power)
    retardance_rad = np.arccos(np.clip(cosine.value, -0.999, 0.999))
    visibility = ratio(swing, power)
    circularity = np.sqrt(max(1 - visibility.value**2, 1e-6))
    # A plate that is off its axis rotates the polarisation, so LP2 passes less light if both dials count the same way.
    unrotated = floor + power.value * np.sin(np.radians(60)) ** 2
    return Plate(
        reading_deg=reading_deg,
        # The null lies midway between LP1 and the normal to LP2, so half of LP2's error is in it.
        axis_deg=Estimate(
            value=axis.value,
            uncertainty=np.hypot(axis.uncertainty, np.hypot(crossed.uncertainty, SETTING_ERROR_DEG) / 2),
        ),
        direction=1 if off_axis.value < unrotated else -1,
        miss_deg=Estimate(value=np.degrees(diagonal.value / 2), uncertainty=np.degrees(diagonal.uncertainty / 2)),
        retardance_deg=Estimate(
            value=np.degrees(retardance_rad), uncertainty=np.degrees(cosine.uncertainty / np.sin(retardance_rad))
        ),
        circularity=Estimate(
            value=circularity,
            uncertainty=visibility.uncertainty * (visibility.value + visibility.uncertainty / 2) / circularity,
        ),
    )
