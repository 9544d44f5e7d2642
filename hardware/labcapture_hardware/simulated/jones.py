"""The light that passes LP1, QWP1, the metasurface, QWP2 and LP2, by Jones calculus on coherency matrices."""

import math
from dataclasses import dataclass

import numpy as np

from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.operator import Dial
from labcapture_hardware.simulated.hidden import Hidden
from labcapture_hardware.simulated.setup import Setup

POLARISER_TRANSMISSION = 0.85
PLATE_TRANSMISSION = 0.99


@dataclass(frozen=True)
class Beams:
    """Powers at the camera, where 1 is an aligned bench in the reference state with the metasurface out."""

    sharp: float
    as_designed: float = 0.0  # converted light, before the losses that its PSF includes
    opposite: float = 0.0  # converted from the other handedness
    scattered: float = 0.0  # sharp too, but in proportion to the light in the PSF


def beams(hidden: Hidden, setup: Setup) -> Beams:
    source = _rotated(np.diag([1 + hidden.source_polarised, 1 - hidden.source_polarised]), hidden.source_axis_deg)
    source /= (1 + hidden.source_polarised) * (POLARISER_TRANSMISSION * PLATE_TRANSMISSION) ** 2
    before = _element(hidden, setup, "QWP1") @ _element(hidden, setup, "LP1")
    after = _element(hidden, setup, "LP2") @ _element(hidden, setup, "QWP2")
    incident = before @ source @ before.conj().T

    def power(jones: Array, light: Array = incident) -> float:
        return float(np.trace(jones @ light @ jones.conj().T).real)

    if "metasurface" not in setup.inserted:
        return Beams(sharp=power(after))
    converted = hidden.conversion * math.exp(-(math.hypot(*setup.decentre) ** 2))  # the rest misses the pillars
    circular = np.array([1, 1j * hidden.designed_for]) / math.sqrt(2)
    flip = np.outer(circular.conj(), circular.conj())  # takes `circular` to the other handedness
    depolarised = np.eye(2) * power(np.eye(2))
    return Beams(
        sharp=(1 - converted) * power(after),
        as_designed=converted * power(after @ flip),
        opposite=converted * power(after @ flip.conj()),
        scattered=hidden.conversion * power(after, depolarised) * hidden.leak / (1 - hidden.leak),
    )


def _element(hidden: Hidden, setup: Setup, dial: Dial) -> Array:
    if dial not in setup.inserted:
        return np.eye(2)
    if dial in ("LP1", "LP2"):
        unrotated = np.diag([1, math.sqrt(hidden.extinction)]) * math.sqrt(POLARISER_TRANSMISSION)
    else:
        half_rad = math.radians(hidden.retardance_deg[dial == "QWP2"]) / 2
        unrotated = np.diag(np.exp([-1j * half_rad, 1j * half_rad])) * math.sqrt(PLATE_TRANSMISSION)
    return _rotated(unrotated, hidden.axis_deg(dial, setup.dials_deg[dial]))


def _rotated(matrix: Array, angle_deg: float) -> Array:
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    rotation = np.array([[cos, sin], [-sin, cos]])
    rotated: Array = rotation.T @ matrix @ rotation
    return rotated
