"""Running a study. Each step writes its own result folder, and a step whose folder is complete is not run again."""

import shutil
from pathlib import Path
from typing import Any

from labcapture.data.imageset import MARKER, ImageSet, open_set
from labcapture.learning.classifier import evaluate_classifier, train_classifier
from labcapture.learning.codesign import DESIGN, check_source, train_codesign
from labcapture.learning.inputs.camera import TwinCamera
from labcapture.learning.models.weights import FORMAT_VERSION
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.reports.study import write_study_report
from labcapture.learning.settings import ClassifierSettings, CodesignSettings, Task
from labcapture.learning.studies.file import LabSection, Study, load_study
from labcapture.learning.studies.results import StudyResults, defocus_name
from labcapture.learning.studies.sets import capture_lab, check_lab, defocus_design, simulate_with_noise
from labcapture.learning.training.compute import Compute, find_compute
from labcapture.learning.training.output import METRICS, changed_keys, describe_set, lock_folder, read_json, write_json
from labcapture.optics.design import Design, load_design, save_design
from labcapture.runtime.results import REPORT_FILE, refuse_existing_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress

RECORD = "study.json"
SUMMARY = "summary.json"
# Overwriting removes these. It never removes the raw captures in `runs`.
_RESULTS = ("models", "sets", "figures", "codesign", "codesign.unfinished", DESIGN, SUMMARY, REPORT_FILE)


def run_study(
    study: str | Path | Study,
    out: Path | str,
    *,
    dataset: Path | str | None = None,
    operator: Operator | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Run or resume a study, write `report.html` and `figures/`, and return `summary.json`.

    `dataset` replaces the one in the study file. `operator` is needed only for a real bench. A finished study can be
    extended with `lab`, `reconstruct` or more `defocus_px`. `overwrite` starts it again from the beginning.
    """
    study, progress = study if isinstance(study, Study) else load_study(study), progress or Progress()
    out, dataset = Path(out), Path(dataset) if dataset else study.dataset
    if dataset is None:
        raise InputError("This study names no data set.", "Add `dataset:` to its file, or choose a set.", "--dataset")
    source, compute = open_set(dataset), find_compute(study.classifier.precision)
    check_source(source, study.classifier.task_class)
    check_lab(study, source)
    if study.twin:
        TwinCamera(study.twin, source, for_codesign=True)  # check the twin now, before the baselines are trained
    with lock_folder(out, compute):
        compute.run_once(lambda: _prepare_folder(out, study, source, overwrite))
        sets = _Steps(study, source, out, operator, compute, progress).run()
        progress.start("Writing the report")
        return compute.run_once(lambda: _write_results(study, sets, out))


class _Steps:
    def __init__(
        self, study: Study, source: ImageSet, out: Path, operator: Operator | None, compute: Compute, progress: Progress
    ) -> None:
        self._study, self._source, self._out = study, source, out
        self._operator, self._compute, self._progress = operator, compute, progress
        self._sets: dict[str, Path] = {}

    def run(self) -> dict[str, Path]:
        """Run the unfinished steps, and return the image set of each condition."""
        study = self._study
        self._train_both("unobscured", self._source.path, None)
        baseline = self._model_folder("unobscured", "person")
        design, cotrained = self._design(baseline)
        self._train_both("simulated", self._simulated("simulated", design, glass=False), cotrained)
        for diameter_px in sorted(set(study.defocus_px)):
            name, lens = defocus_name(diameter_px), defocus_design(design, diameter_px)
            self._train_both(name, self._simulated(name, lens, glass=True), baseline)
        if lab := study.lab:
            self._train_both("lab", lab.set or self._captured(lab, "lab"), cotrained)
            if lab.reference_set or (lab.bench and lab.reference):
                self._train_both("reference", lab.reference_set or self._captured(lab, "reference"), baseline)
            self._transfer("person")
            self._transfer("attacker")
        for name in ("simulated", "lab"):
            if study.reconstruct and name in self._sets:
                self._train_both(f"{name}-reconstructed", self._reconstructed(name), baseline)
        return self._sets

    def _train_both(self, name: str, images: Path, task_start: Path | None) -> None:
        """Fine-tune the task model from `task_start`. The attacker is always a new model."""
        self._sets[name] = images
        starts: dict[Task, Path | None] = {"person": task_start, "attacker": None}
        for task, start in starts.items():
            out = self._model_folder(name, task)
            settings = ClassifierSettings(**dict(self._study.classifier), task=task)
            if self._missing(out / METRICS):
                scores = train_classifier(images, out, settings, start_from=start, progress=self._progress)
                metric = "ap" if task == "person" else "accuracy"
                self._progress.note(f"{out.name}: {metric} {scores[metric]:.3f} (chance {scores['chance']:.3f})")

    def _design(self, baseline: Path) -> tuple[Design, Path]:
        """The design to evaluate, and the task model that belongs to it."""
        study, folder = self._study, self._out / "codesign"
        if study.codesign and self._missing(folder / METRICS):
            shared = study.classifier.model_dump(exclude={"epochs"}) | study.codesign.model_dump(exclude_unset=True)
            train_codesign(
                self._source.path,
                folder,
                CodesignSettings(**shared, sensor=study.sensor),
                task_model=baseline,
                attacker_model=self._model_folder("unobscured", "attacker"),
                design=study.design,
                twin=study.twin,
                progress=self._progress,
            )
        design = load_design(study.design if study.design and not study.codesign else folder / DESIGN)
        self._compute.run_once(lambda: save_design(self._out / DESIGN, design))
        return design, folder / "task" if study.codesign else baseline

    def _simulated(self, name: str, design: Design, glass: bool) -> Path:
        out, source, sensor, compute = self._out / "sets" / name, self._source, self._study.sensor, self._compute
        if self._missing(out / MARKER):
            compute.run_once(lambda: simulate_with_noise(source, design, sensor, out, compute, self._progress, glass))
        return out

    def _captured(self, lab: LabSection, name: str) -> Path:
        out, design, reference = self._out / "sets" / name, self._out / DESIGN, name == "reference"
        if self._missing(out / MARKER):
            self._compute.run_once(
                lambda: capture_lab(lab, self._source, design, out, reference, self._operator, self._progress)
            )
        return out

    def _reconstructed(self, name: str) -> Path:
        out, source, design = self._out / "sets" / f"{name}-reconstructed", self._source.path, self._out / DESIGN
        obscured, settings = self._sets[name], self._study.reconstruct
        if self._missing(out / MARKER):
            train_reconstruction(obscured, source, out, settings, design=design, progress=self._progress)
        return out

    def _transfer(self, task: Task) -> None:
        out = self._model_folder("transfer", task)
        if self._missing(out / METRICS):
            evaluate_classifier(self._model_folder("simulated", task), self._sets["lab"], out, progress=self._progress)

    def _model_folder(self, name: str, task: Task) -> Path:
        return self._out / "models" / f"{name}-{task}"

    def _missing(self, marker: Path) -> bool:
        return not self._compute.run_once(marker.exists)


def _prepare_folder(out: Path, study: Study, source: ImageSet, overwrite: bool) -> None:
    """Raise InputError if `out` holds results that were made with other inputs or settings."""
    lab = study.lab
    given = {name: path for name, path in (("lab", lab.set), ("reference", lab.reference_set)) if path} if lab else {}
    settings = study.model_dump(mode="json", exclude={"version", "name", "dataset", "defocus_px"})
    record = {"version": FORMAT_VERSION, **settings, **describe_set(source)}
    record |= {"design": study.design and load_design(study.design).model_dump(mode="json")}
    record |= {"lab": lab and lab.bench and [lab.bench, lab.sequence], "lab images": None, "reference images": None}
    record |= {f"{name} images": open_set(path).fingerprint() for name, path in given.items()}
    inputs = [Path(path) for path in (source.path, study.design, study.twin, *given.values()) if path]
    refuse_existing_folder(out, RECORD, True, inputs)
    if overwrite:
        for part in (out / name for name in _RESULTS):
            shutil.rmtree(part) if part.is_dir() else part.unlink(missing_ok=True)
    elif (out / RECORD).exists():
        before = read_json(out / RECORD)
        added = [key for key in ("lab", "lab images", "reference images", "reconstruct") if before.get(key) is None]
        if changed := [key for key in changed_keys(before, record) if key not in added]:
            cause = f"{out} holds a study that differs in: {', '.join(changed)}."
            raise InputError(cause, "Choose another folder, or overwrite it to start again.", "--overwrite")
    write_json(out / RECORD, record)


def _write_results(study: Study, sets: dict[str, Path], out: Path) -> dict[str, Any]:
    results = StudyResults(study, sets, out)
    summary = {"version": FORMAT_VERSION, **results.summary()}
    write_study_report(out, results, summary)
    write_json(out / SUMMARY, summary)
    return summary
