"""The stored result of an alignment: each dial's reading, and the quality of the polarisation."""

from labcapture_hardware.base.operator import Dial
from labcapture_hardware.base.settings import Settings
from labcapture_hardware.devices import BenchState


class Estimate(Settings):
    value: float
    uncertainty: float  # one standard deviation


class Crossed(Settings):
    """LP1 and LP2 alone, at their null."""

    lp1_deg: float
    lp2_deg: float
    null_deg: Estimate  # the fitted reading of LP2
    leakage: Estimate | None  # None with the metasurface in


class Plate(Settings):
    """A quarter-wave plate on its dial."""

    reading_deg: float  # the working setting
    axis_deg: Estimate  # the reading, 0 to 90, at which an axis lies along the plate's own polariser
    direction: int  # +1, or -1 if its dial counts the other way from LP2's
    miss_deg: Estimate  # its angle error from 45°, measured from the light behind it: a check on the dial
    retardance_deg: Estimate
    circularity: Estimate  # |S3| / S0 of its polariser's light after the plate


class Polarisation(Settings):
    """Readings are those on each mount's own dial."""

    lp1_deg: float
    qwp1: Plate
    qwp2: Plate
    lp2_deg: float  # in the obscured state
    lp2_null_deg: Estimate  # the fitted reading at which LP2 crosses LP1
    leakage: Estimate | None  # power at the null divided by the peak power; None with the metasurface in
    polariser_leakage: Estimate | None  # the same for LP1 and LP2 alone
    turns: int
    handedness_swapped: bool = False

    def readings(self, state: BenchState) -> dict[Dial, float]:
        lp2_deg = self.lp2_deg if state == "obscured" else (self.lp2_deg + 90) % 360
        return {"LP1": self.lp1_deg, "QWP1": self.qwp1.reading_deg, "QWP2": self.qwp2.reading_deg, "LP2": lp2_deg}
