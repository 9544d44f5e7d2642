"""What the window's analysis process runs. Each function chooses a new folder for its result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import labcapture.api as lc
from labcapture.app.inventory import identify_optics, unused_path
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress

if TYPE_CHECKING:
    from labcapture.audit.preview import DesignPreview
    from labcapture.capture.recipes import Recipe
    from labcapture.compare.metrics import Normalize


class Written(NamedTuple):
    path: Path
    summary: str
    has_notes: bool = False
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class CompareInputs:
    """`like` applies the captured set's PSF orientation, shift, crop and sampling to the simulation."""

    run: str
    source: str
    optics: str
    simulated: str = ""
    captured: str = ""
    recipe: "Recipe" = "red"
    halo: bool = False
    like: bool = True
    normalize: "Normalize" = "robust"
    allow_partial: bool = False


class CompareOutputs(NamedTuple):
    captured: Path | None = None
    simulated: Path | None = None
    comparison: Path | None = None


def process(progress: Progress, inputs: CompareInputs) -> CompareOutputs:
    out = unused_path("sets", f"{Path(inputs.run).name}-lab")
    lc.process_run(inputs.run, out, recipe=inputs.recipe, halo=inputs.halo, progress=progress)
    return CompareOutputs(captured=out)


def simulate(progress: Progress, inputs: CompareInputs) -> CompareOutputs:
    out = unused_path("sets", f"{Path(inputs.source).name}-simulated")
    design, psf, twin = identify_optics(inputs.optics)
    like = inputs.captured if inputs.like and inputs.captured and not twin else None
    lc.simulate_set(inputs.source, out, design=design, psf=psf, twin=twin, like=like, progress=progress)
    return CompareOutputs(simulated=out)


def compare(progress: Progress, inputs: CompareInputs) -> CompareOutputs:
    a, b, out = inputs.simulated, inputs.captured, unused_path("reports", Path(inputs.captured).name)
    lc.compare_sets(a, b, out, normalize=inputs.normalize, allow_partial=inputs.allow_partial, progress=progress)
    return CompareOutputs(comparison=out)


def process_simulate_compare(progress: Progress, inputs: CompareInputs) -> CompareOutputs:
    """An unobscured run is compared with its source. The outputs so far go to `progress.show` after each step."""
    with lc.Run(inputs.run) as run:
        obscured = run.sequence.state == "obscured"
    progress.show(outputs := process(progress, inputs))
    inputs = replace(inputs, captured=str(outputs.captured))
    simulated = simulate(progress, inputs).simulated if obscured else Path(inputs.source)
    progress.show(outputs := outputs._replace(simulated=simulated))
    return outputs._replace(comparison=compare(progress, replace(inputs, simulated=str(simulated))).comparison)


def fit_twin(progress: Progress, inputs: CompareInputs) -> Written:
    out = unused_path("models", f"{Path(inputs.captured).name}-twin")
    simulated = inputs.simulated and lc.open_set(inputs.simulated).provenance.kind == "simulation"
    fit = lc.fit_twin(
        inputs.source,
        inputs.captured,
        out,
        design=identify_optics(inputs.optics).design,
        simulation=inputs.simulated if simulated else None,
        normalize=inputs.normalize,
        allow_partial=inputs.allow_partial,
        progress=progress,
    )
    tested = f"{fit.tested_pairs:,} {'held-out' if fit.held_out else 'fitted'} pairs"
    tested += " from a simulated bench" * fit.simulated_bench
    start = "" if fit.compared_rmse is None else f"The simulation's RMSE is {fit.compared_rmse:.4f}. "
    change = f"On {tested}, RMSE goes from {fit.start_rmse:.4f} to {fit.rmse:.4f}; SSIM is {fit.ssim:.3f}."
    return Written(out, start + change, findings=fit.findings)


def preview_design(progress: Progress, design: str, image: Path | int) -> "DesignPreview":
    from labcapture.audit import preview

    return preview.preview_design(design, image, progress)


def audit(progress: Progress, source: str, optics: str = "", captured: str = "") -> Written:
    """Of the captured set if one is given, or else of the design, PSF or twin."""
    out = unused_path("reports", f"{Path(captured or optics).stem}-audit")
    given = {"lab": captured} if captured else identify_optics(optics)._asdict()
    summary = lc.audit_set(source, out, **given, progress=progress)
    return Written(out, summary.answer, findings=summary.findings)


def overlay(progress: Progress, results: list[Path]) -> "lc.Overlay":
    return lc.overlay_results(results, unused_path("reports", "overlay"), progress=progress)


def export_set(progress: Progress, dataset: Path, licence: str) -> Written:
    out = unused_path("exports", dataset.resolve().name)
    count = lc.export_set(dataset, out, licence=licence, progress=progress)
    return Written(out, f"{count:,} images are exported to {out}.")
