"""A study's lab sets: checked against its source and design, and captured until they are complete."""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from labcapture.bench import load_bench
from labcapture.capture.checks.preflight import NoGo
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.capture.sequence import load_sequence
from labcapture.data.imageset import MARKER, ImageSet, StoredSet, open_set
from labcapture.learning.studies.file import LabSection, Study
from labcapture.learning.studies.sets import check_derived, is_derived
from labcapture.optics.design import Design, load_design
from labcapture.optics.fingerprints import design_fingerprint
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench, bench_folder
from labcapture_hardware.bench_file import BenchFile


def check_lab(study: Study, source: ImageSet) -> None:
    """Check the study's `lab` section now, before hours of training."""
    lab = study.lab
    if lab is None:
        return
    if len(source.shape) == 3:
        raise InputError("The bench has one wavelength, and cannot capture colour.", "Remove `lab`, or use a grey set.")
    design = load_design(study.design) if study.design and not study.codesign else None
    bench = load_bench(lab.bench) if lab.bench else None
    load_sequence(lab.sequence)
    if bench and bench.simulated is None:
        if design is None:
            remedy = "Run the study without `lab`, fabricate its design, then add `lab: {set: ...}` and run it again."
            raise InputError("A real bench cannot capture a design that is not fabricated yet.", remedy)
        named = bench.design_of(_sample_of(lab, bench, design_fingerprint(design)))
        if named and design_fingerprint(load_design(named)) != design_fingerprint(design):
            cause = f"The bench file names the design {named}, and the study evaluates {study.design}."
            raise InputError(cause, "Name the design that is on the bench in both files.")
    if bench and source.shape != (bench.image_px, bench.image_px):
        raise InputError(f"The bench shows images of {bench.image_px} px, and {source.path} has a different size.")
    if lab.set:
        check_lab_set(lab.set, "obscured", source, design)
    if lab.reference_set:
        check_lab_set(lab.reference_set, "reference", source, None)


def _sample_of(lab: LabSection, bench: BenchFile, design: str) -> str:
    """`design` is a fingerprint."""
    if not bench.samples or bench.simulated:
        return ""
    if lab.sample:
        return bench.listed_sample(lab.sample)
    designs = {name: one.design and design_fingerprint(load_design(one.design)) for name, one in bench.samples.items()}
    names = [name for name in designs if designs[name] == design]
    if len(names) != 1:
        cause = f"{len(names)} samples of the bench `{bench.name}` have the study's design."
        raise InputError(cause, "Name the one to capture as `sample`, under `lab`.")
    return names[0]


def check_lab_set(path: Path, state: str, source: ImageSet, design: Design | None) -> None:
    with open_set(path) as captured:
        record = captured.provenance.lab
        if record and record.state != state:
            raise InputError(f"{path} was captured in the {record.state} state, not in the {state} state.")
        check_derived(captured, source, design)


def lab_findings(captured: ImageSet) -> Iterator[Finding]:
    """For a lab set that the study was given."""
    if captured.provenance.kind != "lab" and isinstance(captured, StoredSet):
        detail = f"The study's lab set is a {captured.provenance.kind} set, not a capture."
        yield Finding("lab-not-captured", "warning", "Lab set", detail)
    elif "design" not in captured.provenance.inputs:
        detail = "The lab set does not record its design, so it may not have been captured through the study's."
        yield Finding("lab-design-unknown", "unclear", "Lab set", detail, "Name the design in the bench file.")


@dataclass(frozen=True)
class LabCapture:
    """Runs in `runs` are named by what they show, so that no run is taken for another design's or source's."""

    lab: LabSection
    source: ImageSet
    design_file: Path
    runs: Path
    has_version_1_runs: bool
    operator: Operator | None
    progress: Progress
    open_bench: Callable[[], Bench] | None = None  # None connects the study's bench for each capture

    def complete(self, out: Path, reference: bool) -> None:
        """Unless `out` is this capture and is complete: capture or resume the run, and process it into `out`."""
        config, sequence = load_bench(self.lab.bench), load_sequence(self.lab.sequence)
        design = design_fingerprint(load_design(self.design_file))
        if reference:  # the same pacing and display mode, so that only the optics differ
            sequence = sequence.model_copy(update={"state": "reference"})
        made_from, is_complete = self._existing(out)
        bench = self._simulated_bench_name(config, design, made_from) if config.simulated else config.name
        sample = _sample_of(self.lab, config, design)
        key = _key(design, self.source.content.fingerprint, self.lab.sequence, *[sample] * bool(sample))
        run = self.runs / f"{bench}-{key}-{out.name}"
        if self.has_version_1_runs and not run.exists():
            earlier = self.runs / (made_from or f"{config.name}-{out.name}")
            if is_complete or earlier.is_dir():
                run, bench = earlier, earlier.name.removesuffix(f"-{out.name}")
        if is_complete and made_from == run.name:
            return
        if made_from:
            self.progress.note(f"{out} is not a complete capture of this study's images and design, and is made again.")
        if config.simulated:
            changes = {"name": bench, "design": str(self.design_file.resolve()), "samples": {}}
            config = config.with_simulated(design=None, samples={}).model_copy(update=changes)
        opened = self.open_bench() if self.open_bench else None
        if opened and opened.config != config:
            cause = f"The connected bench is not as the study's bench file, {self.lab.bench}, describes it."
            raise InputError(cause, "Open that file on the Bench page, and connect it.")
        summary = capture(
            sequence,
            self.source.path,
            opened or config,
            run,
            sample=sample,
            accept=self.lab.accept,
            operator=self.operator,
            progress=self.progress,
        )
        if not summary.complete:
            remedy = "Its report says why. Start the study again to retake the missing images."
            raise LabError(f"The capture in {run} is incomplete: {summary.counts}", remedy)
        process_run(run, out, overwrite=True, progress=self.progress)
        check_lab_set(out, sequence.state, self.source, None)

    def attempt(self, out: Path) -> Finding | None:
        """`complete` in the obscured state. A simulated bench cannot be adjusted, so its refusal is final."""
        try:
            self.complete(out, reference=False)
        except NoGo as error:
            optics = [one.detail for one in error.preflight.findings if one.code == "optics" and not one.passed]
            if not optics or not load_bench(self.lab.bench).simulated:
                raise
            detail = f"The study has no lab results, since the simulated bench refused its design. {optics[0]}"
            remedy = "If the design hardly blurs, co-design it on more images or for more epochs."
            return Finding("lab-refused", "warning", "Lab", detail, remedy)
        return None

    def _simulated_bench_name(self, config: BenchFile, design: str, made_from: str) -> str:
        """That of this study's earlier runs with the design, or else an unused one.

        A simulated bench keeps its clock and calibrations, so one that another study has used gives other captures.
        """
        stem = f"study-{_key(config.model_dump_json(exclude_defaults=True), design)}"
        for run in (made_from, *sorted(path.name for path in self.runs.glob("*"))):
            if own := re.match(rf"{stem}(_\d+)?", run):
                return own[0]
        names = (f"{stem}_{number}" for number in itertools.count(1))
        return next(name for name in names if not bench_folder(config.model_copy(update={"name": name})).exists())

    def _existing(self, out: Path) -> tuple[str, bool]:
        """The name of the run that `out` was processed from, and whether it has every image of the source."""
        if not (out / MARKER).exists():
            return "", False
        with open_set(out) as captured:
            record = captured.provenance.lab
            name = PureWindowsPath(record.run).name if record else ""  # it splits at both kinds of slash
            return name, bool(name) and is_derived(captured, self.source, None)


def _key(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:10]
