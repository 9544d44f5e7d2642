"""The report of `fit`: the causes of the error between simulation and lab."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from labcapture.compare.metrics import normalized
from labcapture.data.images import resize
from labcapture.report.page import BLUE, GREY, ORANGE, new_figure, write_page
from labcapture.twin.estimate import Estimate
from labcapture.twin.evaluation import MAX_ANALYSED_PAIRS, MOSTLY_SHARP, Scores, plain_twin
from labcapture.twin.model import Twin
from labcapture.twin.pairs import CapturePairs
from labcapture.twin.summary import CAUSE_NAMES, NOT_MODELLED, FitSummary
from labcapture_hardware.base.arrays import Floats

_IMAGE_PX = 256
_ERROR_SCALE = 5
_NEGLIGIBLE = 0.01

_REMEDIES = {
    "placement": "Not a fault. Apply it in the simulation (`labcapture simulate --like`).",
    "psf": "Check focus and centring. What remains is fabrication error: train through the twin.",
    "response": "Capture with the inverse curve on, or in video pattern mode.",
    "illumination": "Centre and widen the beam on the DMD, and look for an aperture that clips it.",
    "leak": "Calibrate the polarisation again. A leak lets an attacker see the sharp image.",
    "black": "Block room light and light from the mirrors that are off. The default recipe masks hot pixels.",
    "noise": "Use more light, or show each image for longer.",
    "unexplained": "Not modelled: coherence, a blur that varies over the field, saturation, drift.",
}


def write_twin_report(
    path: Path, summary: FitSummary, estimate: Estimate, scores: Scores, tested: CapturePairs
) -> None:
    measured, causes = _measurements(summary, estimate), summary.ranked_causes()
    write_page(
        path,
        "twin/report.html",
        title="Twin of the bench",
        simulated=summary.simulated_bench,
        summary=summary,
        record=estimate.twin.metadata.provenance.lab,
        causes=[(CAUSE_NAMES[one], summary.shares[one], measured[one], _remedy(one, summary)) for one in causes],
        analysed_pairs=min(len(tested), MAX_ANALYSED_PAIRS),
        error_figure=_error_figure(summary, causes, scores),
        parts_figure=_parts_figure(estimate.twin),
        psfs=_psf_pictures(estimate),
        examples=_examples(estimate, scores, tested),
        error_scale=_ERROR_SCALE,
    )


def _remedy(cause: str, summary: FitSummary) -> str:
    """A leak is judged by its size, since a small share of the error can still reveal the image."""
    matters = _NEGLIGIBLE <= summary.leak < MOSTLY_SHARP if cause == "leak" else summary.shares[cause] >= _NEGLIGIBLE
    return _REMEDIES[cause] if matters else ""


def _measurements(summary: FitSummary, estimate: Estimate) -> dict[str, str]:
    twin, placement = estimate.twin, estimate.twin.metadata.placement
    white = twin(np.ones(twin.source_shape, np.float32))
    peak, black = float(np.percentile(white, 99)), float(twin(np.zeros(twin.source_shape, np.float32)).mean())
    halo_px = twin.metadata.halo_px
    field = twin.illumination * twin.vignetting[tuple(slice(halo_px, halo_px + side) for side in twin.source_shape)]
    dimmest, brightest = np.percentile(field, [2, 98])
    noise = np.sqrt(twin.metadata.noise.floor + twin.metadata.noise.slope * max(peak, 0))
    pose = f"{'mirrored, ' * placement.mirrored}rotated by {placement.turn_deg:.1f}°"
    grey = f"mid-grey gives {twin.response[128]:.0%} of the intensity of white"
    return {
        "placement": f"The PSF is {pose} and shifted by ({summary.shift_px[0]:z.1f}, {summary.shift_px[1]:z.1f}) px.",
        "psf": f"Its fine detail has a correlation of {placement.correlation or 0:.2f} with the design's.",
        "response": f"Gamma {summary.gamma:.2f}{', fixed and not fitted' * summary.gamma_held}: {grey}.",
        "illumination": f"The dim parts of the frame get {dimmest / brightest:.0%} as much light as the bright parts.",
        "leak": f"{summary.leak:.1%} of the light is not blurred.",
        "black": f"A black image gives {black / peak:z.1%} of white.",
        "noise": f"At white it is {noise / peak:.1%} of the signal.",
        "unexplained": f"Brightness also varies by {summary.gain_spread:.1%} between images, which the scores ignore.",
    }


def _error_figure(summary: FitSummary, causes: list[str], scores: Scores) -> Figure:
    figure, (bars, histogram) = new_figure(1, 2, (10, 3.2))
    shares = [100 * summary.shares[cause] for cause in causes]
    colours = [GREY if cause in NOT_MODELLED else BLUE for cause in causes]
    drawn = bars.barh([CAUSE_NAMES[cause] for cause in causes], shares, color=colours)
    bars.bar_label(drawn, [f"{share:.1f}%" for share in shares], padding=3)
    bars.invert_yaxis()
    bars.margins(x=0.2)
    bars.set_xlabel("Share of the plain simulation's squared error, %")
    edges = np.linspace(0, max(scores.plain_rmse.max(), scores.rmse.max(), 1e-6), 50)
    histogram.hist(scores.plain_rmse, edges, color=ORANGE, alpha=0.85, label="Plain simulation")
    histogram.hist(scores.rmse, edges, color=BLUE, alpha=0.85, label="Twin")
    histogram.set(xlabel="RMSE against the capture", ylabel="Pairs")
    histogram.legend()
    return figure


def _parts_figure(twin: Twin) -> Figure:
    figure, (curve, *maps) = new_figure(1, 3, (10, 2.9))
    curve.plot([0, 255], [0, 1], color=GREY, linestyle="--", label="Linear")
    curve.plot(twin.response, color=BLUE, label="Fitted")
    curve.set(title="Display response", xlabel="Level in the source", ylabel="Intensity")
    curve.legend()
    fields = {"Illumination": twin.illumination, "Vignetting": twin.vignetting}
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


def _examples(estimate: Estimate, scores: Scores, tested: CapturePairs) -> list[tuple[object, ...]]:
    order, plain = np.argsort(scores.rmse), plain_twin(estimate)
    examples: list[tuple[object, ...]] = []
    for name, index in {"Best": order[0], "Typical": order[len(order) // 2], "Worst": order[-1]}.items():
        source, capture = tested.read(index)
        capture, predicted = normalized(capture), normalized(estimate.twin(source))
        pictures = (source, normalized(plain(source)), predicted, capture, 0.5 + _ERROR_SCALE * (predicted - capture))
        examples.append((name, tested.id(index), scores.rmse[index], map(_small, pictures)))
    return examples


def _small(image: Floats) -> Floats:
    scale = _IMAGE_PX / max(image.shape)
    return resize(image, *(max(round(side * scale), 1) for side in image.shape))
