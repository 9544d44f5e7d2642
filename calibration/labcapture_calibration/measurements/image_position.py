"""Finding the image on the sensor, or checking corners that were given by hand."""

import math
from collections.abc import Callable

import numpy as np

from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.fringe_map import Shape, measure_position, measure_shape
from labcapture_calibration.measurements.squares import Squares, locate_squares, view_around
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import state_of
from labcapture_calibration.probing.tracking import Track, track
from labcapture_calibration.record import Calibration, Framing
from labcapture_calibration.results import Check, Picture, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.devices import sites_are_alike

DRIFT_MARGIN_PX = 6
_CLEAN_SCATTER, _MAX_SCATTER = 1 / 100, 1 / 16  # of a fringe
_FRINGE_S, _MAX_FRAMES = 4.0, 32  # for each fringe pattern, if vibration has spoilt single frames
_BIAS_PX = 0.0015  # of the map's shape, from sampling and rounding
_GHOST_PX = 0.005  # of its position: a reflection with a few thousandths of the light pulls a fringe this far
_SCALE_BIAS_PX = 0.008  # at an edge: blur moves each fringe towards the brighter part of the beam
_NOTABLE_KEYSTONE, _NOTABLE_VIBRATION_PX = 0.01, 0.05
_KEEP_STILL = "Keep the table still: float it, move fans and pumps off it, and tighten the mounts."


def measure_geometry(probe: Probe, observed: Observation) -> StepResult:
    if observed.cut_off:
        raise _off_sensor()
    shape = measure_shape(probe, observed, locate_squares(probe, view_around(probe, observed)).geometry)
    position, vibration_px = measure_position(probe, observed, shape.geometry)
    centre = shape.geometry.terms[0] + shape.geometry.jacobian @ position.mean_px
    if vibration_px > shape.scatter_px > _CLEAN_SCATTER * probe.fine_px:
        frames = int(np.clip(_FRINGE_S / (observed.view.periods * probe.period_s), 2, _MAX_FRAMES))
        shape = measure_shape(probe, observed, shape.geometry, frames)
    scatter = Value(name="scatter of single sites", value=shape.scatter_px, unit="px")
    if shape.scatter_px > _MAX_SCATTER * probe.fine_px:
        raise _scattered(shape, vibration_px)
    geometry = shape.geometry.shifted(centre - shape.geometry.terms[0])
    _store_framing(probe, observed, geometry, False, vibration_px)

    def uncertainty(quantity: Callable[[Geometry], Floats | float]) -> Floats:
        spread: Floats = np.array([quantity(part) for part in shape.parts]).std(axis=0, ddof=1) / math.sqrt(
            len(shape.parts)
        )
        return spread

    half_px, across, limits = probe.size_px / 2, geometry.red_samples_across, probe.bench.config.limits
    position_px = math.hypot(position.uncertainty_px, _GHOST_PX)
    corner_px = float(np.hypot(*uncertainty(lambda part: part.corners).T).max()) / geometry.scale
    error_px = math.hypot(position_px, position_px, corner_px, shape.misfit_px)
    distortion_px = float(np.hypot(*(shape.geometry.corners - shape.homography.corners).T).max()) / geometry.scale
    turn_deg = uncertainty(lambda part: (part.rotation_deg - geometry.rotation_deg + 180) % 360)
    keystone_error = math.hypot(uncertainty(lambda part: part.keystone), 2**0.5 * _SCALE_BIAS_PX / half_px)
    shaken = vibration_px > position.spread_px / 2 and position_px > corner_px
    return StepResult.of(
        "geometry",
        _describe(probe.calibration, vibration_px),
        Value(name="uncertainty at the corners", value=error_px, unit="px").check(
            _KEEP_STILL if shaken else "Add light, focus, and check that the lenses are centred on the beam.",
            high=limits.max_geometry_error_px,
            beyond="warning",
        ),
        _vibration(probe, vibration_px, position),
        Value(
            name="rotation",
            value=geometry.rotation_deg,
            uncertainty=math.hypot(turn_deg, math.degrees(_BIAS_PX / half_px)),
            unit="°",
        ),
        Value(
            name="red samples across",
            value=across,
            uncertainty=math.hypot(
                uncertainty(lambda part: part.red_samples_across), across * _SCALE_BIAS_PX / half_px
            ),
        ),
        Value(name="keystone", value=100 * geometry.keystone, uncertainty=100 * keystone_error, unit="%"),
        Value(name="distortion at the corners", value=distortion_px, uncertainty=corner_px, unit="px"),
        scatter,
        plots=_plots(probe, observed),
    )


def adopt_geometry(probe: Probe, observed: Observation, geometry: Geometry) -> StepResult:
    """Use a manual ROI, and compare it with four squares. A blur moves them, but does not change their spacing."""
    _store_framing(probe, observed, geometry, True, None)
    limit_px, view = probe.bench.config.limits.max_manual_error_px, view_around(probe, observed)
    passes: list[Squares] = []

    def read() -> Floats:
        passes.append(locate_squares(probe, view, observed.sharp))
        return np.asarray(passes[-1].camera_points[0] / geometry.scale, float)

    # Tracking one square shows how much each of them moves between frames.
    position = track(read, probe.bench.clock, probe.progress, limit_px / 16, interval_s=2.0)
    offsets = np.mean([one.camera_points - geometry.image_to_camera(one.image_points) for one in passes], axis=0)
    if state_of(probe, observed) != "reference":
        offsets -= offsets.mean(axis=0)
    error_px = float(np.hypot(*offsets.T).max()) / geometry.scale
    # Vignetting draws blurred squares together and an uneven beam does not, and their light cannot tell which it is.
    vignetted = passes[0].vignetted_camera_px
    share = np.clip(np.sum(offsets * vignetted) / (np.sum(vignetted**2) + 1e-9), 0, 1)
    bias_camera_px = math.hypot(passes[0].bias_camera_px, share * np.hypot(*vignetted.T).max() / 2)
    uncertainty_px = math.hypot(position.uncertainty_px, bias_camera_px / geometry.scale)
    _store_framing(probe, observed, geometry, True, position.spread_px)
    across = geometry.red_samples_across
    return StepResult.of(
        "geometry",
        f"Set manually. {_describe(probe.calibration)} Its corners are {error_px:.1f} px from the measured ones.",
        Value(name="red samples across", value=across, uncertainty=across * error_px / probe.size_px),
        Value(name="error at the corners", value=error_px, uncertainty=uncertainty_px, unit="px").check(
            "Check the corners and their order, or run the geometry calibration step.",
            "labcapture calibrate geometry",
            high=limit_px,
        ),
        plots=_plots(probe, observed),
    )


def _vibration(probe: Probe, vibration_px: float, position: Track) -> Check:
    """A variance is a mean of squares, and sway makes those alike as it does the positions."""
    squares = Track((position.positions_px - position.mean_px) ** 2)
    variance_error = math.hypot(squares.uncertainty_px, position.spread_px * position.uncertainty_px)
    uncertainty_px = math.sqrt(vibration_px**2 + variance_error) - vibration_px
    value = Value(name="vibration", value=vibration_px, uncertainty=uncertainty_px, unit="px")
    return value.check(_KEEP_STILL, high=probe.bench.config.limits.max_vibration_px, beyond="warning")


def _scattered(shape: Shape, vibration_px: float) -> BenchError:
    cause = f"The fringes do not fit one image: they scatter by {shape.scatter_px:.1f} px"
    if vibration_px > shape.scatter_px:
        return BenchError(f"{cause}, because the image vibrates by {vibration_px:.1f} px.", _KEEP_STILL)
    if shape.misfit_px > shape.scatter_px / 2:
        remedy = "Check that no window covers the DMD's screen, that it is not scaled, and that the lenses are centred."
        return BenchError(f"{cause}, alike over whole areas.", remedy)
    return BenchError(f"{cause} from site to site.", "Add light, focus, and keep room light out.")


def _store_framing(
    probe: Probe, observed: Observation, geometry: Geometry, manual: bool, vibration_px: float | None
) -> None:
    if (geometry.corners < -0.5).any() or (geometry.corners > probe.sensor_px).any():
        raise _off_sensor()
    # Only the middle of the image is used: a sharp edge would light some of the four sites more.
    middle = observed.over(geometry.roi(-probe.size_px / 4, probe.sensor_px))
    white, black = (probe.mosaics(middle, pattern)[0].astype(np.float32) for pattern in (probe.white, probe.black))
    monochrome = sites_are_alike([(white - black)[y::2, x::2].mean() for y, x in np.ndindex(2, 2)])
    roi = geometry.roi(DRIFT_MARGIN_PX, probe.sensor_px)
    probe.record(
        framing=Framing(geometry=geometry, roi=roi, manual=manual, vibration_px=vibration_px, monochrome=monochrome)
    )


def _describe(calibration: Calibration, vibration_px: float = 0.0) -> str:
    geometry = calibration.geometry
    mirrored = "mirrored and " if geometry.mirrored else ""
    across = f"{geometry.red_samples_across:.0f} red samples across its {geometry.image_px} pixels"
    text = f"The image is {mirrored}rotated by {round(geometry.rotation_deg, 2) % 360:.2f}°, with {across}."
    if calibration.pitch_px == 1:
        text += f" The camera is monochrome, so images use all its pixels: {calibration.samples_across:.0f} across."
    if geometry.keystone >= _NOTABLE_KEYSTONE:
        text += f" It has {geometry.keystone:.1%} keystone, from a tilted DMD or camera, which is corrected."
    if vibration_px >= _NOTABLE_VIBRATION_PX:
        text += f" It has {vibration_px:.2f} px of vibration: checks allow for it, but each capture is off by as much."
    return text


def _plots(probe: Probe, observed: Observation) -> tuple[Plot, Picture]:
    corners = probe.calibration.geometry.corners
    sensor = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * probe.sensor_px
    series = (
        Series.of("image", *corners[[0, 1, 2, 3, 0]].T),
        Series.of("its top left", corners[0, 0], corners[0, 1], "points"),
        Series.of("sensor", *sensor.T),
    )
    letter = np.zeros((8, 8), np.float32)
    letter[1:7, 2] = letter[1, 2:6] = letter[3, 2:5] = 1
    cells = np.arange(probe.size_px) * 8 // probe.size_px
    view = observed.over(probe.calibration.roi)
    upright = probe.upright(view, probe.red(view, letter[np.ix_(cells, cells)]), probe.size_px)
    return (
        Plot(title="Position on the sensor", x_label="x (px)", y_label="y (px)", series=series, on_sensor=True),
        Picture.of("The letter F, made upright", upright),
    )


def _off_sensor() -> BenchError:
    return BenchError("Part of the image is off the sensor.", "Move the camera sideways until all of it is in view.")
