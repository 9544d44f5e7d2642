"""What the window's analysis process runs. Each function chooses a new folder for its result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import labcapture.api as lc
from labcapture.app.inventory import identify_optics, unused_path
from labcapture_hardware.base.progress import Progress

if TYPE_CHECKING:
    from labcapture.capture.recipes import Recipe
    from labcapture.compare.metrics import Normalize
    from labcapture.optics.preview import DesignPreview

SetKind = Literal["sample", "folder", "coco"]


class Written(NamedTuple):
    path: Path
    summary: str
    has_notes: bool = False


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
    design, partial = identify_optics(inputs.optics).design, inputs.allow_partial
    fit = lc.fit_twin(inputs.source, inputs.captured, out, design=design, allow_partial=partial, progress=progress)
    tested = f"{fit.tested_pairs:,} {'held-out' if fit.held_out else 'fitted'} pairs"
    tested += " from a simulated bench" * fit.simulated_bench
    return Written(out, f"On {tested}, RMSE goes from {fit.start_rmse:.4f} to {fit.rmse:.4f}; SSIM is {fit.ssim:.3f}.")


def build_set(progress: Progress, kind: SetKind, folder: Path, size_px: int, resplit: bool = False) -> Written:
    """`folder` holds the images or COCO. The sample set needs none."""
    out = unused_path("datasets", "sample" if kind == "sample" else folder.resolve().name)
    if kind == "sample":
        built = lc.build_sample_set(out, size_px=size_px, progress=progress)
    else:
        build = lc.build_coco_set if kind == "coco" else lc.build_folder_set
        built = build(folder, out, size_px=size_px, resplit=resplit, progress=progress)
    return Written(out, str(built), bool(built.notes or built.skipped or built.findings))


def preview_design(progress: Progress, design: str, image: Path | int) -> "DesignPreview":
    from labcapture.optics import preview

    return preview.preview_design(design, image, progress)
