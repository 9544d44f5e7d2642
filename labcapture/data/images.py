"""Reading image files: any bit depth, palette, alpha, CMYK, EXIF rotation, several pages."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import ExifTags, Image

from labcapture.data.pixels import to_unit
from labcapture.data.tiff_layout import layout_of
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError

MAX_PIXELS = 80_000_000
WHITE_12_BIT = 4095
TIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES = (*TIFF_SUFFIXES, ".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp", ".gif", ".pgm", ".ppm", ".avif")

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "AVIF")
_PLAIN_TIFFS = ((tifffile.PHOTOMETRIC.MINISBLACK, 1), (tifffile.PHOTOMETRIC.RGB, 3))
_PNG_DEPTH_OFFSET = 24
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort `img2` before `img10`, ignoring letter case."""
    parts = re.split(r"([0-9]{1,100})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_files(folder: Path, recursive: bool = False) -> list[Path]:
    """Files in natural order, without hidden files and the system files of Windows and macOS."""
    try:
        entries = [e for e in os.scandir(folder) if not e.name.startswith(".") and e.name.lower() not in _SYSTEM_FILES]
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    files: list[Path] = []
    for entry in sorted(entries, key=lambda entry: natural_key(entry.name)):
        if not entry.is_dir():
            files.append(folder / entry.name)
        elif recursive and not folder.resolve().is_relative_to(Path(entry).resolve()):  # a link may form a loop
            files += list_files(folder / entry.name, recursive)
    return files


def list_images(folder: Path, recursive: bool = False) -> list[Path]:
    return [path for path in list_files(folder, recursive) if path.suffix.lower() in SUFFIXES]


def count_pages(path: Path) -> int:
    """The number of images in a TIFF, where channels are one image and a thumbnail is none. Other files hold one."""
    with _as_input_error(path):
        if path.suffix.lower() not in TIFF_SUFFIXES or not _is_tiff(path):
            return 1
        with tifffile.TiffFile(path) as tiff:
            return len(layout_of(path, tiff))


def is_deep(path: Path) -> bool:
    """Whether the file has more than 8 bits per sample. Only its header is read."""
    with _as_input_error(path):
        if _is_tiff(path):
            with tifffile.TiffFile(path) as tiff:
                return tiff.pages.get(layout_of(path, tiff)[0][0]).aspage().bitspersample > 8
        with Image.open(path, formats=_FORMATS) as image:
            return _is_deep_png(path) if image.format == "PNG" else image.mode[0] in "IF"


def read_image(path: Path, page: int | None = None) -> Array:
    """Grey (H, W) or RGB (H, W, 3), upright, as uint8, uint16 or float32. Transparent parts are black.

    A TIFF of several images needs `page`, counted from 0 as in `count_pages`.
    """
    with _as_input_error(path):
        if not _is_tiff(path):
            return _read_with_pillow(path, 0)[0]
        with tifffile.TiffFile(path) as tiff:
            layout = layout_of(path, tiff)
            if page is None and len(layout) > 1:
                raise InputError(f"{path} holds {len(layout)} pages, where one image is needed.")
            return _read_channels(path, tiff, layout[page or 0])


def read_oriented(path: Path) -> tuple[Array, int]:
    """As `read_image`, with the EXIF orientation that was applied. With 1, the stored pixels were upright."""
    with _as_input_error(path):
        if not _is_tiff(path):
            return _read_with_pillow(path, 0)
        with tifffile.TiffFile(path) as tiff:
            orientation = tiff.pages.first.tags.valueof("Orientation", 1)
    return read_image(path), int(orientation)


def count_channels(path: Path) -> int:
    """The number of pages that make one image: more than one in an ImageJ composite or an OME-TIFF."""
    with _as_input_error(path):
        if path.suffix.lower() not in TIFF_SUFFIXES or not _is_tiff(path):
            return 1
        with tifffile.TiffFile(path) as tiff:
            return len(layout_of(path, tiff)[0])


def read_pages(path: Path, pages: Iterable[int]) -> Iterator[Array]:
    """Read pages of one TIFF stack. `read_image` would search the stack from its start for each page."""
    with _as_input_error(path), tifffile.TiffFile(path) as tiff:
        layout = layout_of(path, tiff)
        for page in pages:
            yield _read_channels(path, tiff, layout[page])


def write_png(path: Path, levels: Array) -> None:
    """uint8 or uint16, grey or RGB."""
    path.write_bytes(cv2.imencode(".png", levels[..., ::-1] if levels.ndim == 3 else levels)[1].tobytes())


@contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path} is larger than the limit of {MAX_PIXELS:,} pixels for an image.") from None
    except Exception as error:  # decoders raise errors of many kinds on a damaged file
        reason = getattr(error, "strerror", None) or "it is damaged, truncated or not an image"
        raise InputError(f"Cannot read {path}: {reason}.") from error


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) in (b"II", b"MM")


def _read_channels(path: Path, tiff: tifffile.TiffFile, pages: tuple[int, ...]) -> Array:
    """Three channels are RGB. Any other number has no such meaning, and gives their mean."""
    planes = [_read_tiff_page(path, tiff, page) for page in pages]
    if len(planes) in (1, 3):
        return planes[0] if len(planes) == 1 else np.dstack(planes)
    mean: Array = np.asarray(np.mean(planes, axis=0, dtype=np.float32))
    return mean if planes[0].dtype.kind == "f" else np.rint(mean).astype(planes[0].dtype)


def _read_with_pillow(path: Path, page: int) -> tuple[Array, int]:
    with Image.open(path, formats=_FORMATS) as image:
        if image.format in ("GIF", "WEBP", "PNG") and getattr(image, "is_animated", False):
            raise InputError(f"{path} is an animation, where one image is needed.")
        image.seek(page)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if image.format == "PNG" and image.mode in ("RGB", "RGBA") and _is_deep_png(path):
            pixels = _from_opencv(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED))
            pixels = pixels[..., [0, 3]] if "LA" in str(image.tile[0].args) else pixels
        elif image.mode.startswith("I"):
            pixels = np.asarray(image).astype(np.uint16)
        elif image.mode == "F":
            pixels = _finite(np.asarray(image), path)
        else:
            grey = image.mode in ("1", "L", "LA")
            mode = ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
            pixels = np.asarray(image if image.mode == mode else image.convert(mode))
            if image.mode == "P" and (pixels[..., :3] == pixels[..., :1]).all():
                pixels = np.delete(pixels, [1, 2], axis=2)
        # Pillow applies the orientation of a TIFF when it loads it, and removes the tag.
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return upright(_on_black(pixels), orientation), orientation


def _is_deep_png(path: Path) -> bool:
    """Pillow would reduce 16-bit colour to 8 bits."""
    return bool(np.fromfile(path, np.uint8, 1, offset=_PNG_DEPTH_OFFSET)[0] == 16)


def _read_tiff_page(path: Path, tiff: tifffile.TiffFile, index: int) -> Array:
    page = tiff.pages.get(index)
    assert isinstance(page, tifffile.TiffPage)
    if page.imagewidth * page.imagelength > MAX_PIXELS:
        raise Image.DecompressionBombError
    decodable = page.compression in tifffile.TIFF.DECOMPRESSORS and page.bitspersample % 8 == 0 and page.predictor < 3
    # Pillow handles palettes, alpha and CMYK, but is slow to reach the later pages of a stack.
    if page.bitspersample <= 8 and not (decodable and (page.photometric, page.samplesperpixel) in _PLAIN_TIFFS):
        return _read_with_pillow(path, index)[0]
    if page.photometric == tifffile.PHOTOMETRIC.SEPARATED or page.samplesperpixel > 4:
        raise InputError(f"{path} is a {page.bitspersample}-bit TIFF that is neither grey nor RGB.", "Convert it.")
    if decodable:
        pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
        pixels = upright(pixels, page.tags.valueof("Orientation", 1))
    else:  # LZW and packed 12-bit samples, which tifffile alone cannot decode
        content = np.fromfile(path, np.uint8)
        pixels = _from_opencv(cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, range=(index, index + 1))[1][0])
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "f":
        return _on_black(_finite(pixels, path))
    if pixels.min() < 0 or pixels.max() > 65535:
        raise InputError(f"{path} holds integers outside 0 to 65,535.", "Save it as 16-bit or floating point.")
    pixels = pixels.astype(np.uint16, copy=False)
    return _on_black(~pixels if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE else pixels)


def _from_opencv(pixels: Array | None) -> Array:
    if pixels is None:
        raise ValueError("OpenCV cannot decode it")
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _finite(pixels: Array, path: Path) -> Floats:
    if not np.isfinite(pixels).all():
        raise InputError(f"{path} holds pixels that are not finite numbers.")
    return pixels.astype(np.float32)


def _on_black(pixels: Array) -> Array:
    if pixels.ndim == 2 or pixels.shape[2] == 3:
        return pixels
    if pixels.shape[2] > 1:
        blended = pixels[..., :-1] * to_unit(pixels[..., -1:])
        pixels = (blended if pixels.dtype.kind == "f" else np.rint(blended)).astype(pixels.dtype)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
