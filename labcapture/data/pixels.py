"""Converting an image's depth, channels and size."""

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Array, Bytes, Floats


def to_unit(image: Array) -> Floats:
    """Convert to float32. uint8 and uint16 values are scaled to 0 to 1."""
    if image.dtype == np.float16 and image.size > 1024:  # several times as fast as NumPy
        rows = np.ascontiguousarray(image).reshape(len(image), -1)
        convert = getattr(cv2, "convertFp16", None)  # only OpenCV 4 has it, and only OpenCV 5 multiplies float16
        floats = convert(rows.view(np.int16)) if convert else cv2.multiply(rows, np.ones(1), dtype=cv2.CV_32F)
        return np.asarray(floats, np.float32).reshape(image.shape)
    if image.dtype.kind != "u":
        return np.asarray(image, dtype=np.float32)
    return np.divide(image, np.float32(np.iinfo(image.dtype).max), dtype=np.float32)


def from_unit(image: Floats, dtype: type[np.uint8 | np.uint16]) -> Array:
    return np.rint(np.clip(image, 0, 1) * np.iinfo(dtype).max).astype(dtype)


def to_grey(image: Array) -> Floats:
    """One image as float32 grey, 0 to 1: the unweighted mean of its channels, as in the paper's Eq. 5."""
    unit = to_unit(image)
    return unit if unit.ndim == 2 else np.asarray(cv2.transform(unit, np.full((1, 3), 1 / 3)), np.float32)


def is_clipped(image: Floats) -> bool:
    """Whether `from_unit` would clip more than rounding errors."""
    return bool(image.min() < -1e-4 or image.max() > 1 + 1e-4)


def to_dmd_grey(image: Array) -> Bytes:
    """Convert one image to 8-bit grey for the DMD."""
    return image if image.dtype == np.uint8 and image.ndim == 2 else from_unit(to_grey(image), np.uint8)


def resize(image: Array, height: int, width: int) -> Array:
    """Shrink each axis by area averaging, which does not alias, or enlarge it by linear interpolation."""
    for size in [(min(width, image.shape[1]), min(height, image.shape[0])), (width, height)]:
        if size != image.shape[1::-1]:
            grows = size[0] > image.shape[1] or size[1] > image.shape[0]
            image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR if grows else cv2.INTER_AREA)
    return image
