"""Designing a metasurface together with the task model, against an attacker."""

import shutil
from pathlib import Path
from typing import Any

import torch

from labcapture.data.imageset import ImageSet, open_set
from labcapture.learning.classifier import card_after_training, settings_used, starting_model, train_classifier
from labcapture.learning.history import CurvePoint
from labcapture.learning.inputs.batches import as_stored, evenly_spaced, fixed_rng, split_indices
from labcapture.learning.inputs.camera import IdealCamera, TwinCamera, light_in_frame
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.targets import check_scorable, label_key
from labcapture.learning.models.classifier import Classifier, save_classifier
from labcapture.learning.models.trainable_optics import TrainableOptics, sampling_for, starting_design
from labcapture.learning.models.weights import FORMAT_VERSION
from labcapture.learning.reports.training import write_codesign_report
from labcapture.learning.settings import Classification, ClassifierSettings, CodesignSettings, Task
from labcapture.learning.training.codesign_task import CodesignTask
from labcapture.learning.training.compute import find_compute
from labcapture.learning.training.loop import TrainingLoop
from labcapture.learning.training.output import METRICS, TrainingOutput, describe_set, weights_digest
from labcapture.optics.design import save_design
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

DESIGN = "design.yaml"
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
) -> dict[str, Any]:
    """Train the optics, task model and attacker on a source set, write `design.yaml`, and return `metrics.json`.

    `task_model` and `attacker_model` are baselines from `train_classifier`; a missing one is trained first. `design`
    gives the geometry and the initial coefficients. With `twin`, the new PSF replaces that twin's fitted PSF.
    Call it again to resume a stopped training. `progress.show` gets `CurvePoint`s.
    """
    task_model, attacker_model, twin = (Path(path) if path else None for path in (task_model, attacker_model, twin))
    out, settings, progress = Path(out), settings or CodesignSettings(), progress or Progress()
    images, compute = open_set(dataset), find_compute(settings.precision)
    given: dict[Task, Path | None] = {"person": task_model, "attacker": attacker_model}
    output = TrainingOutput(out, overwrite, (dataset, task_model, attacker_model, design, twin), compute)
    check_source(images, settings.task_class)
    start = starting_design(design, settings)
    optics = TrainableOptics(start, images.shape, sampling_for(start))
    camera = TwinCamera(twin, images, for_codesign=True) if twin else IdealCamera(settings.sensor)
    shared = settings.model_dump(include=set(Classification.model_fields)) | {"epochs": settings.baseline_epochs}
    plans = {task: ClassifierSettings(**shared, task=task) for task in given}
    models = {task: starting_model(images, plans[task], path) for task, path in given.items() if path}
    recipe = {**settings.model_dump(), **describe_set(images), "design": start.model_dump(mode="json")}
    recipe |= {"twin": weights_digest(camera), "baselines": [weights_digest(model) for model in models.values()]}
    with output.checkpoint_folder(recipe) as checkpoints:
        baselines = [models.get(task) or _train_baseline(images, checkpoints, plans[task], progress) for task in given]
        loader = BatchLoader(images, settings.batch_size, compute, progress)
        training = CodesignTask(optics, camera, baselines, loader, settings)
        loop = TrainingLoop(out.name, training, loader.splits["train"], settings, checkpoints, compute, progress)
        loop.run()
        used = settings_used(settings, baselines[0].card, task_model)
        details = {"set": str(dataset), "twin": twin and str(twin), "settings": used}
        return _write_result(output, checkpoints, training, loop.history, details)


def check_source(images: ImageSet, task_class: str) -> None:
    if images.provenance.kind != "source":
        raise InputError(f"{images.path} is a {images.provenance.kind} set.", "Use the unobscured source set.")
    check_scorable("person", label_key(task_class), images, split_indices(images))


def _train_baseline(images: ImageSet, parent: Path, settings: ClassifierSettings, progress: Progress) -> Classifier:
    folder = parent / f"baseline-{settings.task}"
    if not (folder / METRICS).exists():
        train_classifier(images.path, folder, settings, progress=progress)
    return starting_model(images, settings, folder)


@torch.no_grad()
def _write_result(
    output: TrainingOutput, checkpoints: Path, training: CodesignTask, history: list[CurvePoint], extra: dict[str, Any]
) -> dict[str, Any]:
    optics, psf = training.optics, training.optics.finer_psf()
    design = optics.metasurface.to_design()
    scenes = training.read(evenly_spaced(training.loader.splits["val"], _EXAMPLES)).to(psf.device)
    fine, coarse = (training.camera(scenes, fixed_rng(scenes), kernel) for kernel in (psf, optics()))
    summary = {
        "version": FORMAT_VERSION,
        **{name.replace(" ", "_"): value for name, value in history[-1].values.items()},
        "light_in_frame": float(light_in_frame(psf, scenes)),
        "pupil_samples": optics.samples,
        "aliased_fraction": optics.metasurface.aliased_fraction(),
        "rmse_at_twice_the_sampling": float((fine - coarse).square().mean().sqrt()),
        "rehearsal": training.task.card.rehearsal or training.attacker.card.rehearsal,
        "simulated_bench": training.camera.simulated_bench,
        "stand_in_design": design.stand_in,
        **extra,
    }

    def write_files(folder: Path) -> None:
        save_design(folder / DESIGN, design)
        for name, model in (("task", training.task), ("attacker", training.attacker)):
            model.card = card_after_training(model.card, training.loader.images, training.camera.simulated_bench)
            save_classifier(folder / name, model)
        for baseline in checkpoints.glob("baseline-*"):
            shutil.copytree(baseline, folder / baseline.name)
        write_codesign_report(folder, summary, history, psf.cpu().numpy(), as_stored(scenes), as_stored(fine))

    output.write_result(summary, history, write_files)
    return summary
