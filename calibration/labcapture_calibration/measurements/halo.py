"""How far the blur spreads beyond the image, and how far it shifts it.

Both come from one half of the image minus the other, in which stray light and a hot spot cancel.
"""

from typing import NamedTuple

import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.measurements.image_position import DRIFT_MARGIN_PX
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import balanced
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.record import Halo
from labcapture_calibration.results import Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats

_EDGE = 0.01  # of white
_REACHES = (0.5, 1.5)  # in image widths; the second is for a halo that the first does not hold
_PEAK_CUTS = (0.3, 0.1, 0.6)  # the first gives the shift, the others its uncertainty
_SIDES = ("left", "right", "top", "bottom")


class _Profiles(NamedTuple):
    sides: Floats  # (4, reach): outwards from each border, in shares of white; NaN off the sensor
    shifts_px: Floats  # (2, cuts)
    outside_shares: Floats  # (2,), from each axis


def measure_halo(probe: Probe, observed: Observation) -> StepResult:
    """Enlarge the ROI to where the blurred edge of a white image has fallen to 1%."""
    calibration, geometry = probe.calibration, probe.calibration.geometry
    assert calibration.framing is not None
    for reach in _REACHES:
        sides, shifts_px, outside = _profiles(probe, observed, round(reach * probe.size_px))
        width_px, low_px, high_px = (_width_px(sides, edge) for edge in (_EDGE, 1.1 * _EDGE, 0.9 * _EDGE))
        if high_px < 0.9 * sides.shape[1]:
            break
    bright_px = [_width_px(side[None], _EDGE) for side in sides]
    seen_px = np.isfinite(sides).sum(axis=1)
    unbounded = any(width_px == bright >= seen - 1 for bright, seen in zip(bright_px, seen_px, strict=True))
    (shift_x, shift_y), vibration_px = shifts_px[:, 0].tolist(), calibration.framing.vibration_px or 0.0
    x_error, y_error = np.hypot(shifts_px.std(axis=1, ddof=1), vibration_px)  # successive frames sway together
    share = float(outside.mean())
    probe.record(
        halo=Halo(width_px=width_px, shift_px=(shift_x, shift_y), outside_share=share),
        framing=calibration.framing.model_copy(
            update={"roi": geometry.roi(width_px + DRIFT_MARGIN_PX, probe.sensor_px)}
        ),
    )

    room_px = np.minimum(geometry.corners, probe.sensor_px - geometry.corners).min() / geometry.scale
    centred_room_px = (probe.sensor_px - np.ptp(geometry.corners, axis=0)).min() / 2 / geometry.scale
    # Whole pixels, the threshold, and dust or fringes on the faint light there.
    width_error_px = float(np.linalg.norm([0.7, (high_px - low_px) / 2, 0.03 * width_px]))
    halo = Value(name="halo", value=width_px, uncertainty=width_error_px, unit="px")
    detail = f"The blur reaches {width_px} px beyond the image's border, and {share:.1%} of the light is there."
    if unbounded or width_px > centred_room_px:
        detail = f"The blur exceeds the field: it reaches at least {width_px} px beyond the image's border."
        detail += " The image's own area is captured whole, but a crop with the halo lacks some of the light."
        check = halo.model_copy(update={"uncertainty": None}).check(
            "To capture all of the halo, show a smaller image or use a larger sensor.",
            high=min(room_px, width_px - 1),
            beyond="warning",
        )
    else:
        check = halo.check(
            "Move the camera to centre the image, then run the automatic calibration steps.",
            "labcapture calibrate auto",
            high=room_px,
        )
        detail += " Some of it is off the sensor." * check.exceeded
    series = tuple(
        Series.of(name, 1 + np.arange(seen), side[:seen])
        for name, side, seen in zip(_SIDES, sides, seen_px, strict=True)
    )
    outside_error = float(np.hypot(np.ptp(outside) / 2, 0.05 * share))
    return StepResult.of(
        "halo",
        detail,
        check,
        Value(name="shift in x", value=shift_x, uncertainty=x_error, unit="px"),
        Value(name="shift in y", value=shift_y, uncertainty=y_error, unit="px"),
        Value(name="light outside the crop", value=100 * share, uncertainty=100 * outside_error, unit="%"),
        plots=(Plot(title="Halo", x_label="distance from the border (px)", y_label="share of white", series=series),),
    )


def _width_px(sides: Floats, edge: float) -> int:
    return int(np.flatnonzero(np.r_[True, (sides > edge).any(axis=0)])[-1])


def _profiles(probe: Probe, observed: Observation, reach_px: int) -> _Profiles:
    size_px, illumination = probe.size_px, probe.calibration.illumination_map()
    view = observed.over(probe.calibration.geometry.roi(reach_px, probe.sensor_px))
    frame = slice(reach_px, reach_px + size_px)

    def upright(red: Floats) -> Floats:
        return probe.upright(view, red, size_px + 2 * reach_px, reach_px)

    black = probe.red(view, probe.black)
    seen = upright(np.ones_like(black)) > 0.999
    left = probe.white * (np.arange(size_px) < size_px // 2)
    sides, shifts_px, outside = [], [], []
    for turn in (np.asarray, np.transpose):
        half = balanced(turn(left), illumination, zones=1)
        first, second = (turn(upright(probe.red(view, pattern) - black)) for pattern in (half, 1 - half))
        white, difference, known = first + second, first - second, turn(seen)
        level = float(np.median(white[frame, frame]))
        counts = known[frame].sum(axis=0)
        line = (difference * known)[frame].sum(axis=0) / np.where(counts > size_px / 2, counts, np.nan) / level
        sides += [line[reach_px - 1 :: -1], -line[-reach_px:]]

        # Correlating with the shown profile gives the blur's centre, however uneven the beam is.
        shown, total = turn((2 * half - 1) * illumination).sum(axis=0), (difference * known).sum(axis=0)
        scores = np.correlate(total, shown, "valid")
        peaks = [np.maximum(scores - cut * scores.max(), 0) for cut in _PEAK_CUTS]
        shifts_px.append([peak @ (np.arange(len(peak)) - reach_px) / peak.sum() for peak in peaks])

        # A blur keeps the first moment, which so gives the picture's light without a hot spot's.
        at = np.arange(len(total)) - (len(total) - 1) / 2
        light = (total @ at) / (shown @ at[frame]) * illumination.sum()
        beyond = known.copy()
        beyond[frame, frame] = False
        faint = max(_EDGE * level, 3 * robust_sigma(np.diff(white[0])))
        outside.append(min(white[beyond & (white > faint)].sum() / light, 1.0))
    return _Profiles(np.array(sides), np.array(shifts_px), np.array(outside))
