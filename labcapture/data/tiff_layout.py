"""Which pages of a TIFF make one image: channels belong together, and thumbnails and pyramid levels are left out."""

import re
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import tifffile

from labcapture_hardware.base.errors import InputError

Layout = list[tuple[int, ...]]  # for each image, the page of each of its channels

_MAX_CHANNELS = 7  # of an ImageJ composite. tifffile calls the frames of any ImageJ stack channels by default.
_MAX_COMPARED_PIXELS = 20_000_000


def layout_of(path: Path, tiff: tifffile.TiffFile) -> Layout:
    if not tiff.pages.is_multipage:
        return _layout(path, tiff)
    status = path.stat()
    return _cached_layout(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=32)
def _cached_layout(path: Path, _modified_ns: int, _size: int) -> Layout:
    """A stack is opened again for each of its images."""
    with tifffile.TiffFile(path, _multifile=False) as tiff:
        return _layout(path, tiff)


def _layout(path: Path, tiff: tifffile.TiffFile) -> Layout:
    count, first, imagej = len(tiff.pages), tiff.pages.first, tiff.imagej_metadata or {}
    if imagej.get("images", 1) > count:
        cause = f"{path} lists only {count} of its {imagej['images']} images: it is truncated, or over 4 GB."
        raise InputError(cause, "In Fiji, save it as an image sequence.")
    if first.is_reduced and first.subifds and count == 1:
        raise InputError(f"{path} has only a thumbnail as its page, as raw files do.", "Save it as an ordinary TIFF.")
    if count == 1:
        return [(0,)]
    channels = imagej.get("channels", 1) if first.samplesperpixel == 1 else 1
    if channels > 1 and (channels <= _MAX_CHANNELS or imagej.get("mode") == "composite") and not count % channels:
        order = _rgb_order([lut[:, -1].tolist() for lut in imagej.get("LUTs", [])], channels)
        return [tuple(start + channel for channel in order) for start in range(0, count, channels)]
    if tiff.is_ome or (tiff.is_shaped and re.search(r'"axes": "\w*C', first.description)):
        return _named_axes(tiff) or _full_size_pages(tiff)
    return _full_size_pages(tiff)


def _named_axes(tiff: tifffile.TiffFile) -> Layout:
    """OME-TIFF, and tifffile's own format. Empty if some planes are in other files."""
    codes = re.findall(r'<Channel [^>]*?\bColor="(-?\d+)"', tiff.ome_metadata or "")
    colours = [[int(code) >> shift & 255 for shift in (24, 16, 8)] for code in codes]
    layout: Layout = []
    for series in tiff.series:
        if series.keyframe.is_reduced or series.name.lower() in ("thumbnail", "label", "macro"):
            continue
        pages = [page.index for page in series if page is not None]
        planes = series.shape[: series.ndim - series.keyframe.ndim]
        if len(pages) != np.prod(planes):
            return []
        grid, axis = np.reshape(pages, planes), series.axes.find("C", 0, len(planes))
        if axis < 0 or series.keyframe.samplesperpixel > 1:
            grid = grid.reshape(-1, 1)
        else:
            grid = np.moveaxis(grid, axis, -1).reshape(-1, planes[axis])[:, _rgb_order(colours, planes[axis])]
        layout += map(tuple, grid.tolist())
    return layout


def _rgb_order(colours: list[list[int]], channels: int) -> list[int]:
    """The channels in the order red, green, blue if the file gives them those colours, else as they are stored."""
    primaries = [[255, 0, 0], [0, 255, 0], [0, 0, 255]]
    if channels == 3 and all(primary in colours[:3] for primary in primaries):
        return [colours.index(primary) for primary in primaries]
    return list(range(channels))


def _full_size_pages(tiff: tifffile.TiffFile) -> Layout:
    count = len(tiff.pages)
    probes = [tiff.pages.get(index).aspage() for index in (0, 1, count - 1)]
    if all(page.shape == probes[0].shape and not page.is_mask for page in probes):  # parsing a long stack is slow
        return [(index,) for index in range(count)]
    pages = [tiff.pages.get(index).aspage() for index in range(count)]
    pages = [page for page in pages if not page.is_reduced and not page.is_mask] or pages[:1]
    largest = max(pages, key=lambda page: page.imagewidth)
    return [(page.index,) for page in pages if not _is_shrunk_copy(page, largest)]


def _is_shrunk_copy(small: tifffile.TiffPage, large: tifffile.TiffPage) -> bool:
    """Not every program marks its thumbnails."""
    scale = small.imagewidth / large.imagewidth
    if scale > 0.6 or abs(small.imagelength - scale * large.imagelength) > 1:
        return False
    if large.size > _MAX_COMPARED_PIXELS or not {small.compression, large.compression} <= {1, 8, 32773, 32946}:
        return True  # too large, or not decodable by tifffile alone: the proportions must decide
    one, other = (_coarse(page) for page in (small, large))
    return bool(one @ other > 0.9 * np.linalg.norm(one) * np.linalg.norm(other))


def _coarse(page: tifffile.TiffPage) -> np.ndarray:
    pixels = page.asarray().astype(np.float32)
    grey = pixels.mean(axis=page.axes.index("S")) if "S" in page.axes else pixels
    coarse = cv2.resize(grey, (8, 8), interpolation=cv2.INTER_AREA).ravel()
    return np.asarray(coarse - coarse.mean())
