"""The PSF of a design or of a PSF file, oriented as on the bench of a lab set if there is one."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from labcapture.data.lab_record import LabRecord
from labcapture.data.placeholders import PLACEHOLDER_DESIGN, PLACEHOLDER_SPECTRA
from labcapture.data.provenance import Provenance
from labcapture.optics.blur import useful_part
from labcapture.optics.design import Design
from labcapture.optics.fingerprints import design_fingerprint, file_fingerprint
from labcapture.optics.like import note_if_unoriented, oriented_psf, with_red_site_blur
from labcapture.optics.psf_cache import cached_psf
from labcapture.optics.psf_file import read_psf
from labcapture_calibration.record import RECORD_FILE, Calibration
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import read_settings

WINDOWS_PX = (511, 767, 1535)


class PsfOptions(BaseModel):
    """How to read a PSF file. An `upright` PSF was measured in the lab set's frame, so it is not rotated or shifted."""

    scale: float = 1.0
    dark: float | None = None
    upright: bool = False
    centre: bool | None = None


class DesignPsf:
    """A simulation inherits `provenance`, which is complete once `for_simulation` has been called."""

    def __init__(self, design: Design, name: str, lab: LabRecord | None, progress: Progress) -> None:
        self.design = design.with_handedness(lab.psf_handedness if lab else None)
        self.details, self._lab, self._progress = {"design": name}, lab, progress
        self._cached, self._fingerprint = cache(self.at_size), design_fingerprint(design)
        note_if_unoriented(lab, progress)

    @property
    def provenance(self) -> Provenance:
        own = Provenance(design=self.details["design"], stand_in_design=self.design.stand_in, details=self.details)
        findings = (PLACEHOLDER_DESIGN,) * own.stand_in_design + (PLACEHOLDER_SPECTRA,) * own.stand_in_spectra
        return own.model_copy(update={"findings": findings})

    def fingerprint(self) -> str:
        return self._fingerprint

    def at_size(self, size_px: int, colour: bool, white_at_one: bool = False) -> Floats:
        """In units of the incident light, unless `white_at_one` divides it by the throughput."""
        found = cached_psf(self.design, size_px, colour, self._progress)
        self.details["throughput"] = f"{found.throughput:.4g}"
        self.details["pupil sampling"] = f"{found.samples} across, {found.aliased_fraction:.2%} of the light aliased"
        for kind, file in self.design.spectra if colour else ():
            self.details[f"{kind} spectra"] = str(file or "stand-in")
        if not colour and (share := found.psf.sum() / found.throughput) < 0.5:
            self._progress.note(f"Only {share:.0%} of the design's light can reach the image. Are its units right?")
        psf = found.psf / found.throughput if white_at_one else found.psf
        return oriented_psf(psf, self._lab) if self._lab else psf

    def for_simulation(self, reach_px: int, colour: bool) -> Floats:
        return self._cached(next((size for size in WINDOWS_PX if size > 2 * reach_px), WINDOWS_PX[-1]), colour, True)


class FilePsf:
    """The same methods as `DesignPsf`. A file has one size, and the same PSF for every colour."""

    def __init__(self, path: Path, options: PsfOptions, lab: LabRecord | None, progress: Progress) -> None:
        is_calibrated = path.with_name(RECORD_FILE).is_file()
        centre = False if is_calibrated and options.centre is None else options.centre
        self._psf = read_psf(path, options.scale, options.dark, progress, centre=centre)
        self._path, self._progress, self._beyond_reach = path, progress, list[Finding]()
        self.details = {"psf": f"{path}, at a scale of {options.scale:g}"}
        self._inherited = Provenance(design=f"the PSF in {path.name}")
        if is_calibrated:
            calibration = read_settings(path.with_name(RECORD_FILE), Calibration)
            findings = calibration.findings("obscured", lab.dmd_mode if lab else "video")
            self._inherited = Provenance(
                design="a measured PSF", simulated_bench=calibration.simulated, findings=findings
            )
            options = options.model_copy(update={"upright": True}) if lab else options  # as a calibration stores it
        if options != PsfOptions():
            self.details |= {"psf sha256": self.fingerprint(), "psf options": options.model_dump_json()}
        if lab:
            note_if_unoriented(None if options.upright else lab, progress)
            self._psf = with_red_site_blur(self._psf, lab, True) if options.upright else oriented_psf(self._psf, lab)

    @property
    def provenance(self) -> Provenance:
        findings = carried(self._inherited.findings, self._beyond_reach)
        return self._inherited.model_copy(update={"details": self.details, "findings": findings})

    def fingerprint(self) -> str:
        return file_fingerprint(self._path)

    def at_size(self, size_px: int, colour: bool) -> Floats:
        return self._psf

    def for_simulation(self, reach_px: int, colour: bool) -> Floats:
        rows, columns = (useful_part(size, reach_px + 1)[0] for size in self._psf.shape)
        share = float(self._psf[rows, columns].sum())
        if share < 0.5 and "light within reach" not in self.details:
            self.details["light within reach"] = f"{share:.1%}"
            cause = f"Only {share:.0%} of the light in {self._path} can reach the image."
            self._progress.note(f"{cause} Check its scale (in the terminal, --psf-scale).")
            self._beyond_reach.append(
                Finding("psf-beyond-reach", "warning", "PSF", cause, "Check its scale.", command="--psf-scale")
            )
        return self._psf


def recorded_options(provenance: Provenance, path: Path) -> PsfOptions:
    """The options that a set was simulated with, if it records them for a file of this content. Else the defaults."""
    with suppress(KeyError, InputError, ValueError):
        if provenance.details["psf sha256"] == file_fingerprint(path):
            return PsfOptions.model_validate_json(provenance.details["psf options"])
    return PsfOptions()
