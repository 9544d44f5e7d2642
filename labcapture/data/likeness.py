"""Whether two images are the same picture, perhaps re-encoded, resized, slightly cropped or brightened.

Different digits, dots or stripes resemble each other closely once they are aligned, so such graphics are copies only
if they match as they are. Photographs are aligned first, and the less detail they have, the better it must match.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from labcapture.data.content import digest_of
from labcapture.data.pixels import resize, to_grey
from labcapture_hardware.base.arrays import Array, Bytes, Floats

SIDE_PX = 64

_CROPS = [(start, end) for start in (0, 0.05, 0.1) for end in (0, 0.05, 0.1)]  # fractions of the side
_MIN_CROP_CORRELATION = 0.85
_MAX_UNALIGNED_RESIDUAL, _MAX_UNALIGNED_LOCAL_RESIDUAL = 0.1, 0.15  # in standard deviations of the picture
_MIN_UNALIGNED_CORRELATION = 0.97
_MAX_LOCAL_RESIDUAL = 0.5
_INNER = np.s_[6:-6, 6:-6]  # what a slight crop leaves
_OUTLINE_WEIGHTS = np.hypot(*np.mgrid[:6, :6]).astype(np.float32) ** 0.5
_CROP_WEIGHTS = np.hypot(*np.mgrid[:8, :8]).astype(np.float32).ravel() ** 1.5


class Sketch(NamedTuple):
    """What is kept of an image to find its copies."""

    digest: int  # equal for identical pictures
    pixels: Bytes  # grey, SIDE_PX square, from its darkest to its brightest pixel; black if it would mislead
    outline: Floats  # a unit vector of its lowest spatial frequencies, or zeros


class Match(NamedTuple):
    whole: Bytes
    part: Bytes
    crop: tuple[float, ...]  # roughly what `part` lacks at the top, bottom, left and right


def sketch_of(image: Array, digest: int | None = None) -> Sketch:
    grey = image.astype(np.float32) if image.ndim == 2 else to_grey(image)
    small = resize(grey, SIDE_PX, SIDE_PX)
    spread, full_spread = cv2.meanStdDev(small)[1].item(), cv2.meanStdDev(grey)[1].item()
    pixels = np.zeros(small.shape, np.uint8)
    if spread > 1e-3 * full_spread > 0:
        cv2.normalize(small, pixels, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        # Single pixels and fine stripes differ only in what shrinking removes.
        if spread < 0.8 * full_spread and max(grey.shape) > SIDE_PX and _Picture(pixels).rank < 1.5:
            pixels[:] = 0
    outline = (cv2.dct(resize(pixels.astype(np.float32), 16, 16))[:6, :6] * _OUTLINE_WEIGHTS).ravel()
    return Sketch(digest_of(image) if digest is None else digest, pixels, outline / _length(outline))


def possible_copies(ones: Bytes, others: Bytes) -> Iterator[tuple[int, Match]]:
    """Of two stacks of sketches' pixels, the pairs in which a slight crop of one resembles the other.

    This is cheap, and rules out most pairs.
    """
    stacks = (ones, others)
    coarse = [resize(stack.reshape(-1, SIDE_PX), 16 * len(stack), 16).reshape(-1, 16, 16) for stack in stacks]
    correlations = np.hstack([_crop_correlations(*coarse), _crop_correlations(*coarse[::-1])])
    for pair in np.flatnonzero(correlations.max(axis=1) >= _MIN_CROP_CORRELATION).tolist():
        whole, rows, columns = np.unravel_index(correlations[pair].argmax(), (2, len(_CROPS), len(_CROPS)))
        yield pair, Match(stacks[whole][pair], stacks[1 - whole][pair], (*_CROPS[rows], *_CROPS[columns]))


def same_picture(match: Match) -> bool:
    a, b, crop = _Picture(match.whole), _Picture(match.part), match.crop
    residual = _standardised(a.pixels) - _standardised(b.pixels)
    if _length(residual) <= _MAX_UNALIGNED_RESIDUAL * SIDE_PX and _worst(residual) <= _MAX_UNALIGNED_LOCAL_RESIDUAL:
        return _correlation(a.detail, b.detail) >= _MIN_UNALIGNED_CORRELATION  # not only their lighting is equal
    if a.needed_correlation > 1 or b.needed_correlation > 1:
        return False
    whole, needed = _aligned(a, b, crop)[_INNER], max(a.needed_correlation, b.needed_correlation)
    return _match(whole, b.pixels[_INNER], needed) or _match(b.pixels[_INNER], whole, needed)


class _Picture:
    def __init__(self, pixels: Bytes) -> None:
        self.pixels = pixels.astype(np.float32)

    @cached_property
    def detail(self) -> Array:
        return _detail(self.pixels)

    @cached_property
    def rank(self) -> float:
        """The effective rank of the detail: 1 for a dot or a Hadamard pattern, 3 for a digit, 9 for a photograph."""
        gram = self.detail @ self.detail.T
        return float(np.trace(gram) / _length(gram)) ** 2

    @cached_property
    def needed_correlation(self) -> float:
        """How well the detail of a copy must match after alignment. Infinite for a graphic."""
        # Near 0 for one small shape, about 0.5 for photographs, and over 0.7 for periodic patterns.
        coverage = float(np.abs(self.detail).sum() / _length(self.detail) / SIDE_PX) ** 2
        if coverage > 0.7:
            return math.inf
        ground = np.mean(np.abs(self.pixels - np.median(self.pixels[::4, ::4])) < 20)  # the share of one grey level
        if self.rank >= 8 or (self.rank >= 6 and coverage >= 0.36 and ground < 0.55):
            return 0.8
        two_tone = np.count_nonzero(np.abs(self.pixels - 127.5) > 121) > 0.3 * self.pixels.size
        if two_tone or self.rank < 1.5:
            return math.inf
        return 0.98 if ground >= 0.55 else 0.95 if self.rank < 4 else 0.88


@cache
def _crop_transforms() -> Floats:
    """For each of `_CROPS`, the 8 x 16 matrix from 16 pixels to the lowest frequencies of the cropped part."""
    positions = (np.arange(320) + 0.5) / 320
    matrices = []
    for start, end in _CROPS:
        inside = (positions - start) / (1 - start - end)
        waves = np.cos(np.pi * np.arange(8)[:, None] * inside) * ((inside > 0) & (inside < 1))
        matrices.append(waves.reshape(8, 16, 20).mean(axis=2))
    return np.concatenate(matrices).astype(np.float32)


def _crop_correlations(wholes: Bytes, parts: Bytes) -> Array:
    """The correlation of each part with each crop of its whole, from 16 x 16 pixels."""
    transforms, count = _crop_transforms(), len(_CROPS)
    crops = (transforms @ wholes.astype(np.float32) @ transforms.T).reshape(-1, count, 8, count, 8)
    crops = crops.swapaxes(2, 3).reshape(-1, count * count, 64)
    wanted = (transforms[:8] @ parts.astype(np.float32) @ transforms[:8].T).reshape(-1, 64)
    products = (crops @ (wanted * _CROP_WEIGHTS)[..., None])[..., 0]
    energies = np.square(crops, out=crops) @ _CROP_WEIGHTS * (wanted**2 @ _CROP_WEIGHTS)[:, None]
    return np.asarray(products / (np.sqrt(energies) + 1e-9))


def _aligned(whole: _Picture, part: _Picture, crop: tuple[float, ...]) -> Array:
    top, bottom, left, right = crop
    warp: Array = np.array([[1 - left - right, 0, 32 * left], [0, 1 - top - bottom, 32 * top]], np.float32)
    small, small_part = resize(whole.pixels, 32, 32), resize(part.pixels, 32, 32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-3)
    everywhere = np.ones(small.shape, np.uint8)
    with suppress(cv2.error):  # if it does not converge, the crop stands
        warp = cv2.findTransformECC(small_part, small, warp.copy(), cv2.MOTION_AFFINE, stop, everywhere, 3)[1]
    warp[:, 2] = 2 * warp[:, 2] + 0.5 - warp[:, :2].sum(axis=1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(whole.pixels, warp, (SIDE_PX, SIDE_PX), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _match(image: Array, target: Array, needed_correlation: float) -> bool:
    """Give `image` the grey levels of `target`, which undoes brightening. Then no part of them may differ much."""
    toned = np.empty(image.shape, np.float32)
    toned.flat[np.argsort(image, axis=None, kind="stable")] = np.sort(target, axis=None)
    correlation = _correlation(_detail(toned), _detail(target))
    residual = _standardised(toned) - _standardised(target)
    return correlation >= needed_correlation and _worst(residual) <= _MAX_LOCAL_RESIDUAL


def _worst(residual: Array) -> float:
    """The largest local RMS. Another object on the same background shows here."""
    return math.sqrt(max(float(cv2.blur(cv2.blur(residual, (3, 3)) ** 2, (9, 9)).max()), 0))


def _detail(image: Array) -> Array:
    return cv2.subtract(cv2.GaussianBlur(image, (5, 5), 0.8), cv2.GaussianBlur(image, (9, 9), 2.0))


def _standardised(image: Array) -> Array:
    mean, spread = (value.item() for value in cv2.meanStdDev(image))
    return np.asarray((image - mean) / (spread + 1e-9))


def _correlation(one: Array, other: Array) -> float:
    return float(np.vdot(one, other)) / (_length(one) * _length(other))


def _length(values: Array) -> float:
    return math.sqrt(np.vdot(values, values)) + 1e-9
