"""`fit`: a twin of the bench from sources and their captures, with a report on the gap that it closes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from labcapture.data.imageset import open_set
from labcapture.optics.design import Design, load_design
from labcapture.runtime.results import result_folder
from labcapture.twin.estimate import Estimate, estimate_twin, held_gamma
from labcapture.twin.gap import Scores, fit_noise, score, share_gap
from labcapture.twin.model import MARKER, save_twin
from labcapture.twin.pairs import MIN_PAIRS, Pairs, choose_pairs
from labcapture.twin.report import write_twin_report
from labcapture.twin.summary import FitSummary
from labcapture_calibration.fitting.registration import LEAST_CORRELATION
from labcapture_hardware.base.errors import InputError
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
    """Fit a twin on up to `pairs` pairs of the training split, and test it on as many of the others.

    `out` gets the twin, `report.html`, `summary.json` and `pairs.csv`. Without a `design` the PSF is free-form.
    """
    progress, out = progress or Progress(), Path(out)
    if pairs < MIN_PAIRS:
        raise InputError(f"A twin needs at least {MIN_PAIRS} pairs to fit on, not {pairs}.")
    chosen = design if design is None or isinstance(design, Design) else load_design(design)
    fitted, held_out = choose_pairs(open_set(source), open_set(lab), pairs, allow_partial)
    tested = held_out or fitted
    with result_folder(out, MARKER, overwrite, [Path(source), Path(lab)]) as scratch:
        estimate = estimate_twin(fitted, chosen, progress)
        facts = estimate.twin.facts.model_copy(update={"noise": fit_noise(estimate.twin, fitted)})
        estimate = replace(estimate, twin=replace(estimate.twin, facts=facts))
        scores = score(estimate, tested, progress)
        summary = FitSummary(
            path=out,
            source=str(source),
            lab=str(lab),
            design="given in Python" if isinstance(design, Design) else design and str(design),
            fitted_pairs=len(fitted),
            tested_pairs=len(tested),
            held_out=held_out is not None,
            rmse=scores.rmse.mean(),
            ssim=scores.ssim.mean(),
            start_rmse=scores.plain_rmse.mean(),
            mean_capture_rmse=scores.mean_capture_rmse.mean(),
            gamma=facts.gamma,
            gamma_held=held_gamma(facts.provenance.lab) is not None,
            leak=facts.leak,
            shift_px=facts.placement.shift_px,
            gain=facts.gain,
            gain_spread=estimate.gain_spread,
            shares=share_gap(estimate, tested, progress),
            warnings=(*_on_the_data(fitted, held_out, chosen), *_on_the_fit(estimate, scores)),
            simulated_bench=facts.provenance.simulated_bench,
            stand_in_design=bool(chosen and chosen.stand_in),
        )
        progress.start("Writing the report")
        rows = zip(map(tested.id, range(len(tested))), scores.ssim, scores.rmse, scores.plain_rmse, strict=True)
        write_table(scratch / "pairs.csv", ("id", "ssim", "rmse", "start_rmse"), rows)
        (scratch / "summary.json").write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        write_twin_report(scratch / "report.html", summary, estimate, scores, tested)
        save_twin(scratch, estimate.twin)
    return summary


def _on_the_data(fitted: Pairs, held_out: Pairs | None, design: Design | None) -> Iterator[str]:
    provenance = fitted.lab.provenance
    if held_out is None:
        yield (
            f"There are only {len(fitted)} pairs, so all were used for the fit and none is held out. "
            "These scores are better than new images will get."
        )
    if provenance.lab and provenance.lab.superposition_passed is False:
        error = provenance.lab.superposition_error
        yield (
            f"This bench failed the superposition test{f' by {error:.1%}' if error else ''}: the light of two "
            "patterns does not add up, as happens with partly coherent light. No convolution models that. The "
            "display's response was held, not fitted, so that the error shows as unexplained and not as gamma."
        )
    if provenance.lab and provenance.lab.recipe == "paper":
        yield (
            "The paper's recipe keeps hot pixels, and the twin reproduces them. Where one sets an image's maximum, "
            "the rest counts as dim and the scores flatter. The default recipe of `process` masks them."
        )
    if provenance.accepted:
        yield f"The captures passed these quality gates only with --accept: {', '.join(provenance.accepted)}."
    if design and design.stand_in and not provenance.simulated_bench:
        yield "The design is a stand-in: it describes no fabricated metasurface."
    if len(fitted.lab.shape) == 3:
        yield "The captures are in colour. The twin models their grey, the mean of the channels."


def _on_the_fit(estimate: Estimate, scores: Scores) -> Iterator[str]:
    placement = estimate.twin.facts.placement
    if scores.rmse.mean() > 0.8 * scores.mean_capture_rmse.mean():
        yield (
            "The twin predicts a capture hardly better than the mean of all captures does. "
            "Check that the two sets belong together, lie the same way up, and are not mostly noise."
        )
    if placement.correlation is not None and placement.correlation < LEAST_CORRELATION:
        yield "The fitted PSF is unlike the design's at any turn. Is this the design of the metasurface in the beam?"
    elif placement.handedness == -1:
        yield "The PSF is that of the opposite handedness. Run `labcapture calibrate handedness`."
