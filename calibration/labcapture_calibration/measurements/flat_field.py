"""How light is distributed over the image: the illumination, the blur's halo, and the superposition test."""

import cv2
import numpy as np

from labcapture_calibration.measurements.image_position import DRIFT_MARGIN_PX
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import checkerboard
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.record import Halo
from labcapture_calibration.results import Picture, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats

_GRID = 32
_MIN_UNIFORMITY = 0.5
_HALO_EDGE = 0.01  # of white
_HALO_CUTS = (0.02, 0.01, 0.04)  # fainter light is ignored; the first gives the result, the others its uncertainty
_MAX_SUPERPOSITION_ERROR = 0.02


def measure_illumination(probe: Probe, observed: Observation) -> StepResult:
    """Slow variation is taken as illumination, before the blur. Variation from site to site is sensor gain."""
    view = observed.over(probe.calibration.roi)
    first, second = (probe.difference(view, probe.white) for _ in range(2))
    grid = min(_GRID, probe.size_px // 4)
    inner = probe.upright(view, first + second, grid)[1:-1, 1:-1].astype(float)
    # The outermost cells are dimmed by the image's own edge, so they are extrapolated.
    illumination = cv2.blur(np.pad(inner, 2, mode="reflect", reflect_type="odd"), (3, 3))[1:-1, 1:-1]
    illumination = (illumination / illumination.mean()).astype(np.float32)
    probe.record(illumination=illumination)

    bright = cv2.erode((first > 0.3 * observed.white_dn).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    grain = [frame[bright] / cv2.blur(frame, (5, 5))[bright] - 1 for frame in (first, second)]
    gain_spread = float(np.sqrt(max(np.mean(grain[0] * grain[1]), 0.0)))
    noise = float(np.std(grain[0] - grain[1])) / 2 * grid / probe.calibration.geometry.red_samples_across
    dimmest = float(illumination.min() / illumination.max())
    return StepResult.of(
        "illumination",
        f"The dimmest part of the image gets {dimmest:.0%} of the light of the brightest.",
        Value(name="dimmest over brightest", value=100 * dimmest, uncertainty=141 * noise, unit="%").check(
            "Centre the LED's beam on the DMD, or widen it.", low=100 * _MIN_UNIFORMITY
        ),
        Value(name="spread of sensor gain", value=100 * gain_spread, unit="%"),
        plots=(Picture.of("Illumination", probe.calibration.illumination_map()),),
    )


def measure_halo(probe: Probe, observed: Observation) -> StepResult:
    """Enlarge the ROI to where the blurred edge of a white image has fallen to 1%."""
    calibration, size_px, reach_px = probe.calibration, probe.size_px, probe.size_px // 2
    assert calibration.framing is not None
    view = observed.over(calibration.geometry.roi(reach_px, probe.sensor_px))
    white = probe.upright(view, probe.difference(view, probe.white, 2), size_px + 2 * reach_px, reach_px)
    frame = slice(reach_px, reach_px + size_px)
    across, down = white[frame].mean(axis=0), white[:, frame].mean(axis=1)
    sides = np.array([across[reach_px - 1 :: -1], across[-reach_px:], down[reach_px - 1 :: -1], down[-reach_px:]])
    stray = float(np.median(sides[:, -max(reach_px // 8, 1) :]))  # stray light over the whole sensor
    sides = (sides - stray) / max(across.max(), down.max())
    width_px = int(np.flatnonzero(np.r_[True, sides.max(axis=0) > _HALO_EDGE])[-1])
    lights = (np.where(white > stray + cut * white.max(), white - stray, 0) for cut in _HALO_CUTS)
    found = np.array([(*_centre(light), 1 - light[frame, frame].sum() / light.sum()) for light in lights])
    shift_x, shift_y = found[0, :2] - _centre(calibration.illumination_map())
    outside, (x_error, y_error, outside_error) = float(found[0, 2]), found.std(axis=0, ddof=1)

    margin_px = width_px + DRIFT_MARGIN_PX
    probe.record(
        halo=Halo(width_px=width_px, shift_px=(shift_x, shift_y), outside_share=outside),
        framing=calibration.framing.model_copy(update={"roi": calibration.geometry.roi(margin_px, probe.sensor_px)}),
    )
    corners = calibration.geometry.corners
    halo = Value(name="halo", value=width_px, uncertainty=1, unit="px").check(
        "Move the camera to centre the image, then run the automatic calibration steps.",
        "labcapture calibrate auto",
        high=np.minimum(corners, probe.sensor_px - corners).min() / calibration.geometry.scale,
    )
    names = ("left", "right", "top", "bottom")
    series = tuple(Series.of(name, 1 + np.arange(reach_px), side) for name, side in zip(names, sides, strict=True))
    return StepResult.of(
        "halo",
        f"The blur reaches {width_px} px beyond the image's border, and {outside:.1%} of the light is there."
        + ("" if halo.passed else " Some of it is off the sensor."),
        halo,
        Value(name="shift in x", value=shift_x, uncertainty=x_error, unit="px"),
        Value(name="shift in y", value=shift_y, uncertainty=y_error, unit="px"),
        Value(name="light outside the crop", value=100 * outside, uncertainty=100 * outside_error, unit="%"),
        plots=(Plot(title="Halo", x_label="distance from the border (px)", y_label="share of white", series=series),),
    )


def measure_superposition(probe: Probe, observed: Observation) -> StepResult:
    """With incoherent light, a checkerboard and its complement add up to white (Eq. 1)."""
    view = observed.over(probe.calibration.roi)
    cells_px = [max(probe.fine_px // 4, 1), probe.fine_px, 2 * probe.fine_px]
    passes = []
    for _ in range(2):
        black, white = probe.red(view, probe.black), probe.red(view, probe.white)
        boards = [checkerboard(probe.size_px, cell_px) for cell_px in cells_px]
        excess = [probe.red(view, board) + probe.red(view, 1 - board) - white - black for board in boards]
        passes.append(np.array([probe.upright(view, red, probe.size_px // 2) for red in excess]))
    level = probe.upright(view, white - black, probe.size_px // 2).mean()
    # The product of the two passes is not biased by their noise.
    errors = np.sqrt(np.maximum((passes[0] * passes[1]).mean(axis=(1, 2)), 0)) / level
    noise = float(np.std(passes[0] - passes[1]) / level / np.sqrt(probe.calibration.geometry.red_samples_across))
    error = float(errors.max())
    probe.record(superposition_error=error)
    check = Value(name="error", value=100 * error, uncertainty=100 * noise, unit="% of white").check(
        "Put a diffuser between the LED and the DMD, so that the light fills the pupil.",
        high=100 * (_MAX_SUPERPOSITION_ERROR + noise),
    )
    series = (
        Series.of("measured", cells_px, 100 * errors, "points"),
        Series.of("limit", [0, cells_px[-1]], [100 * _MAX_SUPERPOSITION_ERROR] * 2),
    )
    conclusion = ", so intensities add." if check.passed else ": the light is partly coherent, so no convolution fits."
    return StepResult.of(
        "superposition",
        f"The sum of complementary checkerboards differs from white by {error:.1%}{conclusion}",
        check,
        plots=(Plot(title="Superposition", x_label="cell (px)", y_label="RMS error (% of white)", series=series),),
    )


def _centre(light: Floats) -> Floats:
    """The centroid's (x, y), from the middle of a square array."""
    at = np.arange(len(light)) - (len(light) - 1) / 2
    centre: Floats = np.array([light.sum(axis=0) @ at, light.sum(axis=1) @ at]) / light.sum()
    return centre
