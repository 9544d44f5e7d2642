"""Captures paired with their sources, in the sources' frame."""

import numpy as np

from labcapture.data.imageset import ImageSet, pair_ids
from labcapture.data.pixels import resize
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError


def refuse_obscured(source: ImageSet) -> None:
    kind, lab = source.provenance.kind, source.provenance.lab
    if kind in ("simulation", "reconstruction") or (lab and lab.state == "obscured"):
        raise InputError(f"{source.path} is a {kind} set, not the source.", "Use the sharp images as the source.")


def pair_with_source(source: ImageSet, obscured: ImageSet, allow_partial: bool) -> tuple[Array, Array]:
    """The rows of each pair, in the source and in the obscured set."""
    refuse_obscured(source)
    if obscured.path.resolve() == source.path.resolve():
        raise InputError(f"{source.path} is not the source of itself.", "Use the sharp images as the source.")
    return pair_ids(source, obscured, allow_partial, a_is_source=source.provenance.kind == "source")


def in_source_frame(captures: Floats, obscured: ImageSet, size: tuple[int, ...]) -> Floats:
    """Resize (N, channels, H, W) images of `obscured` to the source's size, and crop a lab set's halo."""
    lab = obscured.provenance.lab
    halo = round(lab.halo_px * size[0] / lab.source_px) if lab else 0
    height, width = size[0] + 2 * halo, size[1] + 2 * halo
    if captures.shape[-2:] != (height, width):
        captures = np.array([[resize(plane, height, width) for plane in image] for image in captures])
    return captures[..., halo : halo + size[0], halo : halo + size[1]]
