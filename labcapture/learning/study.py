"""Running a study. Each step writes its own result folder, and is run again only if its images have changed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from labcapture.audit.plain_optics import defocus_design
from labcapture.data.imageset import MARKER, ImageSet, open_set
from labcapture.learning.classifier import evaluate_classifier, train_classifier
from labcapture.learning.codesign import DESIGN, check_source, train_codesign
from labcapture.learning.history import StudyStep
from labcapture.learning.inputs.camera import TwinCamera
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.reports.study import write_study_report
from labcapture.learning.result import METRICS, TrainingResult, read_result, write_json
from labcapture.learning.scoring.seen import checked_provenance
from labcapture.learning.settings import ClassifierSettings, CodesignSettings, Task
from labcapture.learning.studies.file import Study, load_study
from labcapture.learning.studies.folder import StudyFolder
from labcapture.learning.studies.lab import LabCapture, check_lab, check_lab_set
from labcapture.learning.studies.probes import KnownOptics, run_probes
from labcapture.learning.studies.results import StudyResults, defocus_name
from labcapture.learning.studies.sets import is_derived, simulate_with_noise
from labcapture.learning.training.compute import Compute, announced_compute
from labcapture.learning.training.output import describe_labelled, lock_folder
from labcapture.learning.training.own_files import SUMMARY
from labcapture.optics.design import Design, design_name, load_design, save_design
from labcapture.optics.psf import psf_size
from labcapture.optics.psf_cache import cached_psf
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress


def run_study(
    study: str | Path | Study,
    out: Path | str,
    *,
    dataset: Path | str | None = None,
    design: Path | str | None = None,
    operator: Operator | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TrainingResult:
    """Run or resume a study, write `report.html` and `figures/`, and return `summary.json`.

    `dataset` replaces the one in the study file. A `design` is evaluated as it is, in place of a co-design.
    `operator` is needed only for a real bench. A finished study can be extended with `lab`, `reconstruct` or more
    `defocus_px`. `overwrite` makes it again from the beginning.
    """
    study, progress = study if isinstance(study, Study) else load_study(study), progress or Progress()
    study = study.evaluating(str(design)) if design else study
    out, dataset = Path(out), Path(dataset) if dataset else study.dataset
    if dataset is None:
        raise InputError("This study names no data set.", "Add `dataset:` to its file, or choose a set.", "--dataset")
    with open_set(dataset) as source, announced_compute(study.classifier.precision, progress) as compute:
        check_source(source, study.classifier)
        check_lab(study, source)
        for given in filter(None, [study.lab.set, study.lab.reference_set] if study.lab else []):
            with open_set(given) as captured:
                describe_labelled(captured, study.classifier)  # it must have the columns too
        if study.twin:
            TwinCamera(study.twin, source, for_codesign=True)  # check the twin now, before the baselines are trained
        for finding in checked_provenance(source, progress).findings:  # now, and not only after hours of training
            progress.note(str(finding))
        folder = StudyFolder(out, study, source)
        name = design_name(out / DESIGN if study.codesign else study.design)
        with lock_folder(out, compute):
            work, has_version_1_runs = compute.run_once(lambda: folder.prepare(overwrite))
            captures = None
            if study.lab and study.lab.bench:
                captures = LabCapture(
                    study.lab, source, work / DESIGN, out / "runs", has_version_1_runs, operator, progress
                )
            steps = _Steps(study, source, work, name, captures, compute, progress)
            sets = steps.run()
            progress.start("Writing the report")
            summary = compute.run_once(lambda: _write_results(study, sets, steps.findings, work, name, compute))
            compute.run_once(lambda: folder.finish(work))
    return summary


class _Steps:
    def __init__(
        self,
        study: Study,
        source: ImageSet,
        out: Path,
        design_name: str,
        captures: LabCapture | None,
        compute: Compute,
        progress: Progress,
    ) -> None:
        self._study, self._source, self._out, self._design_name = study, source, out, design_name
        self._captures, self._compute, self._progress = captures, compute, progress
        self._sets: dict[str, Path] = {}
        self._lenses: dict[str, Design] = {}
        self._reached = 0
        self.findings: list[Finding] = []

    def run(self) -> dict[str, Path]:
        """Run the unfinished steps, and return the image set of each condition."""
        study, lab = self._study, self._study.lab
        self._train_both("unobscured", self._source.path, None)
        baseline = self._model_folder("unobscured", "person")
        design, cotrained = self._design(baseline)
        if lab and lab.set and study.codesign:
            check_lab_set(lab.set, "obscured", self._source, design)
        self._train_both("simulated", self._simulated("simulated", design, glass=False), cotrained)
        for diameter_px in sorted(set(study.defocus_px)):
            name, lens = defocus_name(diameter_px), defocus_design(design, diameter_px)
            self._lenses[name] = lens
            self._train_both(name, self._simulated(name, lens, glass=True), baseline)
        if lab and (captured := lab.set or self._captured_lab()):
            self._train_both("lab", captured, cotrained)
            if lab.reference_set or (lab.bench and lab.reference):
                self._train_both("reference", lab.reference_set or self._captured_reference(), baseline)
            self._transfer("person")
            self._transfer("attacker")
        for name in list(self._sets):
            with self._known_optics(name) as optics:
                if study.probes:
                    self._probe(name, optics)
                if study.reconstruct and optics:
                    self._train_both(f"{name}-reconstructed", self._reconstructed(name, optics), baseline)
        return self._sets

    def _train_both(self, name: str, images: Path, task_start: Path | None) -> None:
        """Fine-tune the task model from `task_start`. The attacker is always a new model."""
        self._sets[name] = images
        starts: dict[Task, Path | None] = {"person": task_start, "attacker": None}
        for task, start in starts.items():
            out = self._model_folder(name, task)
            settings = ClassifierSettings(**dict(self._study.classifier), task=task)
            if self._is_due(out, images):
                scores = train_classifier(
                    images, out, settings, start_from=start, overwrite=True, progress=self._progress
                )
                metric = "ap" if task == "person" else "accuracy"
                self._progress.note(f"{out.name}: {metric} {scores[metric]:.3f} (chance {scores['chance']:.3f})")

    def _design(self, baseline: Path) -> tuple[Design, Path]:
        """The design to evaluate, and the task model that belongs to it."""
        study, folder = self._study, self._out / "codesign"
        if study.codesign and self._is_due(folder, self._source.path):
            shared = study.classifier.model_dump(exclude={"epochs"}) | study.codesign.model_dump(exclude_unset=True)
            train_codesign(
                self._source.path,
                folder,
                CodesignSettings(**shared, sensor=study.sensor),
                task_model=baseline,
                attacker_model=self._model_folder("unobscured", "attacker"),
                design=study.design,
                twin=study.twin,
                overwrite=True,
                progress=self._progress,
            )
        design = load_design(study.design if study.design and not study.codesign else folder / DESIGN)
        self._compute.run_once(lambda: save_design(self._out / DESIGN, design))
        return design, folder / "task" if study.codesign else baseline

    def _simulated(self, name: str, design: Design, glass: bool) -> Path:
        out, source, sensor = self._out / "sets" / name, self._source, self._study.sensor

        def simulate() -> None:
            if (out / MARKER).exists():
                with open_set(out) as images:
                    if is_derived(images, source, design):
                        return
            title = name if glass else self._design_name
            simulate_with_noise(source, design, title, sensor, out, self._compute, self._progress, glass)

        self._compute.run_once(simulate)
        return out

    def _captured_lab(self) -> Path | None:
        out, captures = self._out / "sets" / "lab", self._captures
        assert captures
        if refusal := self._compute.run_once(lambda: captures.attempt(out)):
            self._progress.note(str(refusal))
            self.findings.append(refusal)
            self._study = self._study.model_copy(update={"lab": None})  # for the count of steps
        return None if refusal else out

    def _captured_reference(self) -> Path:
        out, captures = self._out / "sets" / "reference", self._captures
        assert captures
        self._compute.run_once(lambda: captures.complete(out, reference=True))
        return out

    @contextmanager
    def _known_optics(self, name: str) -> Iterator[KnownOptics | None]:
        """What the attacker knows. A lens has the same PSF in every colour, which a design cannot describe."""
        if name in self._lenses:
            with TemporaryDirectory() as folder:
                psf = cached_psf(self._lenses[name], psf_size(self._source.shape)).psf
                np.save(Path(folder, "defocus.npy"), psf / psf.sum())
                yield KnownOptics(psf=Path(folder, "defocus.npy"))
        else:
            yield KnownOptics(design=self._out / DESIGN) if name in ("simulated", "lab") else None

    def _probe(self, name: str, optics: KnownOptics | None) -> None:
        out, images, settings = self._out / "models" / f"{name}-probe", self._sets[name], self._study.classifier
        if self._is_due(out, images):
            run_probes(images, self._source, optics, out, settings, self._compute, self._progress)

    def _reconstructed(self, name: str, optics: KnownOptics) -> Path:
        out, source = self._out / "sets" / f"{name}-reconstructed", self._source.path
        obscured, settings = self._sets[name], self._study.reconstruct
        if self._is_due(out, obscured):
            train_reconstruction(
                obscured,
                source,
                out,
                settings,
                design=optics.design,
                psf=optics.psf,
                overwrite=True,
                progress=self._progress,
            )
        return out

    def _transfer(self, task: Task) -> None:
        out, model, lab = self._model_folder("transfer", task), self._model_folder("simulated", task), self._sets["lab"]
        if self._is_due(out, lab):
            evaluate_classifier(model, lab, out, overwrite=True, progress=self._progress)

    def _model_folder(self, name: str, task: Task) -> Path:
        return self._out / "models" / f"{name}-{task}"

    def _is_due(self, step: Path, images: Path) -> bool:
        """Whether a step has no result yet, or has one from other images than the set now holds. If so, announce it."""

        def is_due() -> bool:
            if not (step / METRICS).exists():
                return True
            inputs = read_result(step).get("inputs")
            with open_set(images) as opened:
                if inputs is None:  # version 1 has no fingerprints, and none of its sets has a date
                    return images.is_relative_to(self._out) and opened.provenance.created is not None
                return opened.content.fingerprint not in inputs.values()

        self._reached += 1
        if due := self._compute.run_once(is_due):
            self._progress.show(begun := StudyStep(step.name, 0, {}, self._reached, _count_steps(self._study)))
            self._progress.note(str(begun))
        return due


def _count_steps(study: Study) -> int:
    """Those that `_Steps.run` passes to `_is_due`."""
    lab = study.lab
    obscured = 1 + len(set(study.defocus_px)) + bool(lab)
    sets = 1 + obscured + bool(lab and (lab.reference_set or (lab.bench and lab.reference)))
    return (2 + study.probes) * sets + 3 * obscured * bool(study.reconstruct) + bool(study.codesign) + 2 * bool(lab)


def _write_results(
    study: Study, sets: dict[str, Path], findings: list[Finding], out: Path, design: str, compute: Compute
) -> TrainingResult:
    with ExitStack() as stack:
        results = StudyResults(study, {name: stack.enter_context(open_set(path)) for name, path in sets.items()}, out)
        summary = results.summary(design, findings, compute)
        write_study_report(out, results, summary)
    write_json(out / SUMMARY, summary)
    return summary
