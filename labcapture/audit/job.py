"""`audit`: the effective pixels that an attacker can recover, from the optics or from captures alone."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from labcapture.audit import measure
from labcapture.audit.captures import refuse_obscured
from labcapture.audit.examine import Examined, examine
from labcapture.audit.pairs import PairAudit
from labcapture.audit.plain_optics import CLEAR, circular_psf, defocus_with, iris_with
from labcapture.audit.report import SPECTRUM, write_report
from labcapture.audit.scenes import Scenes, check_size, measure_scenes, planes, read_finite
from labcapture.audit.summary import AuditSummary
from labcapture.audit.tolerances import leak_tolerance, phase_tolerance
from labcapture.data.imageset import ImageSet, closing_sets, describe_shape, open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.noise_record import Noise
from labcapture.data.provenance import ABOUT, Provenance, now
from labcapture.optics.blur import useful_part
from labcapture.optics.design import Design
from labcapture.optics.like import with_red_site_blur
from labcapture.optics.noise import SensorSettings
from labcapture.optics.psf import psf_size
from labcapture.optics.psf_source import WINDOWS_PX, DesignPsf, FilePsf, PsfOptions
from labcapture.optics.simulate import choose_optics
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import result_folder
from labcapture.twin.model import Twin
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.progress import Progress

SUMMARY = "summary.json"
_EXAMPLES = 3


@dataclass(frozen=True)
class _Audited:
    """What was examined, the camera that plain optics are given for comparison, and keys of the summary."""

    examined: Examined
    examples: Floats
    scenes: Scenes
    provenance: Provenance
    values: dict[str, Any]
    noise: Noise
    geometry: Design = field(default=CLEAR)
    lab: LabRecord | None = None


@closing_sets()
def audit_set(
    source: Path | str,
    out: Path | str,
    *,
    design: Design | Path | str | None = None,
    psf: Path | str | None = None,
    twin: Path | str | None = None,
    lab: Path | str | None = None,
    sensor: SensorSettings | None = None,
    psf_scale: float = 1.0,
    psf_dark: float | None = None,
    grey: bool = False,
    allow_partial: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> AuditSummary:
    """Find how much of the `source` images an attacker can recover, and write `report.html` and `summary.json`.

    Give a `design`, a `psf` file or a `twin`, whose camera is `sensor`; or the captures alone, as `lab`.
    `grey` averages a colour source's channels first. The `psf_` options are as in `read_psf`.
    """
    progress, options = progress or Progress(), PsfOptions(scale=psf_scale, dark=psf_dark)
    if [design, psf, twin, lab].count(None) != 3:
        raise InputError("Give exactly one of --design, --psf, --twin and --lab.", "`--design example` is shipped.")
    if lab is not None and (sensor or options != PsfOptions()):
        raise InputError("Captures have their own noise and PSF, so --lab takes no option for either.")
    images, sensor = open_set(source), sensor or SensorSettings()
    refuse_obscured(images)
    check_size(images)
    inputs = [Path(path) for path in (source, design, psf, twin, lab) if isinstance(path, Path | str)]
    with result_folder(Path(out), SPECTRUM, overwrite, inputs) as scratch:
        if lab is None:
            optics = choose_optics(design, psf, twin, None, options, progress=progress)
            audited = _of_optics(images, optics, sensor, grey, progress)
        else:
            audited = _of_pairs(images, open_set(lab), allow_partial, progress)
        progress.start("Comparing with plain optics")
        plain = _plain_optics(audited)
        made = audited.provenance.inheriting(images.provenance)
        summary = AuditSummary(
            **dict(audited.examined.figures),
            **{key: one.figures for key, one in plain.items()},
            **{key: getattr(made, key) for key in (*ABOUT, "simulated_bench", "findings")},
            **{"camera": _describe(sensor), "images": len(images)} | audited.values,
            lower_bound=lab is not None,
            source=str(images.path.resolve()),
            image_shape=audited.scenes.shape,
            colour=audited.scenes.colour,
            created=now(),
            inputs={"source": images.content.fingerprint, **made.inputs},
        )
        progress.start("Writing the report")
        write_report(scratch, summary, audited.examples, [audited.examined, plain["defocus"], plain["iris"]])
        values = summary.model_dump(mode="json") | {"answer": summary.answer}
        write_atomically(scratch / SUMMARY, json.dumps(values, indent=2).encode())
    return summary


def _of_optics(
    images: ImageSet, optics: DesignPsf | FilePsf | Twin, sensor: SensorSettings, grey: bool, progress: Progress
) -> _Audited:
    scenes, noise = measure_scenes(images, grey or isinstance(optics, Twin), progress), sensor.noise()
    shown = np.unique(np.linspace(0, len(images), _EXAMPLES, endpoint=False).astype(int))
    examples = planes(read_finite(images, shown), not scenes.colour)
    size_px = min(psf_size(scenes.shape), WINDOWS_PX[-1])
    values: dict[str, Any] = {}
    light, geometry = None, CLEAR
    if isinstance(optics, Twin):
        if optics.source_shape != scenes.shape:
            sizes = describe_shape(optics.source_shape), describe_shape(images.shape)
            raise InputError(f"The twin takes images of {sizes[0]}, and those of {images.path} are {sizes[1]}.")
        method, name, kernel = "twin", "This twin", optics.total_psf
        own_noise = optics.metadata.noise.scaled(1 / optics.metadata.gain)
        values["bench_effective_px"] = measure.effective_px(measure.ratios_of(kernel, scenes, own_noise))
    elif isinstance(optics, FilePsf):
        method, name, kernel = "psf", "This PSF", optics.for_simulation(size_px // 2, scenes.colour)
        kernel = kernel[tuple(useful_part(*sizes)[0] for sizes in zip(kernel.shape, scenes.shape, strict=True))]
    else:
        method, name, kernel, geometry = "design", "This design", optics.at_size(size_px, scenes.colour), optics.design
        light = float(measure.in_grey(kernel).sum())
        progress.start("Finding the tolerances")
        for key, tolerance in (("phase_error_rad", phase_tolerance), ("leak", leak_tolerance)):
            values[key] = tolerance(geometry, size_px, scenes, noise)
    examined = examine(name, kernel, light, scenes, noise, examples)
    provenance = optics.provenance.model_copy(update={"inputs": {method: optics.fingerprint()}})
    return _Audited(examined, examples, scenes, provenance, values | {"method": method}, noise, geometry)


def _of_pairs(images: ImageSet, captured: ImageSet, allow_partial: bool, progress: Progress) -> _Audited:
    pairs = PairAudit(images, captured, allow_partial, progress)
    own = Provenance(findings=tuple(pairs.findings()), inputs={"lab": captured.content.fingerprint})
    values: dict[str, Any] = {"method": "pairs", "images": pairs.count}
    if noise := pairs.noise():
        values["camera"] = "The plain optics are given the noise and the sampling that the captured set records."
    else:
        ideal = _describe(SensorSettings()).removeprefix("The camera has")
        values["camera"] = f"The captured set records no noise, so the plain optics have another camera, with{ideal}"
    return _Audited(
        *pairs.examined(),
        measure_scenes(images, True, progress),
        own.inheriting(captured.provenance),
        values | {"same_camera": noise is not None},
        noise or SensorSettings().noise(),
        lab=captured.provenance.lab if noise else None,
    )


def _plain_optics(audited: _Audited) -> dict[str, Examined]:
    scenes, cutoff, contrast = audited.scenes, audited.geometry.pixel_pitch(), audited.examined.figures.contrast
    diameter_px, share = (plain(contrast, cutoff, scenes.shape) for plain in (defocus_with, iris_with))
    lenses = {
        "defocus": (f"Defocus, {diameter_px:.0f} px", 1.0, diameter_px),
        "iris": (f"Iris, {share:.1%} open", share, 0.0),
        "unobscured": ("Unobscured", 1.0, 0.0),
    }

    def examined(key: str) -> Examined:
        name, open_share, defocus_px = lenses[key]
        psf = with_red_site_blur(circular_psf(cutoff * open_share, defocus_px, scenes.shape), audited.lab)
        return examine(name, psf, open_share**2, scenes, audited.noise, audited.examples[:1])

    return dict(zip(lenses, map_in_threads(examined, lenses), strict=True))


def _describe(sensor: SensorSettings) -> str:
    return f"The camera has {sensor.white_electrons:,.0f} electrons in white, and one sample for each pixel."
