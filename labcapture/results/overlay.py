"""`results --overlay`: the distributions and PSFs of several results, in one report."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from labcapture.compare.result import open_comparison
from labcapture.data.provenance import now
from labcapture.results.arrange import write_results
from labcapture.results.find import OVERLAY, look_at
from labcapture.results.overlaid import Layer, Overlay
from labcapture.results.read import NEWEST_VERSION, read_result
from labcapture.results.report import write_report
from labcapture.results.row import UNREADABLE, Result
from labcapture.results.sources import distributions_of, psf_of, spectrum_of
from labcapture.runtime.results import REPORT_FILE, result_folder
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import Cancelled, InputError, LabError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress

MAX_RESULTS = 20  # five colours in four kinds of line


def overlay_results(
    results: Iterable[Path | str | Result],
    out: Path | str,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Overlay:
    """Draw the distributions and PSFs of up to 20 results over each other. Write the report and figures into `out`."""
    progress, out, chosen = progress or Progress(), Path(out), _chosen(results)
    findings = list(_mismatches(chosen))
    with result_folder(out, OVERLAY, overwrite, [result.path for result in chosen]) as scratch:
        layers = [_layer(one, findings, progress) for one in progress.track(chosen, "Reading the results", len(chosen))]
        if not any(layer.is_drawn for layer in layers):
            raise InputError(
                "None of these results has a distribution or a PSF.", "Choose comparisons, audits or runs."
            )
        overlay = Overlay(out, _in_one_window(layers), tuple(findings))
        progress.start("Writing the report")
        write_report(scratch / REPORT_FILE, overlay)
        write_results(scratch / "results.csv", chosen)
        record = {
            "version": NEWEST_VERSION["overlay"],
            "created": now().isoformat(),
            "results": [str(result.path.resolve()) for result in chosen],
            "sample": ", ".join(dict.fromkeys(result.sample for result in chosen if result.sample)),
            "simulated_bench": overlay.simulated_bench,
            "findings": [vars(finding) for finding in carried(findings, *(one.findings for one in chosen))],
        }
        (scratch / OVERLAY).write_text(json.dumps(record, indent=2), encoding="utf-8")
    return overlay


def _chosen(results: Iterable[Path | str | Result]) -> list[Result]:
    """Each is named by the part of its path in which the paths differ."""
    given = [results] if isinstance(results, Path | str) else results
    paths = {path.resolve(): path for path in (one.path if isinstance(one, Result) else Path(one) for one in given)}
    if not 1 <= len(paths) <= MAX_RESULTS:
        raise InputError(f"An overlay takes 1 to {MAX_RESULTS} results, not {len(paths)}.")
    shared = len(os.path.commonprefix([path.parts[:-1] for path in paths]))  # noqa: RUF071 (of parts, not letters)
    chosen = []
    for resolved, path in paths.items():
        if not (found := look_at(path)).kind:
            raise InputError(f"{path} is not a result.", "Choose one from the table of results.", "labcapture results")
        chosen.append(result := read_result(found, Path(*resolved.parts[shared:]).as_posix()))
        if result.status in UNREADABLE:
            raise InputError(f"{path} cannot be overlaid. {result.findings[0].detail}", result.findings[0].remedy)
    return chosen


def _mismatches(results: list[Result]) -> Iterator[Finding]:
    comparisons = [result for result in results if result.kind == "comparison"]
    if len(ways := dict.fromkeys(result.type for result in comparisons)) > 1:
        detail = f"The comparisons were normalised in different ways ({', '.join(ways)}), which changes their scores."
        yield Finding("overlay-normalisation", "warning", "Normalisation", detail, "Compare again, all in one way.")
    if len(counts := sorted({result.images or 0 for result in comparisons})) > 1:
        detail = f"The comparisons have {counts[0]:,} to {counts[-1]:,} pairs. Other images give other scores."
        yield Finding("overlay-images", "warning", "Different images", detail)
    elif len({open_comparison(result.path).summary.inputs.get("source") for result in comparisons} - {None}) > 1:
        detail = "The comparisons are of different source images. Other images give other scores."
        yield Finding("overlay-images", "warning", "Different images", detail)


def _layer(result: Result, findings: list[Finding], progress: Progress) -> Layer:
    distributions = {name: values for name, values in distributions_of(result).items() if len(values)}
    layer = Layer(result, distributions, spectrum=spectrum_of(result))
    try:
        if found := psf_of(result, progress):
            return replace(layer, psf=found[0], psf_origin=found[1])
    except Cancelled:
        raise
    except LabError as error:
        findings.append(Finding("overlay-psf", "warning", "No PSF", f"{result.text('name')}: {error.cause}"))
    if not layer.is_drawn:
        detail = f"{result.text('name')} has no distribution and no PSF, so it is only in the table."
        findings.append(Finding("overlay-nothing", "warning", "Not drawn", detail))
    return layer


def _in_one_window(layers: list[Layer]) -> tuple[Layer, ...]:
    """A wider window holds more of the halo, so the shares of the light compare only within the smallest."""
    size_px = min(((min(layer.psf.shape) - 1) | 1 for layer in layers if layer.psf is not None), default=0)

    def centred(psf: Floats) -> Floats:
        moments = cv2.moments(np.asarray(psf.clip(0), np.float32))
        top, left = (round(moments[axis] / (moments["m00"] or 1)) for axis in ("m01", "m10"))
        window = np.pad(psf, size_px // 2)[top : top + size_px, left : left + size_px]
        return np.asarray(window / (window.sum() or 1), np.float32)

    return tuple(layer if layer.psf is None else replace(layer, psf=centred(layer.psf)) for layer in layers)
