"""The report of `fit`: the causes of the error between simulation and lab."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from labcapture.compare.metrics import Normalize, normalized, normalized_pair
from labcapture.data.pixels import resize, to_grey
from labcapture.data.provenance import about_sample
from labcapture.optics.noise import variance
from labcapture.report.page import BLUE, GREY, ORANGE, new_figure, write_page
from labcapture.twin.estimate import Estimate
from labcapture.twin.evaluation import MAX_ANALYSED_PAIRS, MOSTLY_SHARP, Evaluation, Scores
from labcapture.twin.pairs import CapturePairs
from labcapture.twin.summary import CAUSE_NAMES, NOT_MODELLED, FitSummary
from labcapture.twin.verdicts import CODES, DESIGN_MATCH, LED_NOISE
from labcapture_hardware.base.arrays import Floats

_IMAGE_PX = 256
_ERROR_SCALE = 5
_NEGLIGIBLE = 0.05

_REMEDIES = {
    "placement": "Not a fault. Apply it in the simulation (`labcapture simulate --like`).",
    "psf": "Check focus and centring. What remains is fabrication error: train through the twin.",
    "noise": "Use more light, or show each image for longer.",
    "unexplained": "Not modelled: coherence, a blur that varies over the field, saturation, drift.",
}
_ORIENT_AGAIN = "The lab set records another orientation or none. Calibrate with this design."


def write_twin_report(
    path: Path, summary: FitSummary, evaluation: Evaluation, scores: Scores, tested: CapturePairs
) -> None:
    estimate, causes = evaluation.estimate, summary.ranked_causes()
    write_page(
        path,
        "twin/report.html",
        title="Twin of the bench",
        simulated=summary.simulated_bench,
        findings=summary.findings,
        about={
            "Design": summary.design or "none, so the PSF is free-form",
            **about_sample(summary),
            "Made": summary.created,
        },
        summary=summary,
        record=estimate.twin.metadata.provenance.lab,
        causes=[
            (CAUSE_NAMES[one], summary.shares[one], *_found_and_remedy(one, summary, evaluation)) for one in causes
        ],
        analysed_pairs=min(len(tested), MAX_ANALYSED_PAIRS),
        error_figure=_error_figure(summary, causes, scores),
        parts_figure=_parts_figure(estimate),
        psfs=_psf_pictures(estimate),
        examples=_examples(evaluation, scores, tested),
        error_scale=_ERROR_SCALE,
    )


def _found_and_remedy(cause: str, summary: FitSummary, evaluation: Evaluation) -> tuple[str, str]:
    """A cause with a verdict is judged by its size, since a leak with a small share can still reveal the image."""
    codes = {CODES.get(cause), *([LED_NOISE] if cause == "shake" else [])}
    if found := [verdict for verdict in summary.verdicts if verdict.code in codes]:
        return " ".join(one.detail for one in found), " ".join(dict.fromkeys(one.advice for one in found))
    twin, placement = evaluation.estimate.twin, evaluation.estimate.twin.metadata.placement
    white = max(float(np.percentile(twin(np.ones(twin.source_shape, np.float32)), 90)), 1e-30)
    pose = f"{'mirrored, ' * placement.mirrored}rotated by {placement.turn_deg:.1f}°"
    match = next((one.detail for one in summary.verdicts if one.code == DESIGN_MATCH), "")
    measured = {
        "placement": f"The PSF is {pose} and shifted by ({summary.shift_px[0]:z.1f}, {summary.shift_px[1]:z.1f}) px.",
        "psf": match,
        "noise": f"At white it is {variance(np.array(white), twin.metadata.noise) ** 0.5 / white:.1%} of the signal.",
    }
    remedy = _ORIENT_AGAIN if cause == "placement" and evaluation.start.is_like_lab else _REMEDIES[cause]
    return measured.get(cause, ""), remedy if summary.shares[cause] >= _NEGLIGIBLE else ""


def _error_figure(summary: FitSummary, causes: list[str], scores: Scores) -> Figure:
    figure, (bars, histogram) = new_figure(1, 2, (10, 3.6))
    shares = [100 * summary.shares[cause] for cause in causes]
    colours = [GREY if cause in NOT_MODELLED else BLUE for cause in causes]
    drawn = bars.barh([CAUSE_NAMES[cause] for cause in causes], shares, color=colours)
    bars.bar_label(drawn, [f"{share:.1f}%" for share in shares], padding=3)
    bars.invert_yaxis()
    bars.margins(x=0.2)
    bars.set_xlabel("Share of the simulation's squared error, %")
    edges = np.linspace(0, max(scores.start_rmse.max(), scores.rmse.max(), 1e-6), 50)
    histogram.hist(scores.start_rmse, edges, color=ORANGE, alpha=0.85, label="Simulation")
    histogram.hist(scores.rmse, edges, color=BLUE, alpha=0.85, label="Twin")
    histogram.set(xlabel="RMSE against the capture", ylabel="Pairs")
    histogram.legend()
    return figure


def _parts_figure(estimate: Estimate) -> Figure:
    twin, (figure, (curve, *maps)) = estimate.twin, new_figure(2, 3, (10, 5.6))
    curve.plot([0, 255], [0, 1], color=GREY, linestyle="--", label="Linear")
    curve.plot(twin.response, color=BLUE, label="Fitted")
    curve.set(title="Display response", xlabel="Level in the source", ylabel="Intensity")
    curve.legend()
    fields = {
        "Illumination": twin.illumination,
        "Vignetting": twin.vignetting / estimate.pattern,
        "Dust and fringes": estimate.pattern,
        "Hot spot, over the picture's mean": twin.hot_spot / twin.metadata.gain,
        "Black level, over white": twin.black / twin.metadata.gain,
    }
    for axes, (title, field) in zip(maps, fields.items(), strict=True):
        figure.colorbar(axes.imshow(_small(field), cmap="viridis"), ax=axes, shrink=0.8)
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def _psf_pictures(estimate: Estimate) -> dict[str, Any]:
    """On a square-root scale, cropped to the bright part."""
    twin = estimate.twin
    psfs = {"Design": estimate.design_psf, "Design, as oriented": estimate.placed_psf}
    psfs["Fitted, with the leak"] = twin.total_psf
    fitted = abs(twin.psf if twin.metadata.leak < MOSTLY_SHARP else twin.sharp)
    bright = np.argwhere(fitted >= 0.1 * fitted.max()) - np.array(twin.psf.shape) // 2
    reach = max(int(1.4 * np.percentile(abs(bright).max(axis=1), 98)), 12)
    window = tuple(slice(max(side // 2 - reach, 0), side // 2 + reach + 1) for side in twin.psf.shape)
    pictures = {name: _small(np.sqrt(normalized(psf[window]).clip(0))) for name, psf in psfs.items() if psf is not None}
    return {"pictures": pictures, "width_px": twin.psf[window].shape[1]}


def _examples(evaluation: Evaluation, scores: Scores, tested: CapturePairs) -> list[tuple[object, ...]]:
    order = np.argsort(scores.rmse)
    how: Normalize = "peak" if evaluation.normalize == "none" else evaluation.normalize
    examples: list[tuple[object, ...]] = []
    for name, index in {"Best": order[0], "Typical": order[len(order) // 2], "Worst": order[-1]}.items():
        source, capture = tested.read(index)
        start = normalized_pair(evaluation.start.image(tested.id(index), source), capture, how)[0]
        predicted, capture = normalized_pair(evaluation.estimate.twin(source), capture, how)
        pictures = (to_grey(source), start, predicted, capture, 0.5 + _ERROR_SCALE * (predicted - capture))
        examples.append((name, tested.id(index), scores.rmse[index], map(_small, pictures)))
    return examples


def _small(image: Floats) -> Floats:
    scale = _IMAGE_PX / max(image.shape)
    return resize(image, *(max(round(side * scale), 1) for side in image.shape))
