"""A recording by other software: a folder of frames, a TIFF stack or a video, read as RGGB mosaics."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from labcapture.data.images import SUFFIXES, TIFF_SUFFIXES, count_pages, list_files, list_images, read_image, read_pages
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.devices import Roi, sites_are_alike

_SAMPLE_FRAMES = 24
_MIN_FRAMES = 12
_MIN_SIDE_PX = 32
_MIN_RED_LEAD = 1.15  # over the other sites
_HEADERLESS = (".raw", ".bin", ".dat")


class Recording:
    """Grey frames are treated as raw mosaics. Colour frames are sampled back into a mosaic.

    Boxes are counted from `red_site`, the (x, y) of the first red pixel, and lie within `size_px`.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist.", "Give a folder of frames, a TIFF stack or a video.")
        self.path = path
        self._is_video = path.is_file() and path.suffix.lower() not in SUFFIXES
        files = [] if self._is_video else list_images(path) if path.is_dir() else [path]
        if not files:
            _refuse_headerless(path)
        self._pages = [(file, page) for file in files for page in range(count_pages(file))]
        self._is_stacked = len(self._pages) > len(files) and all(f.suffix.lower() in TIFF_SUFFIXES for f in files)
        self.count = self._video_length() if self._is_video else len(self._pages)  # a video's may be an estimate
        count = self.count or 2 * _SAMPLE_FRAMES
        spread = np.unique(np.linspace(0, count - 1, _SAMPLE_FRAMES).astype(int)).tolist()
        self.sample = list(self._video_frames(spread, seek=count > 1000) if self._is_video else self._read(spread))
        if not self.sample:
            raise InputError(f"{path} holds no frames that can be read.")
        if len(self.sample) < _MIN_FRAMES and not self._is_video:
            raise InputError(f"{path} holds only {len(self.sample)} frames.")
        first = self.sample[0]
        if first.dtype.kind != "u":
            raise InputError(f"The frames of {path} are floating point.", "Give them as the camera saved them.")
        if min(first.shape[:2]) < _MIN_SIDE_PX:
            raise InputError(f"The frames of {path} are only {_describe(first)}, too small to hold the image.")
        self.peak = max(int(self.checked(frame, path).max()) for frame in self.sample)
        self.file_px = first.shape[1], first.shape[0]
        signal = self._signal_of_sites() if first.ndim == 2 else None
        self.red_site = self._find_red_site(signal) if signal else (0, 0)
        self.monochrome = signal is not None and sites_are_alike(list(signal.values()))
        width, height = np.subtract(self.file_px, self.red_site) // 2 * 2
        self.size_px = int(width), int(height)

    def frames(self, indices: Iterable[int] | None = None) -> Generator[Array, None, None]:
        """In the recording's order. `indices` must be increasing; those past the end are ignored."""
        for frame in self._video_frames(indices) if self._is_video else self._read(indices):
            yield self.checked(frame, self.path)

    def checked(self, frame: Array, source: Path) -> Array:
        first = self.sample[0]
        if frame.shape[:2] != first.shape[:2] or frame.dtype != first.dtype:
            cause = f"{source} holds a frame of {_describe(frame)}, but the first frame is {_describe(first)}."
            raise InputError(cause, "All frames, and the dark frame, must be saved in the same way.")
        return frame

    def mosaic(self, frame: Array, box: Roi) -> Array:
        part = self._part(frame, box)
        if part.ndim == 3:
            rgb, part = part, part[..., 1].copy()
            part[0::2, 0::2], part[1::2, 1::2] = rgb[0::2, 0::2, 0], rgb[1::2, 1::2, 2]
        return part

    def red(self, frame: Array, box: Roi | None = None) -> Array:
        """The red sites. Their largest value is added to `peak`."""
        sites = self._part(frame, box or Roi(x=0, y=0, width=self.size_px[0], height=self.size_px[1]))[0::2, 0::2]
        sites = np.ascontiguousarray(sites[..., 0] if sites.ndim == 3 else sites)
        self.peak = max(self.peak, int(sites.max()))
        return sites

    def _part(self, frame: Array, box: Roi) -> Array:
        x, y = box.x + self.red_site[0], box.y + self.red_site[1]
        return frame[y : y + box.height, x : x + box.width]

    def _signal_of_sites(self) -> dict[tuple[int, int], float]:
        signal = {}
        for x, y in itertools.product((0, 1), repeat=2):
            planes = (frame[y::2, x::2] if frame.ndim == 2 else frame[y::2, x::2, 0] for frame in self.sample)
            size = self.file_px[0] // 16, self.file_px[1] // 16
            small = np.array([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes], np.float32)
            signal[x, y] = float(np.square(small.var(axis=0)).sum()) ** 0.25
        return signal

    def _find_red_site(self, signal: dict[tuple[int, int], float]) -> tuple[int, int]:
        """The LED is red, so the red sites follow the images most strongly. In a monochrome camera all sites do."""
        best, second, third, weakest = sorted(signal, key=signal.__getitem__, reverse=True)
        if signal[best] > _MIN_RED_LEAD * signal[second]:
            return best
        if signal[best] <= _MIN_RED_LEAD * signal[weakest]:
            return 0, 0
        if signal[third] > _MIN_RED_LEAD * signal[weakest] and third == (0, 0):  # white light on a plain RGGB mosaic
            return third
        cause = f"The red sites of {self.path} cannot be identified: no one site of the 2 x 2 mosaic is the brightest."
        raise InputError(cause, "Use the red LED, or save the frames in colour.")

    def _read(self, indices: Iterable[int] | None) -> Iterator[Array]:
        pages = self._pages if indices is None else (self._pages[index] for index in indices if index < self.count)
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

    def _video_frames(self, indices: Iterable[int] | None, seek: bool = False) -> Iterator[Array]:
        """Seeking in a video is quick, but can return a neighbouring frame."""
        video = cv2.VideoCapture(str(self.path.resolve()))
        wanted = None if indices is None else set(indices)
        try:
            while seek and wanted:
                video.set(cv2.CAP_PROP_POS_FRAMES, min(wanted))
                wanted.remove(min(wanted))
                if video.grab():
                    yield video.retrieve()[1][..., ::-1]
            index = 0
            while (wanted is None or wanted) and video.grab():
                if wanted is None or index in wanted:
                    yield video.retrieve()[1][..., ::-1]
                if wanted:
                    wanted.discard(index)
                index += 1
        finally:
            video.release()


def _refuse_headerless(path: Path) -> None:
    for file in list_files(path) if path.is_dir() else [path]:
        if file.suffix.lower() in _HEADERLESS:
            cause = (
                f"{file} cannot be read: a `{file.suffix}` file has no header, so its size and bit depth are unknown."
            )
            raise InputError(cause, "Save the frames as TIFF. Fiji converts existing ones with File > Import > Raw.")


def _describe(frame: Array) -> str:
    return f"{frame.shape[1]} x {frame.shape[0]}, {8 * frame.itemsize} bits"
