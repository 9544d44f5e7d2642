"""Recognising images by their content: exactly by a digest, and after a conversion by a thumbnail."""

import base64
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import xxhash

from labcapture.data.pixels import to_grey
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically

THUMBNAIL_PX = 8
_LENGTH = THUMBNAIL_PX**2 + 1
_MIN_CORRELATION = 0.9  # another size, depth or gamma of one image stays above it
_FLAT = 0.01  # contrast below this share of the level counts as flat
_BATCH = 256


@dataclass(frozen=True, eq=False)
class Content:
    """One digest and one thumbnail for each image. Index it with an array of rows."""

    digests: Array  # uint64
    thumbnails: Array  # float16 unit vectors, so that the dot product of two is their correlation

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, rows: Array | list[int]) -> Self:
        return type(self)(self.digests[rows], self.thumbnails[rows])

    @property
    def fingerprint(self) -> str:
        """A hash of these images, in any order and under any names."""
        return fingerprint_of(self.digests)

    def correlation(self, other: "Content") -> Floats:
        """Row by row. It is not changed by inverting an image."""
        return np.asarray(abs(np.einsum("ij,ij->i", self.thumbnails, other.thumbnails, dtype=np.float32)))

    def same_as(self, other: "Content") -> Array:
        """Row by row, whether both show one image. An exact copy in another row outweighs a similar thumbnail."""
        similar = (self.correlation(other) >= _MIN_CORRELATION) & ~np.isin(self.digests, other.digests)
        return np.asarray((self.digests == other.digests) | similar)

    def to_json(self) -> dict[str, str]:
        arrays = {"digests": self.digests.astype("<u8"), "thumbnails": self.thumbnails.astype("<f2")}
        return {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}

    @classmethod
    def from_json(cls, stored: dict[str, str]) -> Self:
        """Raise ValueError, KeyError or TypeError if it is damaged."""
        digests = np.frombuffer(base64.b64decode(stored["digests"]), "<u8")
        return cls(digests, np.frombuffer(base64.b64decode(stored["thumbnails"]), "<f2").reshape(len(digests), _LENGTH))

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.to_json()).encode())

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.from_json(json.loads(path.read_bytes()))
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{path} is missing or damaged.", "Restore it from a copy.") from None


def content_of(read: Callable[[int], Array], count: int) -> Content:
    """`read` gives an image as it is stored, and is called from several threads."""

    def describe(start: int) -> tuple[Array, Array]:
        described = [(digest_of(image), _small(image)) for image in map(read, range(start, min(start + _BATCH, count)))]
        digests, small = zip(*described, strict=True)
        return np.array(digests, np.uint64), _as_unit_vectors(np.array(small, np.float64))

    digests, thumbnails = zip(*map_in_threads(describe, range(0, count, _BATCH)), strict=True)
    return Content(np.concatenate(digests), np.concatenate(thumbnails))


def fingerprint_of(digests: Array) -> str:
    return xxhash.xxh3_128_hexdigest(np.sort(digests).tobytes())


def ids_fingerprint(ids: Iterable[str]) -> str:
    """A hash of these ids, in any order."""
    return xxhash.xxh3_128_hexdigest(json.dumps(sorted(ids)).encode())


def digest_of(image: Array) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(image).data)


def _small(image: Array) -> Array:
    """64 rows are enough for an 8 x 8 mean, and much quicker than all of them."""
    grey = to_grey(image[:: max(len(image) // 64, 1)])
    return cv2.resize(grey, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA).ravel()


def _as_unit_vectors(small: Array) -> Array:
    """The last element keeps rounding errors from deciding the correlation of flat images."""
    small = np.nan_to_num(small, posinf=0, neginf=0)
    flat = _FLAT * np.linalg.norm(small, axis=1) + 1e-100
    vectors = np.column_stack([small - small.mean(axis=1, keepdims=True), flat])
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float16)
