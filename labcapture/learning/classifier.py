"""Training the task model or the attacker on an image set, and testing a trained model on another set."""

from pathlib import Path
from typing import Any

import torch

from labcapture.data.imageset import ImageSet, open_set
from labcapture.data.provenance import Provenance
from labcapture.learning.history import CurvePoint
from labcapture.learning.inputs.batches import split_indices
from labcapture.learning.inputs.camera import TwinCamera
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.reader import ImageReader, noise_used
from labcapture.learning.inputs.targets import check_scorable, classes_for, goal_of
from labcapture.learning.models.classifier import Classifier, ModelCard, load_classifier, save_classifier
from labcapture.learning.reports.training import write_classifier_report
from labcapture.learning.result import TrainingResult, new_result
from labcapture.learning.scoring.predictions import write_predictions
from labcapture.learning.scoring.seen import checked_provenance, record_training, seen_in_training
from labcapture.learning.settings import Classification, ClassifierSettings
from labcapture.learning.training.classifier_task import ClassifierTask
from labcapture.learning.training.compute import announced_compute
from labcapture.learning.training.loop import TrainingLoop
from labcapture.learning.training.output import TrainingOutput, describe_labelled, weights_digest
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import name_key


def train_classifier(
    dataset: Path | str,
    out: Path | str,
    settings: ClassifierSettings | None = None,
    *,
    start_from: Path | str | None = None,
    twin: Path | str | None = None,
    noise: bool = True,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TrainingResult:
    """Train a classifier on `train`, keep the best epoch on `val`, score it on `test`, and return `metrics.json`.

    `start_from` is an earlier result to fine-tune; its backbone and input size are kept. `twin` is a result of
    `fit_twin`: the set must then be a source set, and is simulated through that twin with new noise at each step.
    A noise-free simulated set gets the sensor's noise, unless `noise` is False.
    Call it again to resume a stopped training. `progress.show` gets `CurvePoint`s.
    """
    out, settings, progress = Path(out), settings or ClassifierSettings(), progress or Progress()
    start_from, twin = (Path(path) if path else None for path in (start_from, twin))
    if twin and not noise:
        raise InputError("A twin always adds its noise.", "For none, simulate the set with the twin and train on that.")
    with open_set(dataset) as images, announced_compute(settings.precision, progress) as compute:
        output = TrainingOutput(
            out, "classifier", overwrite, (dataset, start_from, twin, weights_file(settings)), compute
        )
        splits = split_indices(images)
        check_scorable(goal_of(settings, settings.task), images, splits)
        camera = TwinCamera(twin, images).to(compute.device) if twin else None
        progress.start(f"Loading {start_from or settings.backbone}")
        model = starting_model(images, settings, start_from)
        inputs = {"set": images.content.fingerprint, "start": weights_digest(model)}
        inputs |= {"twin": camera.fingerprint} if camera else {}
        parents = [checked_provenance(images, progress), *([camera.provenance] if camera else [])]
        recipe = {**settings.model_dump(), **describe_labelled(images, settings), "start": inputs["start"]}
        recipe["twin"] = camera and weights_digest(camera)
        with output.checkpoint_folder(recipe | {"noise": ImageReader(images, noise).describe_noise()}) as checkpoints:
            noise = noise and not output.resumes_version_1
            loader = BatchLoader(images, settings.batch_size, compute, progress, camera, noise)
            task = ClassifierTask(model, loader, settings)
            loop = TrainingLoop(out.name, task, splits["train"], settings, checkpoints, compute, progress)
            loop.run()
            provenance = Provenance(findings=loader.read.findings, inputs=inputs).inheriting(*parents)
            record_training(model, loader, provenance, obscured=bool(camera))
            details: dict[str, Any] = {"best_epoch": loop.best_epoch, "twin": twin and str(twin)}
            details["settings"] = settings_used(settings, model.card, start_from)
            details |= {"noise": noise_used("twin", camera.noise)} if camera else {}
            return _test_and_write(model, loader, output, provenance, details, loop.history)


def evaluate_classifier(
    model: Path | str,
    dataset: Path | str,
    out: Path | str,
    *,
    noise: bool = True,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TrainingResult:
    """Score a trained classifier, unchanged, on the `test` split of a set, and return `metrics.json`.

    A noise-free simulated set gets the same noise as in `train_classifier`, unless `noise` is False.
    """
    model, progress = Path(model), progress or Progress()
    with open_set(dataset) as images, announced_compute("auto", progress) as compute:
        output = TrainingOutput(Path(out), "evaluation", overwrite, (model, dataset), compute)
        classifier = load_classifier(model).on_device(compute.device)
        card, test = classifier.card, split_indices(images, ["test"])["test"]
        if card.colour != (len(images.shape) == 3):
            trained, given = ("colour", "grey") if card.colour else ("grey", "colour")
            cause = f"{model} was trained on {trained} images, and {images.path} is {given}."
            raise InputError(cause, "Fine-tune it on this set.", "labcapture train classifier --start-from")
        check_scorable(card, images, {"test": test})
        parent = checked_provenance(images, progress)
        progress.start(f"Testing on {dataset}")
        loader = BatchLoader(images, ClassifierSettings().batch_size, compute, progress, noise=noise)
        inputs = {"set": images.content.fingerprint, "model": weights_digest(classifier)}
        provenance = Provenance(findings=loader.read.findings, inputs=inputs).inheriting(parent)
        return _test_and_write(classifier, loader, output, provenance, {"model": str(model)}, history=[])


def starting_model(images: ImageSet, settings: ClassifierSettings, start_from: Path | None) -> Classifier:
    """Create a classifier for this set, or load `start_from` and check that it suits the task and the set."""
    goal = goal_of(settings, settings.task)
    classes, colour = classes_for(goal, images), len(images.shape) == 3
    torch.manual_seed(settings.seed)
    if start_from is None:
        card = ModelCard(
            **dict(goal),
            classes=classes,
            backbone=settings.backbone,
            input_px=settings.input_px or max(images.shape[:2]),
            colour=colour,
        )
        return Classifier(card, settings.weights)
    model = load_classifier(start_from)
    card = model.card
    if (card.task, card.task_class, name_key(card.column)) != (goal.task, goal.task_class, name_key(goal.column)):
        cause = f"{start_from} was trained for the task {card.task!r} with the task class {card.task_class!r}"
        remedy = "Start from another model, or use the same task, class and columns."
        raise InputError(f"{cause}, on the column {card.column!r}.", remedy, f"--task {card.task}")
    if unknown := sorted(set(classes) - set(card.classes)):
        raise InputError(
            f"{start_from} has no class for the label {unknown[0]!r} of {images.path}.", "Train a new model."
        )
    model.card = card.model_copy(update={"colour": colour})
    return model


def settings_used(settings: Classification, card: ModelCard, start_from: Path | None) -> dict[str, Any]:
    """The settings to record. With `start_from`, the backbone, weights and input size are those of that model."""
    actual = {"backbone": card.backbone, "input_px": card.input_px, "weights": str(start_from or settings.weights)}
    return settings.model_dump() | actual


def weights_file(settings: Classification) -> Path | None:
    return Path(settings.weights) if Path(settings.weights).is_file() else None


def _test_and_write(
    model: Classifier,
    loader: BatchLoader,
    output: TrainingOutput,
    provenance: Provenance,
    details: dict[str, Any],
    history: list[CurvePoint],
) -> TrainingResult:
    """With no `history`, the model was only tested, and is not saved again."""
    predictions, card, images = loader.test(model), model.card, loader.images
    seen = seen_in_training(model, images, loader.splits["test"])
    values = {
        **predictions.summary(),
        "set": str(images.path),
        "set_kind": images.provenance.kind,
        "column": card.column,
        "backbone": card.backbone,
        "input_px": card.input_px,
        "rehearsal": card.rehearsal,
        "test_images_seen_in_training": sum(int(finding.value or 0) for finding in seen),
        "noise": loader.read.describe_noise(),
        **details,
    }
    findings = (*provenance.findings, *seen, *predictions.findings())
    own = {"findings": findings, "stand_in_design": images.provenance.stand_in_design}
    provenance = provenance.model_copy(update=own).inheriting(card.provenance)
    summary = new_result("classifier" if history else "evaluation", provenance, loader.compute, values)

    def seen_by_model(row: int) -> Array:
        return loader.read(loader.splits["test"][[row]])[0].permute(1, 2, 0).squeeze(2).numpy()

    def write_files(folder: Path) -> None:
        write_predictions(folder, predictions)
        if history:
            save_classifier(folder, model)
        write_classifier_report(folder, summary, predictions, history, seen_by_model)

    output.write_result(summary, history, write_files)
    return summary
