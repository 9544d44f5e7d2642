"""Auditing captures with no knowledge of their optics."""

from collections.abc import Iterator

import numpy as np

from labcapture.audit import measure
from labcapture.audit.captures import in_source_frame, pair_with_source
from labcapture.audit.coherence import measure_coherence
from labcapture.audit.examine import Examined, restored
from labcapture.audit.registration import displaced_share
from labcapture.audit.scenes import planes, read_finite, ring_means, sampled_rows
from labcapture.audit.summary import PAIRING, Figures
from labcapture.data.imageset import ImageSet
from labcapture.data.noise_record import Noise
from labcapture.optics.noise import lab_noise, missing_noise, with_noise
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress

MIN_PAIRS, ENOUGH_PAIRS = 8, 30
_MORE_PAIRS = "Capture 200 different images or more."
_BYTES_PER_PIXEL = 3  # as `sampled_rows` counts them: 682 pairs of 256 px are held in 360 MB
_UNRELATED, _RELATED = 0.2, 0.75
_MAX_FALL = 3.0
_MAX_CONTRAST = 1.03
_MAX_DISPLACED = 0.05  # a jitter of this size lowers the figure by about 15%
_DISPLACED_PAIRS = 16


class UnfitPairs(InputError):
    """Too few or too unlike for a figure."""


class PairAudit:
    """Colour is taken as the mean of its channels. A noise-free simulation gets its noise, as in training."""

    def __init__(self, source: ImageSet, captured: ImageSet, allow_partial: bool, progress: Progress) -> None:
        self._source, self._captured, self._shape = source, captured, (source.shape[0], source.shape[1])
        self._in_source, self._in_captured = pair_with_source(source, captured, allow_partial)
        # A repeated capture repeats its noise, which would count as signal.
        rows = np.sort(np.unique(captured.content.digests[self._in_captured], return_index=True)[1])
        if len(rows) < MIN_PAIRS:
            cause = f"An audit needs {MIN_PAIRS} pairs or more with different captures, and there are {len(rows)}."
            raise UnfitPairs(cause, _MORE_PAIRS)
        rows = rows[sampled_rows(len(rows), _BYTES_PER_PIXEL * self._shape[0] * self._shape[1])]
        self.count = len(rows)
        self.shown, self.rows = _examples_apart(rows)
        self.coherence = measure_coherence(self._read, self.rows, self._shape, progress)
        if self.coherence.coarsest < _UNRELATED or self.coherence.psf.sum() <= 0:
            raise UnfitPairs(
                f"The images of {captured.path} do not follow those of {source.path}, even at the coarsest scale.",
                "Check that each id shows the same picture, upright and in the same frame. If the blur is as wide as "
                "the image, audit its PSF or a fitted twin.",
            )

    def examined(self) -> tuple[Examined, Floats]:
        """With the sources of its examples."""
        found, psf = self.coherence, self.coherence.psf
        contrast = measure.coarse_contrast(psf, self._shape)
        figures = Figures(name="These captures", effective_px=found.effective_px, contrast=contrast)
        gain = found.capture_power / found.source_power / psf.sum() ** 2
        # A ring's mean coherence is far less noisy than one frequency's.
        signal, total = (ring_means(found.whole(one)) for one in (found.squared * gain, gain))
        mtf, floor = np.sqrt(np.where(signal > 0, signal, np.nan)), np.sqrt(np.maximum(total - signal.clip(0), 1e-12))
        sources, captures = (one[:, None] for one in self._read(self.shown))
        return Examined(figures, mtf, floor, *restored(psf, captures, sources)), sources

    def noise(self) -> Noise | None:
        """That which the set records, for images whose white is 1."""
        made, white = self._captured.provenance, float(self.coherence.psf.sum())
        if made.kind == "lab":
            with_halo_px = self._shape[1] * (1 + 2 * made.lab.halo_px / made.lab.source_px) if made.lab else 0
            return lab_noise(made.lab, round(with_halo_px), 1 / white)
        noise = missing_noise(made) or made.noise
        return noise and noise.scaled(1 / white)

    def findings(self) -> Iterator[Finding]:
        noise, found = self.noise(), self.coherence
        if (coarsest := found.coarsest) < _RELATED:
            detail = (
                f"Even at the coarsest scale the sources explain only {coarsest:.0%} of the captures. They may be "
                "mirrored, rotated or wrongly paired, or the blur is very wide. A low figure then shows no privacy."
            )
            remedy = "Check the pairs, or audit the PSF or a fitted twin."
            yield Finding(PAIRING, "unclear", "Pairs", detail, remedy, value=coarsest, limit=_RELATED)
        elif (fall := found.unexplained_fall(noise.grain_px if noise else 1)) > _MAX_FALL:
            detail = (
                "The captures hold detail above the noise that one PSF does not explain. They may be shifted, rotated "
                "or scaled against their sources, or differ in exposure. A low figure then shows no privacy."
            )
            remedy = "Check the registration, and that all captures have one scale. Or audit the PSF or a fitted twin."
            yield Finding(PAIRING, "unclear", "Pairs", detail, remedy, value=fall, limit=_MAX_FALL)
        elif (contrast := measure.coarse_contrast(found.psf, self._shape)) > _MAX_CONTRAST:
            detail = f"The captures have {contrast:.2f} times their sources' coarse contrast, which no optics give."
            remedy = "Check that the source is the sharp set, and that the captures were not scaled one by one."
            yield Finding(PAIRING, "unclear", "Pairs", detail, remedy, value=contrast, limit=_MAX_CONTRAST)
        elif (displaced := self._displaced_share()) > _MAX_DISPLACED:
            detail = (
                "The captures are rotated or scaled against their sources, or shift from one to the next. An attacker "
                "can undo that, so a low figure shows no privacy."
            )
            remedy = "Check the registration, and that the bench does not shake. Or audit the PSF or a fitted twin."
            yield Finding(PAIRING, "unclear", "Pairs", detail, remedy, value=displaced, limit=_MAX_DISPLACED)
        if (pairs := self.count) < ENOUGH_PAIRS:
            detail = f"With only {pairs} pairs the figure is uncertain, and reads low behind a wide blur."
            yield Finding("few-pairs", "warning", "Pairs", detail, _MORE_PAIRS, value=pairs, limit=ENOUGH_PAIRS)

    def _displaced_share(self) -> float:
        sources, captures = self._read(self.rows[:: len(self.rows) // _DISPLACED_PAIRS + 1])
        return displaced_share(sources, captures, self.coherence.psf, self.coherence.effective_px)

    def _read(self, rows: Array) -> tuple[Floats, Floats]:
        captures = planes(read_finite(self._captured, self._in_captured[rows]))
        if noise := missing_noise(self._captured.provenance):
            random = np.random.default_rng(rows[0])
            captures = with_noise(captures, noise, lambda shape: random.standard_normal(shape, np.float32))
        captures = in_source_frame(captures.mean(1, keepdims=True), self._captured, self._shape)
        return planes(read_finite(self._source, self._in_source[rows]), grey=True)[:, 0], captures[:, 0]


def _examples_apart(rows: Array) -> tuple[Array, Array]:
    """A filter that was estimated from an image would add some of that image's detail to its restoration."""
    shown = rows[:: len(rows) // min(len(rows) // MIN_PAIRS, 3)][:3]
    return shown, np.setdiff1d(rows, shown)
