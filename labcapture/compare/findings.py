"""The checks that say how far the scores of a comparison can be trusted."""

from collections.abc import Iterator

import numpy as np

from labcapture.compare.metrics import Normalize
from labcapture.compare.pairs import PairedSets
from labcapture.compare.scoring import Baseline, Scores
from labcapture.data.imageset import ImageSet
from labcapture.data.lab_record import LabRecord
from labcapture.data.provenance import accepted_by
from labcapture_hardware.base.findings import Finding

_MAX_PEAK = 1.5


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
    return Finding("shuffled-baseline", "failed", "", detail, remedy, value=gain, uncertainty=error, limit=2 * error)


def provenance_findings(a: ImageSet, b: ImageSet) -> Iterator[Finding]:
    for one, other in ((a, b), (b, a)):
        origin, other_origin, name = one.provenance, other.provenance, one.path.name
        is_lab, lab = other_origin.kind == "lab", other_origin.lab
        if origin.stand_in_design and origin.kind != "lab" and not other_origin.simulated_bench:
            if is_lab:
                detail = (
                    f"A placeholder design is compared with real captures: {name} does not simulate the "
                    f"metasurface used for {other.path.name}, so these scores do not test the model."
                )
                remedy = "Use your own design or a measured PSF, or fit a twin."
                yield Finding("placeholder-design-with-lab", "warning", "", detail, remedy, command="labcapture fit")
            else:
                detail = f"{name} was made with a placeholder design, which no real capture will match."
                yield Finding("placeholder-design", "warning", "", detail)
        if origin.stand_in_spectra:
            yield Finding("placeholder-spectra", "warning", "", f"{name} was made with placeholder spectra.")
        if origin.kind == "simulation" and not origin.lab and is_lab and lab and _moves_psf(lab):
            detail = f"{name} lacks the PSF orientation and shift that were measured for {other.path.name}."
            remedy = "Simulate again, like the lab set."
            yield Finding("psf-not-oriented", "warning", "", detail, remedy, command="labcapture simulate --like")
    halo_a, halo_b = (one.provenance.lab.halo_px if one.provenance.lab else 0 for one in (a, b))
    if halo_a != halo_b:
        detail = f"The sets are cropped differently, with halos of {halo_a} and {halo_b} pixels."
        yield Finding("different-crops", "warning", "", detail, value=abs(halo_a - halo_b), limit=0, unit="px")
    yield from accepted_gates(accepted_by([a.provenance, b.provenance]))


def accepted_gates(gates: tuple[str, ...]) -> Iterator[Finding]:
    if gates:
        detail = f"The captures failed these quality gates, which were accepted: {', '.join(gates)}."
        yield Finding("accepted-gates", "warning", "", detail)


def _moves_psf(lab: LabRecord) -> bool:
    rotation_deg = abs(((lab.psf_turn_deg or 0) + 180) % 360 - 180)
    return bool(lab.psf_mirrored or rotation_deg > 1 or np.hypot(*lab.shift_px or (0, 0)) > 0.5)


def image_findings(pairs: PairedSets, scores: Scores, normalize: Normalize) -> Iterator[Finding]:
    only_a, only_b = len(pairs.a) - len(pairs), len(pairs.b) - len(pairs)
    if only_a or only_b:
        detail = (
            f"Only the shared ids were compared: {only_a:,} images of {pairs.a.path.name} "
            f"and {only_b:,} of {pairs.b.path.name} have no pair."
        )
        yield Finding("unpaired-images", "warning", "", detail, value=only_a + only_b, limit=0, unit="images")
    too_bright = (np.maximum(scores.peak_a, scores.peak_b) > _MAX_PEAK) & (normalize == "none")
    for code, flags, what in (
        ("blank-images", scores.blank, "contain a blank image. Their scores are included in the means"),
        ("colour-with-grey", scores.greyed, "have one colour and one grey image. The channel mean was compared"),
        ("out-of-range", too_bright, "have values far above 1, the range that SSIM assumes"),
    ):
        if count := int(flags.sum()):
            detail = f"{count:,} pairs, such as {pairs.id(int(flags.argmax()))!r}, {what}."
            yield Finding(code, "warning", "", detail, value=count, limit=0, unit="pairs")
