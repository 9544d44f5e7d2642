"""`fit`: a twin of the bench from sources and their captures, with a report on the causes of the error."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from labcapture.compare.findings import accepted_gates
from labcapture.data.imageset import open_set
from labcapture.optics.design import Design, design_name, load_design
from labcapture.runtime.results import REPORT_FILE, result_folder
from labcapture.twin.estimate import estimate_twin, fixed_gamma
from labcapture.twin.evaluation import Scores, error_shares, fit_noise, score
from labcapture.twin.model import MARKER, Placement, save_twin
from labcapture.twin.pairs import FEW_PAIRS, MIN_PAIRS, CapturePairs, choose_pairs
from labcapture.twin.report import write_twin_report
from labcapture.twin.summary import FitSummary
from labcapture_calibration.fitting.registration import MIN_CORRELATION
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table


def fit_twin(
    source: Path | str,
    lab: Path | str,
    out: Path | str,
    *,
    design: Design | Path | str | None = None,
    pairs: int = 500,
    allow_partial: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FitSummary:
    """Fit a twin on up to `pairs` pairs of the training split, and test it on up to as many of the other splits.

    `out` gets the twin, `report.html`, `summary.json` and `pairs.csv`. Without a `design` the PSF is free-form.
    """
    progress, out = progress or Progress(), Path(out)
    if pairs < MIN_PAIRS:
        raise InputError(f"A twin needs at least {MIN_PAIRS} pairs to fit on, not {pairs}.")
    chosen = None if design is None else load_design(design)
    fitted, held_out = choose_pairs(open_set(source), open_set(lab), pairs, allow_partial)
    tested = held_out or fitted
    with result_folder(out, MARKER, overwrite, [Path(source), Path(lab)]) as scratch:
        estimate = estimate_twin(fitted, chosen, progress)
        metadata = estimate.twin.metadata.model_copy(update={"noise": fit_noise(estimate.twin, fitted)})
        estimate = replace(estimate, twin=replace(estimate.twin, metadata=metadata))
        scores = score(estimate, tested, progress)
        summary = FitSummary(
            path=out,
            source=str(source),
            lab=str(lab),
            design=design_name(design) if design else None,
            fitted_pairs=len(fitted),
            tested_pairs=len(tested),
            held_out=held_out is not None,
            rmse=scores.rmse.mean(),
            ssim=scores.ssim.mean(),
            start_rmse=scores.plain_rmse.mean(),
            mean_capture_rmse=scores.mean_capture_rmse.mean(),
            gamma=metadata.gamma,
            gamma_held=fixed_gamma(metadata.provenance.lab) is not None,
            leak=metadata.leak,
            shift_px=metadata.placement.shift_px,
            gain=metadata.gain,
            gain_spread=estimate.gain_spread,
            shares=error_shares(estimate, tested, scores, progress),
            findings=(*_data_findings(fitted, held_out, chosen), *_fit_findings(metadata.placement, scores)),
            simulated_bench=metadata.provenance.simulated_bench,
            stand_in_design=bool(chosen and chosen.stand_in),
        )
        progress.start("Writing the report")
        rows = zip(map(tested.id, range(len(tested))), scores.ssim, scores.rmse, scores.plain_rmse, strict=True)
        write_table(scratch / "pairs.csv", ("id", "ssim", "rmse", "start_rmse"), rows)
        (scratch / "summary.json").write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        write_twin_report(scratch / REPORT_FILE, summary, estimate, scores, tested)
        save_twin(scratch, estimate.twin)
    return summary


def _data_findings(fitted: CapturePairs, held_out: CapturePairs | None, design: Design | None) -> Iterator[Finding]:
    provenance, lab = fitted.lab.provenance, fitted.lab.provenance.lab
    if held_out is None:
        detail = (
            f"There are only {len(fitted)} pairs, so all were used for the fit and none is held out. "
            "New images will score worse."
        )
        yield Finding("none-held-out", "warning", "", detail, value=len(fitted), limit=FEW_PAIRS, unit="pairs")
    if lab and lab.superposition_passed is False:
        error = lab.superposition_error
        detail = (
            f"This bench failed the superposition test{f' by {error:.1%}' if error else ''}: the intensities of two "
            "patterns do not add up, as with partly coherent light. A convolution cannot model that. The display's "
            "response was fixed, not fitted, so that the error is reported as unexplained and not as gamma."
        )
        yield Finding("superposition", "warning", "", detail, value=error)
    if lab and lab.recipe == "paper":
        detail = (
            "The paper's recipe keeps hot pixels, and the twin reproduces them. If one is an image's maximum, "
            "the rest is scaled down and the scores are too good."
        )
        remedy = "To mask them, process the run with the default recipe."
        yield Finding("hot-pixels", "warning", "", detail, remedy, command="labcapture process")
    yield from accepted_gates(provenance.accepted)
    if design and design.stand_in and not provenance.simulated_bench:
        detail = "The design is a placeholder: it does not describe a fabricated metasurface."
        yield Finding("placeholder-design", "warning", "", detail)
    if len(fitted.lab.shape) == 3:
        yield Finding("colour", "warning", "", "The captures are in colour. The twin models the mean of the channels.")


def _fit_findings(placement: Placement, scores: Scores) -> Iterator[Finding]:
    rmse, limit = float(scores.rmse.mean()), 0.8 * float(scores.mean_capture_rmse.mean())
    if rmse > limit:
        detail = "The twin predicts a capture hardly better than the mean of all captures does."
        remedy = "Check that the two sets belong together, have the same orientation, and are not mostly noise."
        yield Finding("poor-fit", "warning", "", detail, remedy, value=rmse, limit=limit)
    if (correlation := placement.correlation) is not None and correlation < MIN_CORRELATION:
        detail = "The fitted PSF does not match the design's at any rotation."
        remedy = "Check that this is the design of the metasurface in the beam."
        yield Finding("design-mismatch", "warning", "", detail, remedy, value=correlation, limit=MIN_CORRELATION)
    elif placement.handedness == -1:
        detail, remedy = "The PSF is that of the opposite handedness.", "Run the handedness calibration step."
        yield Finding("handedness", "warning", "", detail, remedy, command="labcapture calibrate handedness")
