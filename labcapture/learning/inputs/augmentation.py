"""Random changes to the training images."""

import torch
from torch import Tensor
from torch.nn import functional

from labcapture.data.imageset import ImageSet
from labcapture.learning.inputs.batches import BatchRng


def is_sharp(images: ImageSet) -> bool:
    """Whether the set has no blur. A blurred image must not be flipped or zoomed, since that would change its PSF."""
    provenance = images.provenance
    return provenance.kind == "source" or bool(provenance.lab and provenance.lab.state == "reference")


def augment(images: Tensor, rng: BatchRng, sharp: bool) -> Tensor:
    """Vary position and brightness. Only sharp images are also flipped and zoomed."""
    flip, zoom, x, y, gain = rng.uniform(5).unbind(1)
    height, width = images.shape[-2:]
    if sharp:
        scale_y = 1 - 0.2 * zoom
        scale_x = scale_y * (flip - 0.5).sign()
        shift_x, shift_y = ((1 - scale_y) * (2 * u - 1) for u in (x, y))
    else:  # whole pixels, since interpolation would add blur and remove noise
        scale_x = scale_y = torch.ones_like(zoom)
        shift_x, shift_y = (((u - 0.5) * size / 16).round() * 2 / size for u, size in ((x, width), (y, height)))
    centres_x, centres_y = ((2 * torch.arange(size, device=images.device) + 1) / size - 1 for size in (width, height))
    columns = scale_x[:, None] * centres_x + shift_x[:, None]
    rows = scale_y[:, None] * centres_y + shift_y[:, None]
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), dim=-1)
    moved = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return moved.mul_((0.9 + 0.2 * gain)[:, None, None, None])
