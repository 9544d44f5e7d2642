"""Finding the image on the sensor: three squares give its rough position, then fringes map every red site."""

import math

import numpy as np

from labcapture_calibration.geometry import AFFINE, CUBIC, Geometry, red_sites
from labcapture_calibration.probing.observation import Observation, smooth
from labcapture_calibration.probing.patterns import fringes, square
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.record import Framing
from labcapture_calibration.results import Picture, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError

DRIFT_MARGIN_PX = 6
_PHASES = 5
_DISTORTION_PX = 0.05  # less than this anywhere is not modelled
_MAX_SCATTER_PX = 0.5
_MAX_MANUAL_ERROR_PX = 2.0


def measure_geometry(probe: Probe, observed: Observation) -> StepResult:
    if observed.cut_off:
        raise _off_sensor()
    rough = rough_geometry(probe, observed.view)
    view = observed.over(rough.roi(0, probe.sensor_px))
    image, camera = _decode_fringes(probe, view, rough)
    affine, cubic = (Geometry.fit(probe.size_px, image, camera, terms) for terms in (AFFINE, CUBIC))
    distortion_px = float(np.hypot(*(cubic.corners - affine.corners).T).max()) / affine.scale
    geometry = cubic if distortion_px > _DISTORTION_PX else affine
    scatter_px = float(np.sqrt(((geometry.image_to_camera(image) - camera) ** 2).sum(axis=1).mean())) / geometry.scale
    scatter = Value(name="scatter of single sites", value=scatter_px, unit="px").check(
        "Keep the table still and the light steady, and check that no window covers the DMD's screen.",
        high=_MAX_SCATTER_PX * probe.fine_px / 8,
    )
    if not scatter.passed:
        raise BenchError(f"The fringes do not fit one image: they scatter by {scatter_px:.1f} px.", scatter.remedy)
    _store_framing(probe, geometry, manual=False)
    error_px = scatter_px * math.sqrt(len(geometry.terms) / len(image))
    error_share = error_px / (probe.size_px / 2)
    across = geometry.red_samples_across
    return StepResult.of(
        "geometry",
        _describe(geometry),
        Value(name="rotation", value=geometry.rotation_deg, uncertainty=math.degrees(error_share), unit="°"),
        Value(name="red samples across", value=across, uncertainty=across * error_share),
        Value(name="distortion at the corners", value=distortion_px, uncertainty=error_px, unit="px"),
        scatter,
        plots=_plots(probe, observed),
    )


def adopt_geometry(probe: Probe, observed: Observation, geometry: Geometry) -> StepResult:
    """Use a manual ROI, and compare it with three squares. A blur does not change their spacing."""
    _store_framing(probe, geometry, manual=True)
    offsets = rough_geometry(probe, observed.view).corners - geometry.corners
    error_px = float(np.hypot(*(offsets - offsets.mean(axis=0)).T).max()) / geometry.scale
    across = geometry.red_samples_across
    return StepResult.of(
        "geometry",
        f"Set manually. {_describe(geometry)} Its corners are {error_px:.1f} px from the measured ones.",
        Value(name="red samples across", value=across, uncertainty=across * error_px / probe.size_px),
        Value(name="error at the corners", value=error_px, unit="px").check(
            "Check the corners and their order, or run the geometry calibration step.",
            "labcapture calibrate geometry",
            high=_MAX_MANUAL_ERROR_PX,
        ),
        plots=_plots(probe, observed),
    )


def rough_geometry(probe: Probe, view: View) -> Geometry:
    side_px = probe.size_px // 4
    near, far = side_px // 2, probe.size_px - side_px // 2 - side_px
    places = np.array([(near, near), (far, near), (near, far)])
    black = probe.red(view, probe.black)
    spots = [smooth(probe.red(view, square(probe.size_px, x, y, side_px)) - black) for x, y in places]
    if min(spot.max() for spot in spots) < 0.2 * max(spot.max() for spot in spots):
        raise _partly_blocked()
    weights = [np.maximum(spot - 0.2 * spot.max(), 0) for spot in spots]
    centres = [np.tensordot(weight, red_sites(view.roi), 2) / weight.sum() for weight in weights]
    geometry = Geometry.fit(probe.size_px, places + (side_px - 1) / 2, centres)
    longer, shorter = np.linalg.svd(geometry.jacobian, compute_uv=False)
    if shorter < 0.7 * longer or geometry.red_samples_across < 8:
        raise BenchError(
            "The camera gets light, but the patterns are not recognised.",
            "Check that the display window is on the DMD's screen, with nothing over it.",
        )
    return geometry


def _decode_fringes(probe: Probe, view: View, rough: Geometry) -> tuple[Floats, Floats]:
    """The image point and the camera point of each red site within the image."""
    camera = red_sites(view.roi)
    guess = rough.camera_to_image(camera)
    inside = (np.abs(guess - (probe.size_px - 1) / 2) < probe.size_px / 2 - probe.fine_px / 4 - 1).all(axis=-1)
    camera, guess = camera[inside], guess[inside]
    phases = 2 * np.pi * np.arange(_PHASES) / _PHASES
    waves = np.empty(guess.shape, complex)
    for axis in (0, 1):
        frames = [probe.red(view, fringes(probe.size_px, probe.fine_px, phase, axis))[inside] for phase in phases]
        waves[:, axis] = np.exp(1j * phases) @ frames
    strength = np.abs(waves).min(axis=1)
    visible = strength > 0.2 * np.percentile(strength, 90)
    if visible.mean() < 0.95:
        raise _partly_blocked()
    per_px = 2 * np.pi / probe.fine_px
    image = guess + np.angle(waves * np.exp(-1j * per_px * guess)) / per_px
    return image[visible], camera[visible]


def _store_framing(probe: Probe, geometry: Geometry, manual: bool) -> None:
    if (geometry.corners < -0.5).any() or (geometry.corners > probe.sensor_px).any():
        raise _off_sensor()
    probe.record(framing=Framing(geometry=geometry, roi=geometry.roi(DRIFT_MARGIN_PX, probe.sensor_px), manual=manual))


def _describe(geometry: Geometry) -> str:
    mirrored = "mirrored and " if geometry.mirrored else ""
    across = f"{geometry.red_samples_across:.0f} red samples across its {geometry.image_px} pixels"
    return f"The image is {mirrored}rotated by {geometry.rotation_deg:.2f}°, with {across}."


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


def _partly_blocked() -> BenchError:
    return BenchError("Part of the image is dark: the beam is partly blocked.", "Look for a mount or iris clipping it.")
