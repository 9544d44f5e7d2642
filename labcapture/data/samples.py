"""A set that needs no download: varied crops of the photographs inside the scikit-image package."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import skimage

from labcapture.data.build import BuildSummary, ImageFormat, SourceImage, write_source_set
from labcapture.data.images import read_image
from labcapture.data.pixels import resize, to_grey, to_unit
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.progress import Progress


class _Scene(NamedTuple):
    file: str
    label: str  # model-labelled
    centre: tuple[float, float] = (0.5, 0.5)  # of the subject, as fractions of width and height


_PEOPLE = (_Scene("astronaut.png", "person", (0.44, 0.35)), _Scene("camera.png", "person", (0.4, 0.42)))
_OTHERS = (
    _Scene("chelsea.png", "cat"),
    _Scene("coffee.png", "cup"),
    _Scene("motorcycle_left.png", "motorcycle"),
    _Scene("rocket.jpg", "rocket"),
    _Scene("coins.png", "coins"),
    _Scene("retina.jpg", "retina"),
    _Scene("ihc.png", "tissue"),
)


def build_sample_set(
    out: Path | str,
    count: int = 120,
    seed: int = 0,
    *,
    size_px: int = 256,
    color: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> BuildSummary:
    """Build an image set of `count` different crops of sample photographs. A third of them show a person.

    There are only nine photographs, so the splits share them: a classifier's score on this set only shows that
    training runs. It does not predict the score on new photographs.
    """
    form = ImageFormat(size_px, color)
    rng = np.random.default_rng(seed)
    scenes = [
        _PEOPLE[i // 3 % len(_PEOPLE)] if i % 3 == 0 else _OTHERS[(i - i // 3) % len(_OTHERS)] for i in range(count)
    ]
    photographs = {scene: _load(Path(skimage.__file__).with_name("data") / scene.file, form) for scene in set(scenes)}

    def source_image(index: int) -> SourceImage:
        scene, name = scenes[index], f"sample_{index:05d}"
        crop = _varied_crop(photographs[scene], scene.centre, size_px, rng)
        return SourceImage({"id": name, "label": scene.label, "source": scene.file}, name, form.convert(crop))

    images = (progress or Progress()).track(map(source_image, range(count)), "Cropping sample photographs", count)
    details = {"made by": "dataset sample", "from": "photographs in scikit-image, which all splits share"}
    return write_source_set(Path(out), images, count, form, seed=seed, details=details, overwrite=overwrite)


def _load(path: Path, form: ImageFormat) -> Floats:
    """Shrink the photograph first, since shrinking a crop by a large factor would alias."""
    image = to_unit(read_image(path)) if form.color else to_grey(read_image(path))
    scale = min(1.0, 1.6 * form.size_px / min(image.shape[:2]))
    return resize(image, round(image.shape[0] * scale), round(image.shape[1] * scale))


def _varied_crop(image: Floats, centre: tuple[float, float], size_px: int, rng: np.random.Generator) -> Floats:
    """A square near the subject, with random size, rotation, brightness and mirroring."""
    extent = np.array(image.shape[1::-1], float)
    side = rng.uniform(0.45, 0.85) * extent.min()
    middle = np.clip(np.multiply(centre, extent) + rng.uniform(-0.35, 0.35, 2) * side, side / 2, extent - side / 2)
    angle_rad = rng.uniform(-0.25, 0.25)
    rotation = np.array([[np.cos(angle_rad), -np.sin(angle_rad)], [np.sin(angle_rad), np.cos(angle_rad)]])
    linear = rotation * [rng.choice([-1, 1]), 1] * side / size_px
    crop_to_image = np.column_stack([linear, middle - linear @ np.full(2, size_px / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, crop_to_image, (size_px, size_px), flags=flags, borderMode=cv2.BORDER_REFLECT)
    varied: Floats = np.clip(crop, 0, 1) ** np.float32(rng.uniform(0.75, 1.3))
    return varied
