"""The checks that say how far the scores of a comparison can be trusted."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from labcapture.compare.metrics import MAX_PEAK, Normalize
from labcapture.compare.pairs import PairedSets
from labcapture.compare.scoring import Baseline, Scores
from labcapture.data.depth import read_as_12_bit
from labcapture.data.images_file import MAKE_AGAIN
from labcapture.data.imageset import ImageSet, is_selection, refuse_other_source
from labcapture.data.lab_record import LabRecord
from labcapture.data.order import UNVERIFIED
from labcapture.data.placeholders import PLACEHOLDER_DESIGN
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, Status

_MIN_TOP_1, _GOOD_TOP_1 = 0.5, 0.9


def as_lines(findings: tuple[Finding, ...]) -> tuple[str, ...]:
    return tuple(f"{finding.detail} {finding.advice}".strip() for finding in findings)


def compare_with_shuffled(scores: Scores, baseline: Baseline) -> Finding:
    """Passes if either mean is better than the shuffled one by two standard errors. The numbers are those of SSIM."""
    (gain, error), (rmse_gain, rmse_error) = (
        (float(high.mean() - low.mean()), float(np.sqrt(high.var() / len(high) + low.var() / len(low))))
        for high, low in ((scores.ssim, baseline.ssim), (baseline.rmse, scores.rmse))
    )
    if gain > 2 * error or rmse_gain > 2 * rmse_error:
        return Finding("shuffled-baseline", "ok", value=gain, uncertainty=error, limit=2 * error)
    detail, remedy = "The pairs agree no better than shuffled ones.", "Check the ids, the design and its orientation."
    return Finding(
        "shuffled-baseline", "failed", "Shuffled pairs", detail, remedy, value=gain, uncertainty=error, limit=2 * error
    )


def check_pairing(pairs: PairedSets, baseline: Baseline) -> Finding:
    """The top-1 match. It is the only evidence that ids belong together, unless the sets record one source."""
    a, b, share = pairs.a, pairs.b, baseline.best_match_share
    status: Status = "ok" if share >= _GOOD_TOP_1 else "unclear" if share >= _MIN_TOP_1 else "failed"
    detail = f"Only {share:.0%} of {len(baseline.ssim)} images correlate best with the image of the same id."
    remedy = "Check that both sets stem from the same images under the same ids, and check the design."
    if status != "ok" and (a.is_derived or b.is_derived) and a.origin and b.origin:
        if a.origin[pairs.in_a].same_as(b.origin[pairs.in_b]).all():
            status, remedy = "warning" if status == "failed" else "ok", "Check the design and its orientation."
            detail += " Both sets stem from the same source, so the optics differ or the images are alike."
        elif status == "failed" and not any(map(_may_hold_captures, (a, b))):
            refuse_other_source(a, b, pairs.in_a, pairs.in_b)
    for one in (a, b):
        if share < _GOOD_TOP_1 and any(finding.code == UNVERIFIED for finding in one.provenance.findings):
            raise InputError(f"{one.path} stems from a set whose files were changed. {detail}", MAKE_AGAIN)
    error = math.sqrt(share * (1 - share) / len(baseline.ssim))
    numbers: dict[str, Any] = {"value": 100 * share, "uncertainty": 100 * error, "limit": 100 * _MIN_TOP_1, "unit": "%"}
    return Finding("top-1-match", status, "Top-1 match", detail, remedy, **numbers)


def _may_hold_captures(one: ImageSet) -> bool:
    """Another program's captures or simulations are of the kind `source` too, and may be upside down."""
    return not one.is_derived and one.provenance.details.get("made by") not in ("dataset coco", "dataset sample")


def provenance_findings(a: ImageSet, b: ImageSet) -> Iterator[Finding]:
    """Those of the two sets, and those of comparing them."""
    for one, other in ((a, b), (b, a)):
        origin, other_origin, name = one.provenance, other.provenance, one.path.name
        is_lab, lab = other_origin.kind == "lab", other_origin.lab
        # The simulated bench has the placeholder design in its beam, and real captures need a stronger warning.
        on_a_bench = is_lab or other_origin.simulated_bench
        yield from (found for found in origin.findings if not (on_a_bench and found.code == PLACEHOLDER_DESIGN.code))
        if origin.stand_in_design and origin.kind != "lab" and is_lab and not other_origin.simulated_bench:
            detail = (
                f"A placeholder design is compared with real captures: {name} does not simulate the "
                f"metasurface used for {other.path.name}, so these scores do not test the model."
            )
            remedy = "Use your own design or a measured PSF, or fit a twin."
            yield Finding("placeholder-design-with-lab", "warning", "Design", detail, remedy, command="labcapture fit")
        if origin.kind == "simulation" and not origin.lab and is_lab and lab and _moves_psf(lab):
            detail = f"{name} lacks the PSF orientation and shift that were measured for {other.path.name}."
            remedy = "Simulate again, like the lab set."
            yield Finding("psf-not-oriented", "warning", "PSF", detail, remedy, command="labcapture simulate --like")
    halo_a, halo_b = (one.provenance.lab.halo_px if one.provenance.lab else 0 for one in (a, b))
    if halo_a != halo_b:
        detail = f"The sets are cropped differently, with halos of {halo_a} and {halo_b} pixels."
        yield Finding("different-crops", "warning", "Crop", detail, value=abs(halo_a - halo_b), limit=0, unit="px")


def _moves_psf(lab: LabRecord) -> bool:
    rotation_deg = abs(((lab.psf_turn_deg or 0) + 180) % 360 - 180)
    return bool(lab.psf_mirrored or rotation_deg > 1 or np.hypot(*lab.shift_px or (0, 0)) > 0.5)


def image_findings(pairs: PairedSets, scores: Scores, normalize: Normalize) -> Iterator[Finding]:
    only_a, only_b = len(pairs.a) - len(pairs), len(pairs.b) - len(pairs)
    if (only_a or only_b) and not is_selection(pairs.a, pairs.b, pairs.in_a, pairs.in_b):
        detail = (
            f"Only the shared ids were compared: {only_a:,} images of {pairs.a.path.name} "
            f"and {only_b:,} of {pairs.b.path.name} have no pair."
        )
        yield Finding("unpaired-images", "warning", "Pairs", detail, value=only_a + only_b, limit=0, unit="images")
    yield from (read_as_12_bit(one.path.name) for one in (pairs.a, pairs.b) if normalize == "none" and one.is_12_bit)
    too_bright = (np.maximum(scores.peak_a, scores.peak_b) > MAX_PEAK) & (normalize == "none")
    for code, flags, what in (
        ("blank-images", scores.blank, "contain a blank image. Their scores are included in the means"),
        ("colour-with-grey", scores.greyed, "have one colour and one grey image. The channel mean was compared"),
        ("out-of-range", too_bright, "have values far above 1, the range that SSIM assumes"),
    ):
        if count := int(flags.sum()):
            detail = f"{count:,} pairs, such as {pairs.id(int(flags.argmax()))!r}, {what}."
            yield Finding(code, "warning", "Pairs", detail, value=count, limit=0, unit="pairs")
