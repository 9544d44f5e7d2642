"""Whether a bench can show and capture three images in each refresh."""

from typing import Any

import numpy as np

from labcapture.capture.checks.flat_frames import FlatFrames
from labcapture.capture.plan import Plan
from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.findings import Finding, status_within
from labcapture_hardware.bench import Bench
from labcapture_hardware.devices import PATTERN_CHANNELS

_FRAMES = 24
_ATTEMPTS = 6  # a fault can spoil one measurement, but cannot make a bad bench look good


class BurstImpossible(LabError):
    def __init__(self, detail: str, remedy: str = "", **numbers: Any) -> None:
        super().__init__(detail, f"{remedy} Or use the `fast` sequence." if remedy else "Use the `fast` sequence.")
        self.finding = Finding("burst", "failed", "Burst", detail, self.remedy, **numbers)


def require_camera_speed(plan: Plan, frame_s: float) -> None:
    """`frame_s` is the camera's shortest time between frames with these settings."""
    if plan.camera.opens_after_us is None:
        raise BurstImpossible(
            "This camera cannot delay its exposure until the next pattern, so it would mix two images."
        )
    if frame_s > 1 / plan.patterns_per_s:
        detail = (
            f"The camera takes at most {1 / frame_s:.0f} frames per second of this {plan.roi.width} x {plan.roi.height}"
            f" ROI, and three images in each refresh need {plan.patterns_per_s:.0f}."
        )
        raise BurstImpossible(detail, value=1 / frame_s, limit=plan.patterns_per_s, unit="Hz")


def check_crosstalk(bench: Bench, plan: Plan, flat: FlatFrames, black: Floats) -> Finding:
    """Each channel is lit alone. The frames of the other two must be as dark as black."""
    limit = bench.config.limits.max_crosstalk_percent

    def least(channel: int) -> tuple[float, float]:
        found: list[tuple[float, float]] = []
        while len(found) < _ATTEMPTS and not (found and found[-1][0] <= limit):
            levels = _levels(bench, flat, black, 255 * np.eye(3)[channel])
            lit = max(float(np.quantile(levels, 5 / 6)), 1e-6)
            # Sorted, the dimmest third of the frames is one of the other two patterns, and the next third the other.
            brighter = np.sort(levels)[len(levels) // 3 : 2 * len(levels) // 3]
            noise = robust_sigma(brighter - np.median(brighter))
            found.append((100 * max(float(np.median(brighter)), 0) / lit, 100 * noise / lit))
        return min(found)

    percent, uncertainty = max(map(least, range(3)))
    numbers: dict[str, Any] = {"value": percent, "uncertainty": uncertainty, "limit": limit, "unit": "%"}
    detail = (
        f"The camera follows {plan.patterns_per_s:.0f} patterns per second. Crosstalk between them is {percent:.2f}%."
    )
    if (status := status_within(percent, uncertainty, limit)) == "failed":
        detail = f"Each of the three images of a refresh would hold {percent:.1f}% of another."
        raise BurstImpossible(
            detail, "Set the graphics card to RGB 4:4:4, with no colour profile or night light.", **numbers
        )
    if not any(_is_in_order(bench, flat, black) for _ in range(_ATTEMPTS)):
        raise BurstImpossible("The DMD does not show green, red and blue in that order.", "Undo its channel swap.")
    return Finding("burst", status, "Burst", detail, **numbers)


def _is_in_order(bench: Bench, flat: FlatFrames, black: Floats) -> bool:
    """With falling levels, two steps go down for each that goes up."""
    colour = np.zeros(3)
    colour[list(PATTERN_CHANNELS)] = 255, 170, 85
    return bool(np.mean(np.diff(_levels(bench, flat, black, colour)) < 0) > 0.5)


def _levels(bench: Bench, flat: FlatFrames, black: Floats, colour: Floats) -> Floats:
    image = np.full((bench.config.image_px, bench.config.image_px, 3), colour, np.uint8)
    try:
        return np.array([(flat.thumbnail(pixels) - black).mean() for pixels in flat.take(image, _FRAMES)])
    except InputError:
        raise BurstImpossible("This display driver shows only grey images.") from None
