"""Estimating a twin from pairs of sources and captures."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from labcapture.data.lab_record import LabRecord
from labcapture.optics.design import Design
from labcapture.optics.psf_cache import cached_psf
from labcapture.twin.model import Placement, Twin, TwinFile, apply_response
from labcapture.twin.pairs import CapturePairs
from labcapture.twin.psf_analysis import Point, centred, centroid_px, find_leak, find_placement, placed
from labcapture.twin.psf_fit import PsfFit
from labcapture.twin.thumbnail_fit import ThumbnailFit, fit_thumbnails
from labcapture_calibration.fitting.registration import MIN_CORRELATION
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_STEPS_WITHOUT_PRIOR, _STEPS_WITH_PRIOR = 10, 14
_DEFAULT_PITCH_PX = 1.5
_HOT_PIXEL_PAIRS = 32


@dataclass(frozen=True)
class Estimate:
    """A twin without its noise, and the extra data for the report."""

    twin: Twin
    design_psf: Floats | None  # as designed, on the twin's grid
    placed_psf: Floats | None  # as oriented on the bench
    gain_spread: float  # from image to image, as a share
    mean_capture: Floats


def fixed_gamma(lab: LabRecord | None) -> float | None:
    """If superposition failed, a fitted response would absorb the error. Gamma is then fixed at its measured value."""
    if lab is None or lab.superposition_passed is not False:
        return None
    return 1.0 if lab.inverse_curve else lab.display_gamma or 1.0


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """Our threads each take a batch. Torch's would synchronise after every operation: slow on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_torch_thread()
def estimate_twin(pairs: CapturePairs, design: Design | None, progress: Progress) -> Estimate:
    lab = pairs.lab.provenance.lab
    design_psfs = _design_psfs(design, progress) if design else {}
    progress.start("Reading pairs")
    sources, captures = pairs.stacks()
    mean_capture = captures.mean(axis=0)
    level = float(mean_capture.mean())
    if level <= 0 or not np.ptp(sources.clip(0, 1), axis=0).any() or not np.ptp(captures, axis=0).any():
        raise InputError("The sources or the captures are black or all identical, so there is nothing to fit.")
    hot = _hot_pixels(captures[:_HOT_PIXEL_PAIRS])
    captures -= hot
    captures /= level
    smooth = fit_thumbnails(sources, captures, fixed_gamma(lab), progress)

    progress.start("Fitting the PSF", _STEPS_WITHOUT_PRIOR + _STEPS_WITH_PRIOR)
    light = np.zeros_like(captures)
    for index, source in enumerate(sources):
        light[index] = np.pad(apply_response(source, smooth.response) * smooth.illumination, pairs.halo_px)
    captures -= smooth.black
    solver = PsfFit(light, captures, smooth.vignetting, smooth.kernel, smooth.variance)
    kernel = solver.solve(None, _STEPS_WITHOUT_PRIOR, progress)
    placement = find_placement(kernel, design_psfs, lab) if design else Placement()
    on_bench = placed(design_psfs[placement.handedness], placement, lab, kernel.shape) if design else None
    # The prior is the design, scaled by its projection on the free fit, so a wrong design adds no bias.
    prior = None if on_bench is None else on_bench * np.float32(np.vdot(kernel, on_bench) / np.vdot(on_bench, on_bench))
    kernel = solver.solve(prior, _STEPS_WITH_PRIOR, progress)

    matched = (placement.correlation or 0) >= MIN_CORRELATION
    pitch_px = lab.source_px / lab.red_samples_across if lab and lab.red_samples_across else _DEFAULT_PITCH_PX
    background, near = (on_bench, placement.shift_px) if matched else (None, None)
    leak, leak_px = find_leak(kernel, background, near, max(pitch_px, 1))
    if design is None:
        placement = _placement_without_design(lab, leak_px or centroid_px(kernel))
    return Estimate(
        twin=_assemble(pairs, replace(smooth, black=smooth.black + hot / level), kernel, leak, placement, level),
        design_psf=centred(design_psfs[1], kernel.shape) if design else None,
        placed_psf=on_bench,
        gain_spread=float(1.4826 * (solver.gains - 1).abs().median()),  # a standard deviation that ignores outliers
        mean_capture=mean_capture,
    )


def _hot_pixels(captures: Floats) -> Floats:
    """The excess of pixels that exceed their neighbours by about the same amount in every capture. Elsewhere 0."""
    excess = np.stack([capture - cv2.medianBlur(capture, 5) for capture in captures])
    typical = np.median(excess, axis=0)
    spread = 1.4826 * np.median(abs(excess - typical), axis=0)
    return np.where(typical > 4 * np.maximum(spread, np.median(spread)), typical, np.float32(0))


def _design_psfs(design: Design, progress: Progress) -> dict[int, Floats]:
    """For each handedness."""
    found = {sign: cached_psf(design.with_handedness(sign), progress=progress) for sign in (1, -1)}
    return {sign: one.psf / np.float32(one.throughput) for sign, one in found.items()}


def _placement_without_design(lab: LabRecord | None, shift_px: Point) -> Placement:
    if lab is None or lab.psf_turn_deg is None:
        return Placement(shift_px=(round(shift_px[0], 3), round(shift_px[1], 3)))
    return Placement(turn_deg=lab.psf_turn_deg, mirrored=bool(lab.psf_mirrored), shift_px=lab.shift_px or shift_px)


def _assemble(
    pairs: CapturePairs, smooth: ThumbnailFit, kernel: Floats, leak: Floats, placement: Placement, level: float
) -> Twin:
    """Each part is scaled as `Twin` says, and the gain is the product of the scales."""
    # Few pixels depend on a PSF's far wings, so their sum is uncertain. Normalise to white at the frame's centre.
    total = np.float32(centred(kernel, tuple(side | 1 for side in smooth.illumination.shape)).sum() or 1)
    white, lamp, lens = smooth.response.max(), smooth.illumination.mean(), smooth.vignetting.mean()
    metadata = TwinFile(
        capture_shape=(pairs.lab.shape[0], pairs.lab.shape[1]),
        halo_px=pairs.halo_px,
        gain=float(level * total * white * lamp * lens),
        gamma=round(smooth.gamma, 4),
        leak=round(float(np.clip(leak.sum() / total, 0, 1)), 5),
        placement=placement,
        provenance=pairs.lab.provenance,
    )
    return Twin(
        metadata,
        response=smooth.response / white,
        illumination=smooth.illumination / lamp,
        psf=(kernel - leak) / total,
        sharp=leak / total,
        vignetting=smooth.vignetting / lens,
        black=smooth.black * np.float32(level),
    )
