"""The inputs of the reconstruction attack: captures with their sources, and the PSF."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labcapture.data.imageset import ImageSet, describe_shape, pair_ids
from labcapture.learning.inputs.batches import read_images, split_indices
from labcapture.learning.models.trainable_optics import psf_size
from labcapture.optics.psf_source import PsfOptions, recorded_options
from labcapture.optics.simulate import choose_optics
from labcapture.twin.model import Twin
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError


class ReconstructionPairs:
    """Obscured images and their sources, matched by id. Labels and splits are the source's."""

    def __init__(self, obscured: ImageSet, source: ImageSet, allow_partial: bool = False) -> None:
        if source.provenance.kind == "simulation" or obscured.path.resolve() == source.path.resolve():
            cause = f"{source.path} is not the source of {obscured.path}."
            raise InputError(cause, "Use the sharp images as the source.", "--source")
        if obscured.shape[2:] != source.shape[2:]:
            shapes = describe_shape(obscured.shape), describe_shape(source.shape)
            raise InputError(f"{obscured.path} is {shapes[0]}, but its source {source.path} is {shapes[1]}.")
        self.obscured, self.source = obscured, source
        self._in_source, self._in_obscured = pair_ids(source, obscured, allow_partial)
        self.rows = [source.rows(index) for index in self._in_source]
        self.splits: dict[str, Array] = {}
        for name, indices in split_indices(source).items():
            self.splits[name] = np.flatnonzero(np.isin(self._in_source, indices))
            if not len(self.splits[name]):
                raise InputError(f"{obscured.path} has no image of the `{name}` split of {source.path}.")

    def read(self, indices: Array) -> Tensor:
        """The captures' channels, in the source's frame, and then the sources'."""
        captures = self._in_source_frame(read_images(self.obscured, self._in_obscured[indices]))
        return torch.cat([captures, read_images(self.source, self._in_source[indices])], dim=1)

    def psf(self, design: Path | str | None, file: Path | str | None, twin: Path | str | None, upright: bool) -> Tensor:
        """The PSF of the obscured set, read and oriented as `simulate --like` does it."""
        origin, shape = self.obscured.provenance, self.source.shape
        options = recorded_options(origin, Path(file)) if file else PsfOptions()
        options.upright |= upright
        optics = choose_optics(design, file, twin, origin.lab, options)
        if isinstance(optics, Twin):
            return torch.tensor(optics.total_psf)
        return torch.tensor(optics.at_size(psf_size(shape), len(shape) == 3 and origin.lab is None))

    def _in_source_frame(self, captures: Tensor) -> Tensor:
        """Crop a lab set's halo, and resize to the source's size."""
        lab, size = self.obscured.provenance.lab, self.source.shape[:2]
        halo = round(lab.halo_px * size[0] / lab.source_px) if lab else 0
        with_halo = (size[0] + 2 * halo, size[1] + 2 * halo)
        if captures.shape[-2:] != with_halo:
            captures = functional.interpolate(captures, with_halo, mode="bilinear", antialias=True)
        return captures[..., halo : halo + size[0], halo : halo + size[1]]
