"""Where the image lies in a recording's frames: from a stored calibration, or from a ROI that the user gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from labcapture.bench import load_bench
from labcapture.capture.importing.recording import Recording
from labcapture.data.images import read_image
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.record import Calibration, Devices, Framing
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.bench import bench_folder
from labcapture_hardware.devices import BenchState, Roi

# The whole sensor, and the ROI with which the camera starts.
_KNOWN_OFFSETS = {(1936, 1216): (0, 0), (1920, 1200): (8, 8)}
_GIVE_ROI = "Give `--roi` and `--dark` instead."


@dataclass(frozen=True)
class Region:
    calibration: Calibration
    box: Roi  # the calibration's ROI, in the recording's own pixels
    dark: Floats  # over that box

    def reordered(self, corners: Array) -> "Region":
        """The same region with a given ROI's corners in another order, which rotates or mirrors the image."""
        framing = self.calibration.framing
        if not framing or list(corners) == [0, 1, 2, 3]:
            return self
        geometry = Geometry.from_corners(framing.geometry.corners[corners], framing.geometry.image_px)
        calibration = self.calibration.replace(framing=Framing(geometry=geometry, roi=framing.roi, manual=True))
        return Region(calibration.replace(psf_match=None), self.box, self.dark)


def region_from_roi(recording: Recording, roi: Sequence[float], dark: Path | str | None, image_px: int) -> Region:
    if dark is None:
        raise InputError("`--roi` needs `--dark`.", "Give a frame of a black screen, recorded in the same way.")
    if len(roi) not in (4, 8):
        raise InputError("`--roi` takes x,y,width,height, or the x,y of four corners.")
    if len(roi) == 4:
        geometry = Geometry.from_box(roi[0], roi[1], roi[2], roi[3], image_px)
    else:
        geometry = Geometry.from_corners(np.reshape(roi, (4, 2)), image_px)
    if (geometry.corners < -1).any() or (geometry.corners > recording.size_px).any():
        width, height = recording.size_px
        raise InputError(f"The ROI extends outside the frames, which are {width} x {height}.")
    box = geometry.roi(image_px / 5, recording.size_px)
    devices = Devices(camera="", gain_db=0, dmd="", display="", refresh_hz=0, image_px=image_px, mirrors_per_pixel=0)
    framing = Framing(geometry=geometry, roi=box, manual=True)
    now = datetime.now().astimezone()
    calibration = Calibration(bench="imported", created=now, simulated=False, devices=devices, framing=framing)
    return Region(calibration, box, _read_dark(recording, dark, box))


def region_from_bench(
    recording: Recording, bench: Path | str | None, state: BenchState, dark: Path | str | None, image_px: int
) -> Region:
    try:
        config = load_bench(bench)
    except InputError as error:
        raise InputError(error.cause, f"{error.advice} Or give `--roi` and `--dark` instead.") from None
    calibration = latest_calibration(bench_folder(config))
    if calibration is None or calibration.framing is None:
        remedy = "Give `--roi` and `--dark` instead, or calibrate the bench."
        raise InputError(f"The bench `{config.name}` has no calibration.", remedy, "labcapture calibrate")
    roi = calibration.roi
    if calibration.geometry.image_px != image_px:
        cause = f"The calibration is for images of {calibration.geometry.image_px} pixels, not {image_px}."
        raise InputError(cause, _GIVE_ROI)
    x, y = (_KNOWN_OFFSETS | {(roi.width, roi.height): (roi.x, roi.y)}).get(recording.size_px, (-1, -1))
    width, height = recording.size_px
    if x < 0 or roi.x < x or roi.y < y or roi.x + roi.width > x + width or roi.y + roi.height > y + height:
        raise InputError(f"The position of {width} x {height} frames on the sensor is unknown.", _GIVE_ROI)
    box = Roi(x=roi.x - x, y=roi.y - y, width=roi.width, height=roi.height)
    if dark:
        return Region(calibration, box, _read_dark(recording, dark, box))
    light = calibration.light.get(state)
    if light is None or light.roi != roi:
        raise InputError(f"The calibration has no dark frame for the {state} state.", "Give one with `--dark`.")
    return Region(calibration, box, light.dark)


def _read_dark(recording: Recording, path: Path | str, box: Roi) -> Floats:
    return recording.mosaic(read_image(Path(path)), box, Path(path)).astype(np.float32)
