"""Designing a metasurface together with the task model, against an attacker."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from labcapture.data.imageset import ImageSet, open_set
from labcapture.data.placeholders import PLACEHOLDER_DESIGN
from labcapture.data.provenance import Provenance
from labcapture.learning.classifier import settings_used, starting_model, train_classifier, weights_file
from labcapture.learning.history import CurvePoint
from labcapture.learning.inputs.batches import as_stored, evenly_spaced, fixed_rng, split_indices
from labcapture.learning.inputs.camera import IdealCamera, TwinCamera, light_in_frame
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.reader import noise_used
from labcapture.learning.inputs.targets import check_scorable, goal_of
from labcapture.learning.models.classifier import Classifier, save_classifier
from labcapture.learning.models.trainable_optics import TrainableOptics, sampling_for, starting_design
from labcapture.learning.reports.training import write_codesign_report
from labcapture.learning.result import METRICS, TrainingResult, new_result
from labcapture.learning.scoring.seen import checked_provenance, record_training, seen_in_training
from labcapture.learning.settings import Classification, ClassifierSettings, CodesignSettings, Task
from labcapture.learning.training.codesign_task import CodesignTask
from labcapture.learning.training.compute import announced_compute
from labcapture.learning.training.loop import TrainingLoop
from labcapture.learning.training.output import TrainingOutput, describe_labelled, weights_digest
from labcapture.learning.training.own_files import DESIGN as DESIGN, result_files
from labcapture.optics.design import design_name, save_design
from labcapture.optics.fingerprints import design_fingerprint
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress

_EXAMPLES = 6


def train_codesign(
    dataset: Path | str,
    out: Path | str,
    settings: CodesignSettings | None = None,
    *,
    task_model: Path | str | None = None,
    attacker_model: Path | str | None = None,
    design: str | Path | None = None,
    twin: Path | str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TrainingResult:
    """Train the optics, task model and attacker on a source set, write `design.yaml`, and return `metrics.json`.

    `task_model` and `attacker_model` are baselines from `train_classifier`; a missing one is trained first. `design`
    gives the geometry and the initial coefficients. With `twin`, the new PSF replaces that twin's fitted PSF.
    Call it again to resume a stopped training. `progress.show` gets `CurvePoint`s.
    """
    task_model, attacker_model, twin = (Path(path) if path else None for path in (task_model, attacker_model, twin))
    out, settings, progress = Path(out), settings or CodesignSettings(), progress or Progress()
    given: dict[Task, Path | None] = {"person": task_model, "attacker": attacker_model}
    with open_set(dataset) as images, announced_compute(settings.precision, progress) as compute:
        paths = (dataset, task_model, attacker_model, design, twin, weights_file(settings))
        output = TrainingOutput(out, "co-design", overwrite, paths, compute)
        check_source(images, settings)
        start = starting_design(design, settings)
        optics = TrainableOptics(start, images.shape, sampling_for(start))
        camera = TwinCamera(twin, images, for_codesign=True) if twin else IdealCamera(settings.sensor)
        shared = settings.model_dump(include=set(Classification.model_fields)) | {"epochs": settings.baseline_epochs}
        plans = {task: ClassifierSettings(**shared, task=task) for task in given}
        models = {task: starting_model(images, plans[task], path) for task, path in given.items() if path}
        source = checked_provenance(images, progress)
        findings = [finding for model in models.values() for finding in check_baseline(model, images)]
        recipe = {
            **settings.model_dump(),
            **describe_labelled(images, settings),
            "design": start.model_dump(mode="json"),
        }
        recipe |= {"twin": weights_digest(camera), "baselines": [weights_digest(model) for model in models.values()]}
        with output.checkpoint_folder(recipe) as checkpoints:
            baselines = [
                models.get(task) or _train_baseline(images, checkpoints, plans[task], progress) for task in given
            ]
            inputs = {"set": images.content.fingerprint, "start design": design_fingerprint(start)}
            inputs |= {f"{model.card.task} baseline": weights_digest(model) for model in baselines}
            inputs |= {"twin": camera.fingerprint} if isinstance(camera, TwinCamera) else {}
            findings += [PLACEHOLDER_DESIGN] if start.stand_in else []
            own = Provenance(
                design=design_name(out / DESIGN), findings=findings, inputs=inputs, stand_in_design=start.stand_in
            )
            parents = (source, camera.provenance, *(model.card.provenance for model in baselines))
            loader = BatchLoader(images, settings.batch_size, compute, progress)
            training = CodesignTask(optics, camera, baselines, loader, settings)
            loop = TrainingLoop(out.name, training, loader.splits["train"], settings, checkpoints, compute, progress)
            loop.run()
            details = {
                "set": str(dataset),
                "twin": twin and str(twin),
                "noise": noise_used("twin" if twin else "sensor", camera.noise),
                "settings": settings_used(settings, baselines[0].card, task_model),
            }
            return _write_result(output, checkpoints, training, loop.history, own.inheriting(*parents), details)


def check_source(images: ImageSet, settings: Classification) -> None:
    if images.provenance.kind != "source":
        raise InputError(f"{images.path} is a {images.provenance.kind} set.", "Use the unobscured source set.")
    for task in get_args(Task):
        check_scorable(goal_of(settings, task), images, split_indices(images))


def check_baseline(model: Classifier, images: ImageSet) -> Iterator[Finding]:
    """A baseline stands for what a network sees in the sharp images, so it should have been trained on them."""
    name, remedy = "task" if model.card.task == "person" else "attacker", "Use a baseline that was trained on this set."
    splits = split_indices(images)
    if model.card.obscured:
        detail = f"The {name} baseline of the co-design was trained on obscured images, not on sharp ones."
        yield Finding("baseline-obscured", "warning", "Baseline", detail, remedy)
    if not seen_in_training(model, images, np.concatenate([splits["train"], splits["val"]])):
        detail = f"The {name} baseline of the co-design was trained on none of the co-design's images."
        yield Finding("baseline-other-images", "warning", "Baseline", detail, remedy)
    elif seen := seen_in_training(model, images, splits["test"]):
        detail = f"The {name} baseline of the co-design was trained or validated on images of the test split."
        yield Finding("baseline-saw-test", seen[0].status, "Baseline", detail, remedy)


def _train_baseline(images: ImageSet, parent: Path, settings: ClassifierSettings, progress: Progress) -> Classifier:
    folder = parent / f"baseline-{settings.task}"
    if not (folder / METRICS).exists():
        train_classifier(images.path, folder, settings, progress=progress)
    return starting_model(images, settings, folder)


@torch.no_grad()
def _write_result(
    output: TrainingOutput,
    checkpoints: Path,
    training: CodesignTask,
    history: list[CurvePoint],
    provenance: Provenance,
    extra: dict[str, Any],
) -> TrainingResult:
    optics, psf = training.optics, training.optics.finer_psf()
    design = optics.metasurface.to_design()
    scenes = training.read(evenly_spaced(training.loader.splits["val"], _EXAMPLES)).to(psf.device)
    fine, coarse = (training.camera(scenes, fixed_rng(scenes), kernel) for kernel in (psf, optics()))
    values = {
        **{name.replace(" ", "_"): value for name, value in history[-1].values.items()},
        "light_in_frame": float(light_in_frame(psf, scenes)),
        "effective_px": training.recoverable.effective_px(psf),
        "pupil_samples": optics.samples,
        "aliased_fraction": optics.metasurface.aliased_fraction(),
        "rmse_at_twice_the_sampling": float((fine - coarse).square().mean().sqrt()),
        "rehearsal": training.task.card.rehearsal or training.attacker.card.rehearsal,
        **extra,
    }
    summary = new_result("co-design", provenance, training.loader.compute, values)

    def write_files(folder: Path) -> None:
        save_design(folder / DESIGN, design)
        for name, model in (("task", training.task), ("attacker", training.attacker)):
            record_training(model, training.loader, provenance, obscured=True)
            save_classifier(folder / name, model)
        for path in (path for baseline in checkpoints.glob("baseline-*") for path in result_files(baseline)):
            (folder / path.parent.name).mkdir(exist_ok=True)
            shutil.copy(path, folder / path.parent.name)
        write_codesign_report(folder, summary, history, psf.cpu().numpy(), as_stored(scenes), as_stored(fine))

    output.write_result(summary, history, write_files)
    return summary
