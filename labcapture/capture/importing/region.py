"""Where the image lies in a recording, and how to read its frames: what the user gave, checked by the content."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.capture.importing import levels
from labcapture.capture.importing.blur_fit import CELLS, BlurFit, BlurFitter, placed_like
from labcapture.capture.importing.excerpt import Excerpt, read_excerpt
from labcapture.capture.importing.given import Given
from labcapture.capture.importing.map_fit import MapFitter, orientations
from labcapture.capture.importing.pairing import Pairs, Shown
from labcapture.capture.importing.pose import RoughPose, rough_pose
from labcapture.capture.importing.recording import Recording
from labcapture.data.images import read_image
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.record import Calibration, Framing
from labcapture_hardware.base.arrays import Floats, Words
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import FULL_SCALE_DN, Roi

_FIT_PAIRS = 16
_MAX_RESIDUAL = 0.3
_MIN_MATCH = 0.9
_MAX_OUTSIDE = 0.02  # of the image's area
# A given geometry is kept if the measured one is this close, as a fraction of the image's side.
_MAX_CALIBRATED_ERROR, _MAX_ROI_ERROR, _MAX_BLUR_SHIFT = 0.003, 0.006, 0.02


@dataclass(frozen=True)
class Region:
    calibration: Calibration
    box: Roi  # the calibration's ROI, in the recording's own pixels
    table: Words  # the linear 12-bit value of each count in the files
    dark: Floats  # over the box
    pairs: Pairs
    findings: tuple[Finding, ...]
    bits: int


def no_match(recording: Recording, shown: Shown) -> LabError:
    cause = f"The frames of {recording.path} do not match the images of {shown.images.path}."
    remedy = "Check the set, that it was played in order from near its start, and that it is in view and not saturated."
    return LabError(cause, remedy)


def measure_region(
    recording: Recording, given: Given, dark: Path | None, shown: Shown, fitter: MapFitter, progress: Progress
) -> Region:
    """Measure the image's place and the meaning of the counts. Raise `LabError` if they cannot be found."""
    calibration, light = given.calibration, given.calibration.light.get(given.state)
    excerpt = read_excerpt(recording, given.geometry, progress)
    pose = rough_pose(excerpt, given.geometry, shown, fitter, progress)
    if pose is None:
        raise no_match(recording, shown)
    reds = np.array([recording.red(frame, excerpt.window) for frame in recording.sample])
    bits, findings = levels.bit_depth(reds, recording.peak, float(np.median(light.dark[::2, ::2])) if light else None)
    curve, placed = _fit(excerpt, pose, given, shown, bits)
    if curve.fit.residual > _MAX_RESIDUAL:
        raise no_match(recording, shown)
    geometry, moved = _choose_geometry(given, curve.fit.geometry, placed)
    findings += (*curve.findings, *moved, *_doubts(given, curve, placed), *_check_in_view(recording, geometry))
    counts_dn = np.arange(2 ** (8 * reds.itemsize)) * 2.0 ** (12 - bits)
    linear_dn = FULL_SCALE_DN * np.interp(counts_dn, np.arange(FULL_SCALE_DN + 1), curve.table)
    table = np.rint(linear_dn).astype(np.uint16)

    black = levels.black_of(table[reds].astype(np.float32))
    on_sensor = given.box is not None and geometry == given.geometry
    margin_px = max(calibration.halo_px + 8, geometry.image_px / 5)
    box = given.box if given.box and on_sensor else geometry.roi(margin_px, recording.size_px)
    calibration = calibration.replace(camera_curve=np.empty(0), psf_match=calibration.psf_match if placed else None)
    if not on_sensor:  # what is fixed on the sensor is at an unknown place in these frames
        framing = Framing(geometry=geometry, roi=box, manual=not given.from_bench, monochrome=recording.monochrome)
        calibration = calibration.replace(framing=framing, flat={})
        sites = np.array([table[calibration.sites(recording.mosaic(frame, box))] for frame in recording.sample])
        hot_sites = levels.hot_sites(sites.astype(np.float32), black.level)
        calibration = calibration.replace(hot_pixels=calibration.pitch_px * hot_sites + (box.x, box.y))
    dark_dn = np.full((box.height, box.width), black.level, np.float32)
    if dark:
        dark_dn = table[recording.mosaic(recording.checked(read_image(dark), dark), box)].astype(np.float32)
    elif on_sensor and light and light.roi == calibration.roi and curve.table is levels.LINEAR:
        offset_dn = black.level - float(np.mean(np.clip(light.dark[::2, ::2], 0, 2 * np.median(light.dark) + 20)))
        dark_dn = np.maximum(light.dark + (offset_dn if abs(offset_dn) > 0.5 + 2 * black.uncertainty else 0), 0)
    white_dn = float(np.quantile(table[reds[:, ::4, ::4]], 0.999)) - black.level
    findings += _check_dark(black, float(np.median(dark_dn[::2, ::2])), white_dn, dark is not None)
    pairs = Pairs(pose.pairs.images, pose.pairs.frames + excerpt.start)
    return Region(calibration, box, table, dark_dn, pairs, findings, bits)


def _fit(excerpt: Excerpt, pose: RoughPose, given: Given, shown: Shown, bits: int) -> tuple[levels.Curve, bool]:
    """The best curve with its geometry, and whether a known PSF fixed the image's position."""
    calibration = given.calibration
    images, rows = (part[:: max(len(part) // _FIT_PAIRS, 1)][: 2 * _FIT_PAIRS] for part in pose.pairs)
    frames = excerpt.frames[rows] * np.float32(2.0 ** (12 - bits) / FULL_SCALE_DN)
    sharp, response = given.state == "reference", calibration.response.get("video")
    # Without a blur, only the calibrated response of the display can tell its curve from the camera's.
    light = response.light if sharp and response else None

    def pictures(gamma: float) -> Floats:
        return np.array([shown.levels(image, 2 * CELLS, light, gamma) for image in images])

    geometry = pose.geometry
    if given.from_bench:
        corners = geometry.camera_to_image(geometry.corners)
        geometry = placed_like(calibration.geometry, corners, geometry.corners)
    start = BlurFit(geometry, np.empty(0) if light is not None else np.array([pose.display_gamma, 0, 0]))
    psf = np.ones((1, 1)) if sharp else calibration.psf
    bench_table = calibration.camera_curve / FULL_SCALE_DN if calibration.camera_curve.size else None
    for expected in (psf, np.empty(0)):
        fitter = BlurFitter(excerpt, frames, pictures, expected, rigid=given.from_bench)
        linear = fitter.fit(start)
        untold = sharp and not response
        curve = (
            levels.Curve(levels.LINEAR, linear) if untold else levels.camera_curve(fitter, start, linear, bench_table)
        )
        if not expected.size or curve.fit.match > _MIN_MATCH:
            break
    return curve, bool(expected.size)


def _choose_geometry(given: Given, measured: Geometry, placed: bool) -> tuple[Geometry, tuple[Finding, ...]]:
    image_px = measured.image_px
    options = [given.geometry] if given.geometry else []
    if given.geometry and not given.from_bench:  # a ROI's corners may be given in any order around the image
        options = [Geometry.from_corners(given.geometry.corners[order], image_px) for order, _ in orientations()]
    limit = _MAX_CALIBRATED_ERROR if given.from_bench else _MAX_ROI_ERROR
    for option in options:
        errors = (measured.crop_points(8) - option.crop_points(8)).reshape(-1, 2) / (measured.scale * image_px)
        shift = errors.mean(axis=0)
        shape_error = np.sqrt(np.square(errors - shift).sum(axis=1).mean())
        if shape_error < 1.5 * limit and np.hypot(*shift) < (limit if placed else _MAX_BLUR_SHIFT):
            return option, ()
    centred = not placed
    if given.geometry and not placed:  # a small offset may be the metasurface's own
        offset = np.subtract(given.geometry.terms[0], measured.terms[0])
        if np.hypot(*offset) < _MAX_BLUR_SHIFT * measured.scale * image_px:
            measured, centred = measured.shifted(offset), False
    x, y = measured.corners.mean(axis=0) + given.red_site
    where = "the calibration" if given.from_bench else "the given ROI"
    why = f"The image was not where {where} has it" if given.geometry else "The frames are not the calibrated area"
    detail = (
        f"{why}, so the image's place was measured from the content: centre ({x:.1f}, {y:.1f})"
        f" in the frames, {measured.scale * image_px:.1f} px wide, {'mirrored and ' if measured.mirrored else ''}"
        f"rotated by {measured.rotation_deg:.1f}°."
    )
    if centred:
        detail += " With no known PSF, its centre is that of the light: any shift by the metasurface itself is removed."
    if given.calibration.flat:
        detail += " Dust and fringes on the sensor are not corrected."
    return measured, (Finding("import-geometry", "unclear" if centred else "warning", "Image position", detail),)


def _doubts(given: Given, curve: levels.Curve, placed: bool) -> tuple[Finding, ...]:
    if not placed and (given.calibration.psf.size or given.state == "reference"):
        detail = f"The recording's blur is not that of the {'calibrated ' * given.from_bench}{given.state} state."
        remedy = "Check the state that the bench was in, and calibrate again if the optics have changed."
        return (Finding("import-blur", "failed", "Blur", detail, remedy, command="--state"),)
    if given.state == "reference" and len(curve.fit.display) and curve.fit.display_gamma < 1.5:
        detail = (
            "The frames are nearly proportional to the images' values. Without a blur or a calibration, a linear "
            "display cannot be told from a camera's sRGB curve, so nothing was corrected."
        )
        return (Finding("import-curve", "unclear", "Camera curve", detail),)
    return ()


def _check_in_view(recording: Recording, geometry: Geometry) -> tuple[Finding, ...]:
    points = geometry.crop_points(128)
    outside = 1 - float(((points > -1.5) & (points < np.array(recording.size_px) + 0.5)).all(axis=-1).mean())
    detail = f"The recording is cropped: {outside:.1%} of the image is outside its frames."
    if outside > _MAX_OUTSIDE:
        raise InputError(f"{recording.path}: {detail}", "Record again with the whole image in view.")
    return (Finding("import-cropped", "warning", "Cropped", detail, value=100 * outside, unit="%"),) if outside else ()


def _check_dark(black: levels.Black, dark_dn: float, white_dn: float, given: bool) -> tuple[Finding, ...]:
    remedy = "Give a frame of a black screen, recorded in the same way."
    if given and abs(dark_dn - black.level) > 0.01 * white_dn + 4 * black.uncertainty + 2:
        detail = f"The dark frame is at {dark_dn:.0f} DN, but black is at about {black.level:.0f} DN in the recording."
        return (Finding("import-dark", "failed", "Dark frame", detail, remedy, command="--dark"),)
    if not given and black.uncertainty > 0.002 * white_dn:
        detail = f"The recording has no dark part, so its black level is uncertain by {black.uncertainty:.0f} DN."
        return (Finding("import-dark", "unclear", "Dark frame", detail, remedy, command="--dark"),)
    return ()
