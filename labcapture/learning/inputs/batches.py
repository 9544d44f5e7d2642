"""Batches of images, read ahead of the step that needs them, and their random numbers."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from labcapture.data.imageset import ImageSet
from labcapture.data.splits import SPLITS
from labcapture.learning.training.compute import Compute
from labcapture.runtime.capture_lock import wait_for_capture
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


@dataclass(frozen=True)
class BatchRng:
    """Random numbers for one batch. They are drawn for the whole batch, so the number of processes has no effect."""

    generator: torch.Generator
    count: int
    shard: slice

    @classmethod
    def seeded(cls, device: torch.device, count: int, shard: slice, *seeds: int) -> "BatchRng":
        seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
        return cls(torch.Generator(device).manual_seed(seed), count, shard)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator, device=self.generator.device)[self.shard]

    def shared_normal(self, shape: tuple[int, ...]) -> Tensor:
        """One draw for the whole batch."""
        return torch.randn(shape, generator=self.generator, device=self.generator.device)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(self.count, *shape, generator=self.generator, device=self.generator.device)[self.shard]


@dataclass(frozen=True)
class Batch:
    """`all_indices` lists the images of all processes; `images` holds this process's part, (N, channels, H, W)."""

    all_indices: Array
    images: Tensor
    rng: BatchRng

    @property
    def indices(self) -> Array:
        return self.all_indices[self.rng.shard]

    @property
    def fraction(self) -> float:
        """This process's fraction of the batch. It weights a local mean in the sum over the processes."""
        return len(self.indices) / len(self.all_indices)


def fixed_rng(images: Tensor, seed: int = 0) -> BatchRng:
    """The same random numbers each time, for images that are not split among processes."""
    return BatchRng.seeded(images.device, len(images), slice(None), seed)


def split_indices(images: ImageSet, needed: Iterable[str] = SPLITS) -> dict[str, Array]:
    names = np.asarray(images.splits)
    found = {split: np.flatnonzero(names == split) for split in SPLITS}
    for split in needed:
        if not len(found[split]):
            raise InputError(
                f"{images.path} has no `{split}` split.", "Build a set with splits.", "labcapture dataset --resplit"
            )
    return found


def as_stored(images: Tensor) -> Array:
    """Convert (N, channels, H, W) back to the array layout of an image set."""
    return (images[:, 0] if images.shape[1] == 1 else images.permute(0, 2, 3, 1)).float().cpu().numpy()


def evenly_spaced(indices: Array, at_most: int) -> Array:
    return indices[:: math.ceil(len(indices) / at_most)]


def read_ahead(read: Callable[[Array], Tensor], groups: list[Array], compute: Compute) -> Iterator[Tensor]:
    """Read each group in a second thread while the caller works on the previous one."""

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
    """Apply `work` to these images in all processes, with repeatable noise. Join the results in order, on the CPU."""
    groups = np.array_split(indices, math.ceil(len(indices) / max(1, batch_size // compute.size)))
    shard = groups[compute.shard(len(groups))]
    results = []
    for group, images in zip(shard, read_ahead(read, shard, compute), strict=True):
        wait_for_capture(progress)
        if compute.size == 1:  # several processes must stop together, which they do at the next training step
            progress.check()
        results.append(work(Batch(group, images, fixed_rng(images, int(group[0])))).float().cpu())
    return torch.cat([result for part in compute.gather(results) for result in part])
