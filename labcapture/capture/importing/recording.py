"""A recording by other software: a folder of frames, a TIFF stack or a video, read as 12-bit RGGB mosaics."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from labcapture.data.images import SUFFIXES, TIFF_SUFFIXES, count_pages, list_images, read_image, read_pages
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Words
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.devices import FULL_SCALE_DN, Roi


class Recording:
    """Grey frames are treated as raw mosaics. Colour frames are sampled back into a mosaic."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist.", "Give a folder of frames, a TIFF stack or a video.")
        self.path = path
        self._is_video = path.is_file() and path.suffix.lower() not in SUFFIXES
        files = [] if self._is_video else list_images(path) if path.is_dir() else [path]
        self._pages = [(file, page) for file in files for page in range(count_pages(file))]
        self._is_stacked = len(self._pages) > len(files) and all(f.suffix.lower() in TIFF_SUFFIXES for f in files)
        self.count = self._video_length() if self._is_video else len(self._pages)  # a video's may be an estimate
        sample = list(self._frames([0] if self._is_video else range(0, self.count, self.count // 20 + 1)))
        if not sample:
            raise InputError(f"{path} holds no frames that can be read.")
        self._first = sample[0]
        self.size_px = (self._first.shape[1] // 2 * 2, self._first.shape[0] // 2 * 2)
        if self._first.dtype.kind != "u":
            raise InputError(f"The frames of {path} are floating point.", "Give them as the camera saved them.")
        fills_16_bits = any(frame.max() > FULL_SCALE_DN for frame in sample) or not any((f % 16).any() for f in sample)
        self._to_dn = 16.0 if self._first.dtype == np.uint8 else 1 / 16 if fills_16_bits else 1.0

    def mosaics(self, box: Roi, indices: Iterable[int] | None = None) -> Iterator[Words]:
        """The part of each frame inside `box`, in the recording's order. `indices` must be increasing."""
        return (self.mosaic(frame, box, self.path) for frame in self._frames(indices))

    def mosaic(self, frame: Array, box: Roi, source: Path) -> Words:
        if frame.shape[:2] != self._first.shape[:2] or frame.dtype != self._first.dtype:
            cause = f"{source} holds a frame of {_describe(frame)}, but the first frame is {_describe(self._first)}."
            raise InputError(cause, "All frames, and the dark frame, must be saved in the same way.")
        part = frame[box.y : box.y + box.height, box.x : box.x + box.width]
        if part.ndim == 3:
            rgb, part = part, part[..., 1].copy()
            part[0::2, 0::2], part[1::2, 1::2] = rgb[0::2, 0::2, 0], rgb[1::2, 1::2, 2]
        return np.minimum(part * np.float32(self._to_dn), FULL_SCALE_DN).astype(np.uint16)

    def _frames(self, indices: Iterable[int] | None) -> Iterator[Array]:
        if self._is_video:
            return self._video_frames(indices)
        pages = self._pages if indices is None else (self._pages[index] for index in indices)
        if not self._is_stacked:
            return map_in_threads(lambda page: read_image(*page), pages)
        stacks = itertools.groupby(pages, key=lambda page: page[0])
        return (frame for file, group in stacks for frame in read_pages(file, (page for _, page in group)))

    def _video_length(self) -> int:
        video = cv2.VideoCapture(str(self.path.resolve()))
        try:
            return max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        finally:
            video.release()

    def _video_frames(self, indices: Iterable[int] | None) -> Iterator[Array]:
        """Read sequentially, since seeking in a video can return a neighbouring frame."""
        video = cv2.VideoCapture(str(self.path.resolve()))
        wanted = None if indices is None else set(indices)
        try:
            index = 0
            while (wanted is None or wanted) and video.grab():
                if wanted is None or index in wanted:
                    yield video.retrieve()[1][..., ::-1]
                if wanted:
                    wanted.discard(index)
                index += 1
        finally:
            video.release()


def _describe(frame: Array) -> str:
    return f"{frame.shape[1]} x {frame.shape[0]}, {8 * frame.itemsize} bits"
