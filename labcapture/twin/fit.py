"""`fit`: a twin of the bench from sources and their captures, with a report on the causes of the error."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from labcapture.compare.metrics import Normalize
from labcapture.data.imageset import closing_sets, open_set
from labcapture.data.placeholders import PLACEHOLDER_DESIGN
from labcapture.data.provenance import Provenance, now
from labcapture.optics.design import Design, design_name, load_design
from labcapture.optics.fingerprints import design_fingerprint
from labcapture.runtime.results import REPORT_FILE, result_folder
from labcapture.twin.estimate import estimate_twin, fixed_gamma
from labcapture.twin.evaluation import Evaluation, Scores, ideal_start
from labcapture.twin.model import MARKER, SUMMARY, Twin, save_twin
from labcapture.twin.pairing import refuse_wrong_pairs
from labcapture.twin.pairs import FEW_PAIRS, MIN_PAIRS, ChosenPairs, choose_pairs
from labcapture.twin.randomness import measure_randomness
from labcapture.twin.report import write_twin_report
from labcapture.twin.start import from_design, from_set
from labcapture.twin.summary import FitSummary
from labcapture.twin.verdicts import doubtful_causes, verdicts
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table

_POOR_FIT = 0.8  # of the mean capture's RMSE


@closing_sets()
def fit_twin(
    source: Path | str,
    lab: Path | str,
    out: Path | str,
    *,
    design: Design | Path | str | None = None,
    simulation: Path | str | None = None,
    normalize: Normalize = "robust",
    pairs: int = 500,
    allow_partial: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FitSummary:
    """Fit a twin on up to `pairs` pairs of the training split, and test it on up to as many of the other splits.

    `out` gets the twin, `report.html`, `summary.json` and `pairs.csv`. Without a `design` the PSF is free-form.
    The scores start from the set `simulation`, or else from the design simulated like the lab set. `normalize` is
    as in `compare_sets`.
    """
    progress, out = progress or Progress(), Path(out)
    if pairs < MIN_PAIRS:
        raise InputError(f"A twin needs at least {MIN_PAIRS} pairs to fit on, not {pairs}.")
    if normalize not in get_args(Normalize):
        raise InputError(f"There is no normalisation {normalize!r}.", f"Use one of {', '.join(get_args(Normalize))}.")
    chosen, name = (None, "") if design is None else (load_design(design), design_name(design))
    sets = open_set(source), open_set(lab)
    found = choose_pairs(*sets, pairs, allow_partial)
    fitted, tested, start = found.fitted, found.held_out or found.fitted, None
    inputs = {"source": sets[0].content.fingerprint, "lab": sets[1].content.fingerprint}
    if chosen:
        start, inputs["design"] = from_design(chosen, name, sets[1], progress), design_fingerprint(chosen)
    if simulation is not None:
        start, inputs["simulation"] = from_set(simulation, found.every)
    paths = [Path(one) for one in (source, lab, design, simulation) if isinstance(one, Path | str)]
    with result_folder(out, MARKER, overwrite, paths) as scratch:
        estimate = estimate_twin(fitted, chosen, progress)
        if not sets[1].is_derived or sets[0].origin is None:
            refuse_wrong_pairs(estimate.twin, found.used, progress)
        randomness = measure_randomness(estimate.twin, found.used, progress)
        checked = verdicts(estimate, randomness)
        estimate = replace(estimate, twin=_updated(estimate.twin, **randomness.for_twin()))
        evaluation = Evaluation(estimate, start or ideal_start(estimate), normalize, progress)
        scores = evaluation.scores(tested)
        compared = [*scores.start_rmse, *evaluation.start_rmse(found.every.without(tested))] if start else []
        own = (*_data_findings(found, chosen), *_poor_fit(scores), *checked)
        made = Provenance(design=name, findings=own).inheriting(sets[1].provenance, sets[0].provenance)
        twin = _updated(estimate.twin, created=now(), design=made.design, inputs=inputs, findings=made.findings)
        metadata = twin.metadata
        summary = FitSummary(
            path=out,
            created=metadata.created,
            source=str(source),
            lab=str(lab),
            design=name or None,
            **made.model_dump(include={"sample", "note", "dials_deg"}),
            inputs=inputs,
            fitted_pairs=len(fitted),
            tested_pairs=len(tested),
            held_out=found.held_out is not None,
            normalize=normalize,
            start=evaluation.start.name,
            compared_pairs=len(compared),
            compared_rmse=float(np.mean(compared)) if start else None,
            rmse=scores.rmse.mean(),
            ssim=scores.ssim.mean(),
            start_rmse=scores.start_rmse.mean(),
            mean_capture_rmse=scores.mean_capture_rmse.mean(),
            gamma=metadata.gamma,
            gamma_uncertainty=estimate.readings.gamma.uncertainty,
            gamma_held=fixed_gamma(metadata.provenance.lab) is not None,
            leak=metadata.leak,
            shift_px=metadata.placement.shift_px,
            gain=metadata.gain,
            gain_spread=metadata.gain_spread,
            shares=evaluation.error_shares(tested, scores, doubtful_causes(checked)),
            verdicts=checked,
            findings=metadata.findings,
            simulated_bench=made.simulated_bench,
            stand_in_design=bool(chosen and chosen.stand_in),
        )
        progress.start("Writing the report")
        rows = zip(map(tested.id, range(len(tested))), scores.ssim, scores.rmse, scores.start_rmse, strict=True)
        write_table(scratch / "pairs.csv", ("id", "ssim", "rmse", "start_rmse"), rows)
        (scratch / SUMMARY).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        write_twin_report(scratch / REPORT_FILE, summary, evaluation, scores, tested)
        save_twin(scratch, twin)
    return summary


def _updated(twin: Twin, **changes: object) -> Twin:
    return replace(twin, metadata=twin.metadata.model_copy(update=changes))


def _data_findings(pairs: ChosenPairs, design: Design | None) -> Iterator[Finding]:
    count, provenance = len(pairs.fitted), pairs.every.lab.provenance
    if pairs.held_out is None:
        detail = (
            f"There are only {count} pairs, so all were used for the twin's fit and none is held out. "
            "New images will score worse."
        )
        yield Finding("none-held-out", "warning", "Few pairs", detail, value=count, limit=FEW_PAIRS, unit="pairs")
    lab, inherited = provenance.lab, {finding.code for finding in provenance.findings}
    if lab and lab.superposition_passed is False and "superposition" not in inherited:
        error = lab.superposition_error
        detail = (
            f"This bench failed the superposition test{f' by {error:.1%}' if error else ''}, so no PSF describes it."
        )
        yield Finding("superposition", "warning", "Superposition", detail, value=error)
    if lab and lab.recipe == "paper":
        detail = (
            "The paper's recipe keeps hot pixels, and the twin reproduces them. If one is an image's maximum, "
            "scores that are normalised to the peak are too good."
        )
        remedy = "To mask them, process the run with the default recipe."
        yield Finding("hot-pixels", "warning", "Hot pixels", detail, remedy, command="labcapture process")
    if design and design.stand_in and not provenance.simulated_bench:
        yield PLACEHOLDER_DESIGN
    if len(pairs.every.lab.shape) == 3 or (len(pairs.every.source.shape) == 3 and "shown-as-grey" not in inherited):
        detail = "The images are in colour. The twin models the mean of the channels."
        yield Finding("colour", "warning", "Colour", detail)


def _poor_fit(scores: Scores) -> Iterator[Finding]:
    margins = scores.rmse - _POOR_FIT * scores.mean_capture_rmse
    rmse, limit = float(scores.rmse.mean()), _POOR_FIT * float(scores.mean_capture_rmse.mean())
    if rmse > limit:
        detail = "The twin predicts a capture hardly better than the mean of all captures does."
        remedy = "Check that the two sets have the same orientation, and that the captures are not mostly noise."
        uncertainty = float(margins.std() / len(margins) ** 0.5)
        yield Finding("poor-fit", "warning", "Twin", detail, remedy, value=rmse, uncertainty=uncertainty, limit=limit)
