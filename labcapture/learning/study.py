"""Running a study. Each step's result is a folder of its own, and a step whose folder is whole is not run again."""

import shutil
from collections.abc import Callable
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
from labcapture.learning.studies.file import Study, load_study
from labcapture.learning.studies.results import StudyResults, defocus_name
from labcapture.learning.studies.sets import capture_lab, check_lab, defocus_design, simulate_with_noise
from labcapture.learning.training.compute import Compute, find_compute
from labcapture.learning.training.output import (
    METRICS,
    changed_keys,
    describe_set,
    lock_folder,
    read_json,
    write_json,
)
from labcapture.optics.design import Design, load_design, save_design
from labcapture.runtime.results import refuse_existing_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress

RECORD = "study.json"
SUMMARY = "summary.json"
# What starting again removes. Raw captures, in `runs`, are never among it.
_PARTS = ("models", "sets", "figures", "codesign", "codesign.unfinished", DESIGN, SUMMARY, "report.html")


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

    `dataset` takes the place of the file's. `operator` is needed only for a real bench. A finished study can be
    extended with a `lab`, with `reconstruct` or with more `defocus_px`. `overwrite` starts it again.
    """
    study, progress = study if isinstance(study, Study) else load_study(study), progress or Progress()
    out, dataset = Path(out), Path(dataset) if dataset else study.dataset
    if dataset is None:
        raise InputError("This study names no data set.", "Pass --dataset, or add `dataset:` to its file.")
    source, compute = open_set(dataset), find_compute(study.classifier.precision)
    check_source(source, study.classifier.task_class)
    check_lab(study, source)
    if study.twin:
        TwinCamera(study.twin, source, for_codesign=True)  # an unfit one is refused now, not after the baselines
    with lock_folder(out, compute):
        compute.run_once(lambda: _claim(out, study, source, overwrite))
        sets = _Steps(study, source, out, operator, compute, progress).run()
        progress.start("Writing the report")
        return compute.run_once(lambda: _conclude(study, sets, out))


class _Steps:
    def __init__(
        self, study: Study, source: ImageSet, out: Path, operator: Operator | None, compute: Compute, progress: Progress
    ) -> None:
        self._study, self._source, self._out = study, source, out
        self._operator, self._compute, self._progress = operator, compute, progress
        self._sets: dict[str, Path] = {}

    def run(self) -> dict[str, Path]:
        """The set behind each condition."""
        study = self._study
        self._judge("unobscured", self._source.path, None)
        baseline = self._model("unobscured", "person")
        design, cotrained = self._design(baseline)
        self._judge("simulated", self._simulated("simulated", design, plain=False), cotrained)
        for diameter_px in sorted(set(study.defocus_px)):
            name = defocus_name(diameter_px)
            self._judge(name, self._simulated(name, defocus_design(design, diameter_px), plain=True), baseline)
        if study.lab:
            self._judge("lab", study.lab.set or self._captured("lab"), cotrained)
            if study.lab.reference_set or (study.lab.bench and study.lab.reference):
                self._judge("reference", study.lab.reference_set or self._captured("reference"), baseline)
            self._transfer("person")
            self._transfer("attacker")
        for name in ("simulated", "lab"):
            if study.reconstruct and name in self._sets:
                self._judge(f"{name}-reconstructed", self._reconstructed(name), baseline)
        return self._sets

    def _judge(self, name: str, images: Path, task_start: Path | None) -> None:
        """The task is fine-tuned; the attacker is always a fresh one."""
        self._sets[name] = images
        starts: dict[Task, Path | None] = {"person": task_start, "attacker": None}
        for task, start in starts.items():
            out, settings = self._model(name, task), ClassifierSettings(**dict(self._study.classifier), task=task)
            if self._lacks(out / METRICS):
                found = train_classifier(images, out, settings, start_from=start, progress=self._progress)
                metric = "ap" if task == "person" else "accuracy"
                self._progress.note(f"{out.name}: {metric} {found[metric]:.3f} (chance {found['chance']:.3f})")

    def _design(self, baseline: Path) -> tuple[Design, Path]:
        """The design to be judged, and the task's model that goes with it."""
        study, folder = self._study, self._out / "codesign"
        if study.codesign and self._lacks(folder / METRICS):
            shared = study.classifier.model_dump(exclude={"epochs"}) | study.codesign.model_dump(exclude_unset=True)
            settings, attacker = CodesignSettings(**shared, sensor=study.sensor), self._model("unobscured", "attacker")
            train_codesign(
                self._source.path,
                folder,
                settings,
                task_model=baseline,
                attacker_model=attacker,
                design=study.design,
                twin=study.twin,
                progress=self._progress,
            )
        design = load_design(study.design if study.design and not study.codesign else folder / DESIGN)
        self._compute.run_once(lambda: save_design(self._out / DESIGN, design))
        return design, folder / "task" if study.codesign else baseline

    def _simulated(self, name: str, design: Design, plain: bool) -> Path:
        sensor, compute, progress = self._study.sensor, self._compute, self._progress
        return self._make_set(
            name, lambda out: simulate_with_noise(self._source, design, sensor, out, compute, progress, plain)
        )

    def _captured(self, name: str) -> Path:
        lab, design = self._study.lab, self._out / DESIGN
        assert lab is not None
        return self._make_set(
            name,
            lambda out: capture_lab(
                lab, self._source, design, out, name == "reference", self._operator, self._progress
            ),
        )

    def _reconstructed(self, name: str) -> Path:
        out, settings = self._out / "sets" / f"{name}-reconstructed", self._study.reconstruct
        if self._lacks(out / MARKER):
            train_reconstruction(
                self._sets[name], self._source.path, out, settings, design=self._out / DESIGN, progress=self._progress
            )
        return out

    def _transfer(self, task: Task) -> None:
        out = self._model("transfer", task)
        if self._lacks(out / METRICS):
            evaluate_classifier(self._model("simulated", task), self._sets["lab"], out, progress=self._progress)

    def _make_set(self, name: str, make: Callable[[Path], None]) -> Path:
        out = self._out / "sets" / name
        if self._lacks(out / MARKER):
            self._compute.run_once(lambda: make(out))
        return out

    def _model(self, name: str, task: Task) -> Path:
        return self._out / "models" / f"{name}-{task}"

    def _lacks(self, marker: Path) -> bool:
        return not self._compute.run_once(marker.exists)


def _claim(out: Path, study: Study, source: ImageSet, overwrite: bool) -> None:
    """Results are reused only if nothing that they rest on has changed."""
    lab = study.lab
    ready = {name: path for name, path in (("lab", lab.set), ("reference", lab.reference_set)) if path} if lab else {}
    record = {
        "version": FORMAT_VERSION,
        **study.model_dump(mode="json", exclude={"version", "name", "dataset", "defocus_px"}),
    }
    record |= describe_set(source) | {"design": study.design and load_design(study.design).model_dump(mode="json")}
    record |= {"lab": lab and lab.bench and [lab.bench, lab.sequence], "lab images": None, "reference images": None}
    record |= {f"{name} images": open_set(path).fingerprint() for name, path in ready.items()}
    inputs = [Path(path) for path in (source.path, study.design, study.twin, *ready.values()) if path]
    refuse_existing_folder(out, RECORD, True, inputs)
    if overwrite:
        for part in (out / name for name in _PARTS):
            shutil.rmtree(part) if part.is_dir() else part.unlink(missing_ok=True)
    elif (out / RECORD).exists():
        before = read_json(out / RECORD)
        may_be_added = ("lab", "lab images", "reference images", "reconstruct")
        changed = [
            key for key in changed_keys(before, record) if before.get(key) is not None or key not in may_be_added
        ]
        if changed:
            cause = f"{out} holds a study that differs in: {', '.join(changed)}."
            raise InputError(cause, "Choose another folder, or pass --overwrite to start again.")
    write_json(out / RECORD, record)


def _conclude(study: Study, sets: dict[str, Path], out: Path) -> dict[str, Any]:
    results = StudyResults(study, sets, out)
    summary = {"version": FORMAT_VERSION, **results.summary()}
    write_study_report(out, results, summary)
    write_json(out / SUMMARY, summary)
    return summary
