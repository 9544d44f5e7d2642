"""Reading a set's images as tensors, with the sensor noise that a noise-free simulation lacks."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from labcapture.data.imageset import ImageSet
from labcapture.data.noise_record import Noise
from labcapture.optics.noise import lab_noise, missing_noise, with_noise
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding

Draw = tuple[int, ...]  # seeds of the noise: a training's seed and epoch, or none for validating and testing

_NOISE_TEXTS = {
    "set": "none added, since the set is not a noise-free simulation",
    "none": "none, although the set is a noise-free simulation",
    "sensor": "added, from the sensor model",
    "lab": "added, as measured in the lab",
    "twin": "added, as fitted by the twin",
}
_NOISE_FREE = Finding(
    "noise-free",
    "warning",
    "Noise",
    "Simulated images were used without sensor noise. Their blur can be undone far better than that of a capture, "
    "so scores on them are too high.",
)


class ImageReader:
    """An image's noise depends only on its id and the draw, and so not on its batch, its row or the process."""

    def __init__(self, images: ImageSet, add_noise: bool = True) -> None:
        self.images = images
        self._missing = missing_noise(images.provenance)
        self.noise = self._missing if add_noise else None

    def __call__(self, indices: Array, draw: Draw = ()) -> Tensor:
        stack = self.images.read(indices)
        if not np.isfinite(stack.sum()):
            bad = self.images.ids[indices[np.argmin(np.isfinite(stack).reshape(len(stack), -1).all(axis=1))]]
            raise InputError(f"Image {bad} of {self.images.path} holds values that are not finite.")
        planes = stack[:, None] if stack.ndim == 3 else stack.transpose(0, 3, 1, 2)
        if self.noise:
            for position, index in enumerate(indices):
                normal = _normal(zlib.crc32(self.images.ids[index].encode(errors="replace")), draw)
                planes[position] = with_noise(planes[position], self.noise, normal)
        return torch.from_numpy(planes)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (_NOISE_FREE,) if self._missing and not self.noise else ()

    def describe_noise(self) -> dict[str, Any]:
        provenance = self.images.provenance
        if not self.noise:
            return noise_used("none" if self._missing else "set")
        if provenance.noise and "twin" in provenance.details:
            return noise_used("twin", self.noise)
        return noise_used("lab" if provenance.noise and lab_noise(provenance.lab, 1) else "sensor", self.noise)


def noise_used(origin: str, added: Noise | None = None) -> dict[str, Any]:
    """The `noise` of a result: its `origin`, a `text` for people, and the model of any noise that was added."""
    return {"origin": origin, "text": _NOISE_TEXTS[origin], **(added.model_dump() if added else {})}


def _normal(image_seed: int, draw: Draw) -> Callable[[tuple[int, ...]], Floats]:
    rng = np.random.default_rng([image_seed, len(draw), *draw])
    return lambda shape: rng.standard_normal(shape, np.float32)
