"""What a reconstructing attacker holds: captures beside their sources, and the PSF."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labcapture.data.imageset import ImageSet, describe_shape, pair_ids
from labcapture.learning.inputs.batches import read_images, split_indices
from labcapture.learning.models.trainable_optics import fixed_psf
from labcapture.optics.design import load_design
from labcapture.optics.like import design_as_lit, oriented_psf
from labcapture.optics.psf_file import read_psf
from labcapture.twin.model import load_twin
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError


class Pairs:
    """Obscured images and their sources, matched by id. Labels and splits are the source's."""

    def __init__(self, obscured: ImageSet, source: ImageSet, allow_partial: bool = False) -> None:
        if source.provenance.kind == "simulation" or obscured.path.resolve() == source.path.resolve():
            raise InputError(f"{source.path} is not the source of {obscured.path}.", "Give --source the sharp images.")
        if obscured.shape[2:] != source.shape[2:]:
            shapes = describe_shape(obscured.shape), describe_shape(source.shape)
            raise InputError(f"{obscured.path} is {shapes[0]}, but its source {source.path} is {shapes[1]}.")
        self.obscured, self.source = obscured, source
        self._in_source, self._in_obscured = pair_ids(source, obscured, allow_partial)
        self.rows = [source.rows(index) for index in self._in_source]
        self.splits = {
            name: np.flatnonzero(np.isin(self._in_source, own)) for name, own in split_indices(source).items()
        }
        for name, indices in self.splits.items():
            if not len(indices):
                raise InputError(f"{obscured.path} holds no image of the `{name}` split of {source.path}.")

    def read(self, indices: Array) -> Tensor:
        """The captures' channels, in the source's frame, and then the sources'."""
        captures = in_source_frame(read_images(self.obscured, self._in_obscured[indices]), self.obscured, self.source)
        return torch.cat([captures, read_images(self.source, self._in_source[indices])], dim=1)


def in_source_frame(captures: Tensor, obscured: ImageSet, source: ImageSet) -> Tensor:
    """Cut off a lab set's halo, and give the images the source's size."""
    lab, size = obscured.provenance.lab, source.shape[:2]
    halo = round(lab.halo_px * size[0] / lab.source_px) if lab else 0
    grown = (size[0] + 2 * halo, size[1] + 2 * halo)
    if captures.shape[-2:] != grown:
        captures = functional.interpolate(captures, grown, mode="bilinear", antialias=True)
    return captures[..., halo : halo + size[0], halo : halo + size[1]]


def known_psf(pairs: Pairs, design: str | Path | None, psf: Path | None, twin: Path | None) -> Tensor:
    """The PSF as the obscured set shows it. A design's is turned as the lab's calibration found it."""
    if sum(given is not None for given in (design, psf, twin)) != 1:
        remedy = "With no design, `labcapture fit` finds the PSF from the pairs: pass its result to --twin."
        raise InputError("Give the PSF with one of --design, --psf and --twin.", remedy)
    if design is not None:
        loaded, lab, shape = load_design(design), pairs.obscured.provenance.lab, pairs.source.shape
        if lab is None:
            return fixed_psf(loaded, shape)
        return torch.tensor(oriented_psf(fixed_psf(design_as_lit(loaded, lab), shape[:2]).numpy(), lab))
    if twin is not None:
        fitted = load_twin(twin)
        return torch.tensor(fitted.psf + fitted.sharp)
    assert psf is not None
    return torch.tensor(read_psf(psf))
