"""An image through a PSF, on an ideal bench or on the bench of a lab set."""

import threading
import zipfile
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from labcapture.data.imageset import ImageSet, describe_shape
from labcapture.data.lab_record import FLAT_FILE
from labcapture.data.pixels import resize, to_grey
from labcapture.optics.blur import Blur
from labcapture.optics.like import illumination_map
from labcapture.optics.psf_source import DesignPsf, FilePsf
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError

Render = Callable[[Floats], Floats]


def renderer(optics: DesignPsf | FilePsf, like: ImageSet | None, grey: bool) -> Render:
    """The function may be called from several threads."""
    lab = like.provenance.lab if like else None
    halo_px, lock = lab.halo_px if lab else 0, threading.Lock()

    @lru_cache(maxsize=4)
    def blur_for(shape: tuple[int, ...]) -> Blur:
        with lock:
            psf = optics.for_simulation(max(shape[:2]) + halo_px - 1, len(shape) == 3)
        return Blur(psf, shape, halo_px)

    def ideal(image: Floats) -> Floats:
        image = to_grey(image) if grey else image
        return blur_for(image.shape)(image)

    if like is None or lab is None:
        return ideal
    illumination, flat = illumination_map(lab), read_flat(like)

    def on_bench(image: Floats) -> Floats:
        if image.shape[:2] != illumination.shape:
            cause = f"{like.path} was captured from images of {lab.source_px} px, not {describe_shape(image.shape)}."
            raise InputError(cause, "Simulate the set that was shown.")
        image = to_grey(image)
        capture: Floats = resize(blur_for(image.shape)(image * illumination), *like.shape[:2])
        if "hot_spot" in flat:
            capture = capture + flat["hot_spot"] * image.mean()
        return capture * flat["gain"] if "gain" in flat else capture

    return on_bench


def read_flat(lab_set: ImageSet) -> dict[str, Floats]:
    """The maps that the set has, at the size of its images."""
    path = lab_set.path / FLAT_FILE
    if not path.exists():
        return {}
    damaged = InputError(f"{path} is damaged.", "Process the run again.", "labcapture process")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            maps = {name: stored[name].astype(np.float32) for name in ("gain", "hot_spot", "dark") if name in stored}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise damaged from error
    if not all(one.ndim == 2 and one.size and np.isfinite(one).all() for one in maps.values()):
        raise damaged
    return {name: resize(one, *lab_set.shape[:2]) for name, one in maps.items()}
