"""Batches of images, read ahead of the step that needs them, and their augmentation."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labcapture.data.imageset import ImageSet
from labcapture.data.splits import SPLITS
from labcapture.learning.training.compute import Compute
from labcapture.runtime.capture_lock import wait_for_capture
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


@dataclass(frozen=True)
class BatchRng:
    """Random numbers for one batch. They are drawn for the whole batch, so the number of processes changes nothing."""

    generator: torch.Generator
    count: int
    mine: slice

    @classmethod
    def seeded(cls, device: torch.device, count: int, mine: slice, *seeds: int) -> "BatchRng":
        seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
        return cls(torch.Generator(device).manual_seed(seed), count, mine)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator, device=self.generator.device)[self.mine]

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(self.count, *shape, generator=self.generator, device=self.generator.device)[self.mine]


@dataclass(frozen=True)
class Batch:
    """`whole` lists the images of all processes; `images` holds this process's part, (N, channels, H, W)."""

    all_indices: Array
    images: Tensor
    rng: BatchRng

    @property
    def indices(self) -> Array:
        return self.all_indices[self.rng.mine]

    @property
    def fraction(self) -> float:
        """A mean over this process's images, times this, adds up over the processes to the batch's mean."""
        return len(self.indices) / len(self.all_indices)


def fixed_rng(images: Tensor, seed: int = 0) -> BatchRng:
    """The same random numbers each time, for images that one process handles alone."""
    return BatchRng.seeded(images.device, len(images), slice(None), seed)


def split_indices(images: ImageSet, needed: Iterable[str] = SPLITS) -> dict[str, Array]:
    names = np.asarray(images.splits)
    found = {split: np.flatnonzero(names == split) for split in SPLITS}
    for split in needed:
        if not len(found[split]):
            raise InputError(f"{images.path} has no `{split}` split.", "`labcapture dataset` builds a set with splits.")
    return found


def read_images(images: ImageSet, indices: Array) -> Tensor:
    stack = images.read(indices)
    if not np.isfinite(stack.sum()):
        bad = indices[np.argmin(np.isfinite(stack).reshape(len(stack), -1).all(axis=1))]
        raise InputError(f"Image {images.ids[bad]} of {images.path} holds values that are not finite.")
    pixels = torch.from_numpy(stack)
    return pixels[:, None] if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2)


def as_stored(images: Tensor) -> Array:
    """The inverse of the layout that `read_images` gives."""
    return (images[:, 0] if images.shape[1] == 1 else images.permute(0, 2, 3, 1)).float().cpu().numpy()


def evenly_spaced(indices: Array, at_most: int) -> Array:
    return indices[:: math.ceil(len(indices) / at_most)]


def read_ahead(read: Callable[[Array], Tensor], groups: list[Array], compute: Compute) -> Iterator[Tensor]:
    """Read each group in a second thread while the caller works on the one before."""

    def load(group: Array) -> Tensor:
        return read(group).pin_memory() if compute.device.type == "cuda" else read(group)

    with ThreadPoolExecutor(1) as reader:
        pending = [reader.submit(load, group) for group in groups[:1]]
        for number in range(len(groups)):
            pending += [reader.submit(load, group) for group in groups[number + 1 : number + 2]]
            yield pending.pop(0).result().to(compute.device, non_blocking=True)


@torch.no_grad()
def map_batches(
    work: Callable[[Batch], Tensor],
    read: Callable[[Array], Tensor],
    indices: Array,
    batch_size: int,
    compute: Compute,
    progress: Progress,
) -> Tensor:
    """`work` on all these images, shared among the processes, joined in order on the CPU. Its noise is repeatable."""
    groups = np.array_split(indices, math.ceil(len(indices) / max(1, batch_size // compute.size)))
    mine = groups[compute.shard(len(groups))]
    results = []
    for group, images in zip(mine, read_ahead(read, mine, compute), strict=True):
        wait_for_capture(progress)
        if compute.size == 1:  # one of several must not leave the others waiting; they stop together at the next step
            progress.check()
        results.append(work(Batch(group, images, fixed_rng(images, int(group[0])))).float().cpu())
    return torch.cat([result for part in compute.gather(results) for result in part])


def is_sharp(images: ImageSet) -> bool:
    """Whether a mirrored or enlarged image could belong to this set. A PSF is not symmetric."""
    provenance = images.provenance
    return provenance.kind == "source" or bool(provenance.lab and provenance.lab.state == "reference")


def augment(images: Tensor, rng: BatchRng, sharp: bool) -> Tensor:
    """Vary position and brightness. Only sharp images are also flipped and enlarged."""
    flip, zoom, x, y, gain = rng.uniform(5).unbind(1)
    height, width = images.shape[-2:]
    if sharp:
        scale = 1 - 0.2 * zoom
        across, shift_x, shift_y = scale * (flip - 0.5).sign(), (1 - scale) * (2 * x - 1), (1 - scale) * (2 * y - 1)
    else:  # whole pixels, since interpolation would add blur and take away noise
        across = scale = torch.ones_like(zoom)
        shift_x, shift_y = (((u - 0.5) * size / 16).round() * 2 / size for u, size in ((x, width), (y, height)))
    columns = across[:, None] * _centres(width, images) + shift_x[:, None]
    rows = scale[:, None] * _centres(height, images) + shift_y[:, None]
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), dim=-1)
    moved = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return moved.mul_((0.9 + 0.2 * gain)[:, None, None, None])


def _centres(size: int, like: Tensor) -> Tensor:
    return (2 * torch.arange(size, device=like.device) + 1) / size - 1
