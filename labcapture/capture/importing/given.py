"""Where the user says that the image is in a recording: by a stored calibration, or by a ROI."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.bench import load_bench
from labcapture.capture.conditions import Conditions
from labcapture.capture.importing.recording import Recording
from labcapture.data.provenance import now
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.record import Calibration, Devices
from labcapture_calibration.samples import calibration_of
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.bench import bench_folder
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import BenchState, Roi

# The whole sensor, and the ROI with which the camera starts.
_KNOWN_OFFSETS = {(1936, 1216): (0, 0), (1920, 1200): (8, 8)}


@dataclass(frozen=True)
class Given:
    """`geometry` and `box` are in the recording's pixels, counted from its first red site."""

    calibration: Calibration
    state: BenchState
    red_site: tuple[int, int]
    geometry: Geometry | None = None  # None if the frames' place on the sensor is unknown
    box: Roi | None = None  # the calibration's ROI
    config: BenchFile | None = None

    @property
    def from_bench(self) -> bool:
        return self.config is not None


def given_roi(recording: Recording, roi: Sequence[float], state: BenchState, image_px: int) -> Given:
    if len(roi) not in (4, 8):
        raise InputError("`--roi` takes x,y,width,height, or the x,y of four corners.")
    if len(roi) == 4:
        geometry = Geometry.from_box(roi[0], roi[1], roi[2], roi[3], image_px)
    else:
        geometry = Geometry.from_corners(np.reshape(roi, (4, 2)), image_px)
    if (geometry.corners < -1).any() or (geometry.corners > recording.file_px).any():
        width, height = recording.file_px
        raise InputError(f"The ROI extends outside the frames, which are {width} x {height}.")
    devices = Devices(camera="", gain_db=0, dmd="", display="", refresh_hz=0, image_px=image_px, mirrors_per_pixel=0)
    calibration = Calibration(bench="imported", created=now(), simulated=False, devices=devices)
    return Given(calibration, state, recording.red_site, geometry.shifted(np.negative(recording.red_site)))


def given_bench(
    recording: Recording, bench: Path | str | None, state: BenchState, image_px: int, sample: str | None
) -> Given:
    try:
        config = load_bench(bench)
    except InputError as error:
        raise InputError(error.cause, f"{error.advice} Or give `--roi` and `--dark` instead.") from None
    sample = Conditions.checked(config, state, sample, "", {}).sample if config.samples else ""
    if config.samples and state == "obscured" and not sample:
        raise InputError(f"The bench `{config.name}` has several samples.", "Name the one recorded.", "--sample NAME")
    calibration = calibration_of(config, bench_folder(config), sample)
    if calibration is None or calibration.framing is None:
        remedy = "Give `--roi` and `--dark` instead, or calibrate the bench."
        raise InputError(f"The bench `{config.name}` has no calibration.", remedy, "labcapture calibrate")
    roi = calibration.roi
    if calibration.geometry.image_px != image_px:
        cause = f"The calibration is for images of {calibration.geometry.image_px} pixels, not {image_px}."
        raise InputError(cause, "Give `--roi` and `--dark` instead.")
    x, y = (_KNOWN_OFFSETS | {(roi.width, roi.height): (roi.x, roi.y)}).get(recording.size_px, (-1, -1))
    width, height = recording.size_px
    inside = 0 <= x <= roi.x and y <= roi.y and roi.x + roi.width <= x + width and roi.y + roi.height <= y + height
    if not inside or any(recording.red_site):
        return Given(calibration, state, recording.red_site, config=config)
    box = Roi(x=roi.x - x, y=roi.y - y, width=roi.width, height=roi.height)
    return Given(calibration, state, recording.red_site, calibration.geometry.shifted((-x, -y)), box, config)
