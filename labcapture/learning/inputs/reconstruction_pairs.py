"""The inputs of the reconstruction attack: captures with their sources, and the PSF."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from labcapture.audit.captures import in_source_frame, pair_with_source
from labcapture.data.imageset import ImageSet, StoredSet, describe_shape
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.batches import evenly_spaced, split_indices
from labcapture.learning.inputs.reader import Draw, ImageReader
from labcapture.learning.inputs.targets import rows_agree
from labcapture.learning.scoring.seen import checked_provenance, without_overlap
from labcapture.optics.convolve import convolve
from labcapture.optics.psf import psf_size
from labcapture.optics.psf_source import DesignPsf, FilePsf, PsfOptions, recorded_options
from labcapture.optics.simulate import choose_optics
from labcapture.optics.wiener import Wiener
from labcapture.twin.model import Twin
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried

_TUNING_IMAGES = 24
_MATCHED_IMAGES = 32
_MIN_TOP_1 = 0.5


class ReconstructionPairs:
    """Obscured images and their sources, matched by id. Labels and splits are the source's."""

    def __init__(self, obscured: ImageSet, source: ImageSet, allow_partial: bool = False) -> None:
        self._in_source, self._in_obscured = pair_with_source(source, obscured, allow_partial)
        if obscured.shape[2:] != source.shape[2:]:
            shapes = describe_shape(obscured.shape), describe_shape(source.shape)
            raise InputError(f"{obscured.path} is {shapes[0]}, but its source {source.path} is {shapes[1]}.")
        self.obscured, self.source = obscured, source
        self.read_obscured, self._read_source = ImageReader(obscured), ImageReader(source)
        self.origin = None if source.origin is None else source.origin[self._in_source]
        self.rows = [source.rows(index) for index in self._in_source]
        self.splits: dict[str, Array] = {}
        for name, indices in split_indices(source).items():
            self.splits[name] = np.flatnonzero(np.isin(self._in_source, indices))
            if not len(self.splits[name]):
                raise InputError(f"{obscured.path} has no image of the `{name}` split of {source.path}.")

    def read(self, indices: Array, draw: Draw = ()) -> Tensor:
        """The captures' channels, in the source's frame, and then the sources'."""
        captures = self.read_obscured(self._in_obscured[indices], draw).numpy()
        framed = torch.from_numpy(in_source_frame(captures, self.obscured, self.source.shape))
        return torch.cat([framed, self._read_source(self._in_source[indices])], dim=1)

    def optics(
        self, design: Path | str | None, file: Path | str | None, twin: Path | str | None, upright: bool
    ) -> DesignPsf | FilePsf | Twin:
        """The attacker's optics, read and oriented as `simulate --like` does it."""
        origin = self.obscured.provenance
        options = recorded_options(origin, Path(file)) if file else PsfOptions()
        options.upright |= upright
        return choose_optics(design, file, twin, origin.lab, options)

    def psf(self, optics: DesignPsf | FilePsf | Twin) -> Tensor:
        shape = self.source.shape
        if not isinstance(optics, Twin):
            return torch.tensor(
                optics.at_size(psf_size(shape), len(shape) == 3 and self.obscured.provenance.lab is None)
            )
        if optics.source_shape[:2] != shape[:2]:
            sizes = describe_shape(optics.source_shape), describe_shape(shape)
            raise InputError(f"The twin takes images of {sizes[0]}, and those of {self.source.path} are {sizes[1]}.")
        return torch.tensor(optics.total_psf)

    def tune(self, wiener: Wiener) -> None:
        wiener.tune(*np.split(self.read(evenly_spaced(self.splits["train"], _TUNING_IMAGES)).numpy(), 2, axis=1))

    def provenance(self, optics: DesignPsf | FilePsf | Twin, psf: Tensor) -> Provenance:
        """That of the reconstructed set."""
        role = "twin" if isinstance(optics, Twin) else "design" if isinstance(optics, DesignPsf) else "psf"
        inputs = {
            "obscured": self.obscured.content.fingerprint,
            "source": self.source.content.fingerprint,
            role: optics.fingerprint(),
        }
        obscured = self.obscured.provenance
        checks = (self._check_manifests(), self._check_optics(role, inputs[role]), self._check_pairing(psf))
        own = Provenance(
            kind="reconstruction",
            stand_in_design=obscured.stand_in_design,
            findings=carried(self.read_obscured.findings, *checks),
            inputs=inputs,
            details={"obscured": str(self.obscured.path), "source": str(self.source.path)},
        )
        return own.inheriting(without_overlap(obscured), checked_provenance(self.source), optics.provenance)

    def _check_optics(self, role: str, fingerprint: str) -> Iterator[Finding]:
        if self.obscured.provenance.inputs.get(role, fingerprint) != fingerprint:
            name = "PSF" if role == "psf" else role
            detail = (
                f"The reconstruction used another {name} than the obscured images were made with. "
                "An attacker with the right one may recover more."
            )
            yield Finding("other-optics", "failed", "Optics", detail, f"Use the {name} of the obscured set.")

    def _check_pairing(self, psf: Tensor) -> Iterator[Finding]:
        """Wrong pairs cannot be reconstructed, which looks like privacy. With no origin, only the pixels show it."""
        if self.obscured.is_derived and self.origin:
            return
        captures, sources = self.read(evenly_spaced(np.arange(len(self.rows)), _MATCHED_IMAGES)).chunk(2, dim=1)
        # Without the mean image, which holds the fall-off and the dark level that all captures share.
        found, expected = ((images - images.mean(0)).flatten(1) for images in (captures, convolve(sources, psf)))
        likeness = found @ functional.normalize(expected - expected.mean(1, keepdim=True)).T
        share = float((likeness.diagonal() >= likeness.amax(1)).float().mean())
        if share < _MIN_TOP_1:
            detail = (
                f"Only {share:.0%} of {len(found)} obscured images correlate best with the blurred source image of the "
                "same id. The pairs or the PSF are wrong, so a poor reconstruction does not show privacy."
            )
            remedy = "Check that the source holds the same images under the same ids, and check the PSF."
            yield Finding(
                "top-1-match",
                "failed",
                "Top-1 match",
                detail,
                remedy,
                value=100 * share,
                limit=100 * _MIN_TOP_1,
                unit="%",
            )

    def _check_manifests(self) -> Iterator[Finding]:
        source, obscured = self.source, self.obscured
        if not isinstance(obscured, StoredSet):  # a plain folder's splits were not chosen by anyone
            return
        differing = [
            source.ids[i]
            for i, j in zip(self._in_source, self._in_obscured, strict=True)
            if not rows_agree(source, i, obscured, j)
        ]
        if differing:
            detail = (
                f"{len(differing):,} images, such as {differing[0]!r}, have another split or label in the obscured "
                "set than in its source. The reconstruction has those of the source."
            )
            yield Finding(
                "manifests-differ", "warning", "Splits and labels", detail, value=len(differing), unit="images"
            )
