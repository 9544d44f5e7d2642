"""A measurement that needs no calibration: where the light is, how strong it is, and whether the image is sharp."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from labcapture_calibration.geometry import roi_between
from labcapture_calibration.probing.patterns import checkerboard
from labcapture_calibration.probing.probe import Probe, View
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import CLIPPING_DN, FULL_SCALE_DN, WHITE_TARGET_DN, Roi

SHARP_CONTRAST = 0.6
_MIN_SIGNAL_DN = 25.0
MIN_LEVEL = 15
_HOT_SPOT_PEAK = 1.8  # times the typical white; a beam with dark corners stays below this


@dataclass(frozen=True)
class Observation:
    """`view` covers the illuminated area, at an exposure that brings white near 80% of full scale."""

    view: View
    white_dn: float  # at its brightest, above black
    black_dn: float
    saturated: bool  # white clips within one DMD period
    contrast: float = 0.0  # of a fine checkerboard: near 0.9 in focus
    cut_off: bool = False  # the light reaches the edge of the searched area
    picture_dn: float = 0.0  # typical of white, above black: unlike `white_dn`, a hot spot does not change it

    @property
    def has_light(self) -> bool:
        return self.saturated or self.white_dn > _MIN_SIGNAL_DN

    @property
    def sharp(self) -> bool:
        return self.contrast > SHARP_CONTRAST

    @property
    def dn_per_period(self) -> float:
        """A lower bound if it is saturated."""
        return FULL_SCALE_DN if self.saturated else self.white_dn / self.view.periods

    def over(self, roi: Roi) -> View:
        return replace(self.view, roi=roi)

    def require_light(self) -> None:
        if not self.has_light:
            raise BenchError(
                "No light from the DMD reaches the camera: the beam is blocked.",
                "Check that the LED is on, nothing blocks the beam, the room is dark, and the DMD shows the pattern."
                " Without the metasurface, the obscured setting of LP2 is dark too.",
            )

    def require_unsaturated(self) -> None:
        if self.saturated and self.white_dn > _HOT_SPOT_PEAK * self.picture_dn > 0:
            raise BenchError(
                f"A hot spot, {self.white_dn / self.picture_dn:.1f} times as bright as white, is saturated at the"
                " shortest exposure that renders grey levels, one DMD period.",
                "Dim the LED or add a neutral density filter, or find the reflection that makes the spot.",
            )
        if self.saturated:
            raise saturation_error()


def saturation_error() -> BenchError:
    return BenchError(
        "The image is saturated at the shortest exposure that renders grey levels, one DMD period.",
        "Dim the LED, add a neutral density filter or lower the camera's gain, and keep room light out.",
    )


def observe_roi(probe: Probe, roi: Roi, periods: int = 1) -> Observation:
    """Search `roi`, starting from an exposure of `periods`."""
    view, white, black = _expose_white(probe, View(roi, periods))
    signal = smooth(white - black)
    found = Observation(view, float(signal.max()), float(smooth(black).max()), saturated=view.level < 255)
    if found.white_dn <= _MIN_SIGNAL_DN:
        return found
    picture_dn = picture_level(signal)
    bright = signal > 0.25 * picture_dn
    x, y, width, height = cv2.boundingRect(bright.astype(np.uint8))
    corner = np.array([roi.x + 2 * x, roi.y + 2 * y])
    around = roi_between(
        np.maximum(corner - 16, (roi.x, roi.y)),
        np.minimum(corner + 2 * np.array([width, height]) + 16, (roi.x + roi.width, roi.y + roi.height)),
        probe.sensor_px,
    )
    view = replace(view, roi=around)
    cut_off = bool(bright[[0, -1]].any() or bright[:, [0, -1]].any())
    contrast = checker_contrast(probe, view, probe.fine_px // 2)
    return replace(found, view=view, contrast=contrast, cut_off=cut_off, picture_dn=picture_dn)


def picture_level(white: Floats) -> float:
    """The median of a smoothed white image's lit area, with a hot spot of up to 20 times that left out."""
    lit = np.sort(white[white >= 0.04 * white.max()])
    return float(lit[np.searchsorted(np.cumsum(np.sqrt(lit, dtype=float)), np.sqrt(lit, dtype=float).sum() / 2)])


def checker_contrast(probe: Probe, view: View, cell_px: int) -> float:
    """The RMS modulation of a checkerboard divided by that of white: 1 for a perfect image."""
    board = checkerboard(probe.size_px, cell_px)
    first, second, white = (probe.difference(view, pattern) for pattern in (board, board, probe.white))
    white = smooth(white)
    if white.max() <= 0:
        return 0.0
    lit = white > 0.5 * picture_level(white)
    window = (max(round(float(np.sqrt(lit.sum())) / 8), 1),) * 2
    # The product of two measurements is used in place of a square, which noise would bias.
    modulation, level = (cv2.blur(square, window)[lit] for square in (first * second, white**2))
    # A hot spot adds to white and not to the modulation, so the better parts of the image count.
    return float(np.sqrt(max(np.percentile(modulation / level, 65), 0.0)))


def smooth(red: Floats) -> Floats:
    """Remove hot pixels, known or not, and most of the noise."""
    return np.asarray(cv2.blur(cv2.medianBlur(red, 3), (5, 5)), np.float32)


def _expose_white(probe: Probe, view: View) -> tuple[View, Floats, Floats]:
    """Find the whole number of periods that exposes white well. Return it with the red planes of white and black."""
    max_periods = probe.max_periods
    for _ in range(20):
        taken, white = view, probe.red(view, probe.white)
        peak_dn = float(smooth(white).max())
        if peak_dn > CLIPPING_DN and view.periods > 1:
            max_periods = view.periods - 1
            view = replace(view, periods=max(view.periods // 3, 1))
            continue
        if peak_dn > CLIPPING_DN:
            if view.level <= MIN_LEVEL:
                raise saturation_error()
            view = replace(view, level=view.level * 2 // 3)
            continue
        floor_dn = min(float(np.median(white[::8, ::8])), 0.02 * FULL_SCALE_DN, 0.9 * peak_dn)
        # The sensor's offset does not grow with the exposure. A faint signal is uncertain, so steps are limited.
        factor = min((WHITE_TARGET_DN - floor_dn) / max(peak_dn - floor_dn, 1.0), 60.0)
        periods = int(np.clip(view.periods * factor + 0.25, 1, max_periods))
        if view.level < 255 or abs(periods - view.periods) <= 0.05 * view.periods:
            break
        view = replace(view, periods=periods)
    return taken, white, probe.red(taken, probe.black)
