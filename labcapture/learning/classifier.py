"""Training the task model or the attacker on an image set, and testing a trained model on another set."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.data.imageset import ImageSet, open_set
from labcapture.learning.history import CurvePoint
from labcapture.learning.inputs.batches import Batch, evenly_spaced, split_indices
from labcapture.learning.inputs.camera import TwinCamera
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.targets import Targets, check_scorable, classes_for, label_key
from labcapture.learning.models.backbones import freeze_stages, starts_random
from labcapture.learning.models.classifier import Classifier, ModelCard, load_classifier, save_classifier
from labcapture.learning.models.weights import FORMAT_VERSION
from labcapture.learning.reports.training import write_classifier_report
from labcapture.learning.scoring.predictions import write_predictions
from labcapture.learning.settings import Classification, ClassifierSettings
from labcapture.learning.training.compute import find_compute
from labcapture.learning.training.linear_probe import fit_head
from labcapture.learning.training.loop import TrainingLoop, set_gradients
from labcapture.learning.training.output import TrainingOutput, describe_set, weights_digest
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_HEAD_FIT_IMAGES = 8192
_STATISTICS_IMAGES = 64


class ClassifierTask:
    """Fit the head, then fine-tune the whole network. An already trained model keeps its head if that scores better."""

    def __init__(self, model: Classifier, loader: BatchLoader, settings: ClassifierSettings) -> None:
        self.model, self.read = model.on_device(loader.compute.device), loader.read
        self._loader, self._settings = loader, settings
        self._targets = Targets.of(model.card, loader.images, loader.splits["train"], settings.class_weights)
        self._first_val_logits: Tensor | None = None
        freeze_stages(model.backbone, settings.frozen_stages)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(self.model.trainable_parameters(), self._settings.learning_rate)]

    def prepare(self) -> None:
        model, loader, targets = self.model.eval(), self._loader, self._targets
        train, val = evenly_spaced(loader.splits["train"], _HEAD_FIT_IMAGES), loader.splits["val"]
        if not model.card.photographs and starts_random(model.card.backbone, self._settings.weights):
            # Random weights have no batch normalisation statistics, and training does not update them.
            inputs = loader.apply(model.as_input, evenly_spaced(train, _STATISTICS_IMAGES))
            torch.optim.swa_utils.update_bn([inputs], model.backbone, loader.compute.device)
        fit, check = ((loader.apply(model.embed, i), targets.classes[i], targets.weights[i]) for i in (train, val))
        fitted = nn.Linear(model.head.in_features, model.head.out_features)
        fitted.load_state_dict(loader.compute.run_once(lambda: fit_head(len(model.card.classes), fit, check)))
        heads = [fitted, model.head] if model.card.photographs else [fitted]
        with torch.no_grad():
            logits = {head: head(check[0].to(head.weight.device)).cpu() for head in heads}
        best = max(heads, key=lambda head: self._score(logits[head])[1])
        model.head.load_state_dict(best.state_dict())
        self._first_val_logits = logits[best]

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        inputs = self._loader.model_input(batch, self._settings.augment)
        with self._loader.compute.autocast():
            loss = self._targets.loss(self.model(inputs), batch.indices, batch.all_indices)
        set_gradients(loss, self.model.trainable_parameters())
        return {"loss": loss.detach()}

    def validate(self) -> tuple[dict[str, float], tuple[float, ...]]:
        logits, self._first_val_logits = self._first_val_logits, None
        return self._score(self._loader.apply(self.model, self._loader.splits["val"]) if logits is None else logits)

    def _score(self, logits: Tensor) -> tuple[dict[str, float], tuple[float, ...]]:
        val = self._loader.splits["val"]
        predictions = self._loader.predictions(self.model.card, logits, val)
        score, loss = float(predictions.score()), float(self._targets.loss(logits, val, val))
        return {predictions.metric: score, "loss": loss}, (score, -loss)


def train_classifier(
    dataset: Path | str,
    out: Path | str,
    settings: ClassifierSettings | None = None,
    *,
    start_from: Path | str | None = None,
    twin: Path | str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Train a classifier on `train`, keep the best epoch on `val`, score it on `test`, and return `metrics.json`.

    `start_from` is an earlier result to fine-tune; its backbone and input size are kept. `twin` is a result of
    `fit_twin`: the set must then be a source set, and is simulated through that twin with new noise at each step.
    Call it again to resume a stopped training. `progress.show` gets `CurvePoint`s.
    """
    dataset, out = Path(dataset), Path(out)
    start_from, twin = (Path(path) if path else None for path in (start_from, twin))
    settings, progress = settings or ClassifierSettings(), progress or Progress()
    images, compute = open_set(dataset), find_compute(settings.precision)
    output = TrainingOutput(out, overwrite, (dataset, start_from, twin), compute)
    splits = split_indices(images)
    check_scorable(settings.task, label_key(settings.task_class), images, splits)
    camera = TwinCamera(twin, images).to(compute.device) if twin else None
    progress.start(f"Loading {start_from or settings.backbone}")
    model = starting_model(images, settings, start_from)
    recipe = {
        **settings.model_dump(),
        **describe_set(images),
        "start": weights_digest(model),
        "twin": camera and weights_digest(camera),
    }
    with output.checkpoint_folder(recipe) as checkpoints:
        loader = BatchLoader(images, settings.batch_size, compute, progress, camera)
        task = ClassifierTask(model, loader, settings)
        loop = TrainingLoop(out.name, task, splits["train"], settings, checkpoints, compute, progress)
        loop.run()
        model.card = card_after_training(model.card, images, bool(camera and camera.simulated_bench))
        details: dict[str, Any] = {"best_epoch": loop.best_epoch, "twin": twin and str(twin)}
        details["settings"] = settings_used(settings, model.card, start_from)
        return _test_and_write(model, loader, output, details, loop.history)


def evaluate_classifier(
    model: Path | str,
    dataset: Path | str,
    out: Path | str,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Score a trained classifier, unchanged, on the `test` split of a set, and return `metrics.json`."""
    model, dataset, out = Path(model), Path(dataset), Path(out)
    progress, images, compute = progress or Progress(), open_set(dataset), find_compute()
    output = TrainingOutput(out, overwrite, (model, dataset), compute)
    classifier = load_classifier(model).on_device(compute.device)
    card, test = classifier.card, split_indices(images, ["test"])["test"]
    if card.colour != (len(images.shape) == 3):
        trained, given = ("colour", "grey") if card.colour else ("grey", "colour")
        cause = f"{model} was trained on {trained} images, and {images.path} is {given}."
        raise InputError(cause, "Fine-tune it on this set.", "labcapture train classifier --start-from")
    check_scorable(card.task, card.task_class, images, {"test": test})
    progress.start(f"Testing on {dataset}")
    loader = BatchLoader(images, ClassifierSettings().batch_size, compute, progress)
    return _test_and_write(classifier, loader, output, {"model": str(model)}, history=[])


def starting_model(images: ImageSet, settings: ClassifierSettings, start_from: Path | None) -> Classifier:
    """Create a classifier for this set, or load `start_from` and check that it suits the task and the set."""
    task_class = label_key(settings.task_class)
    classes, colour = classes_for(settings.task, task_class, images), len(images.shape) == 3
    torch.manual_seed(settings.seed)
    if start_from is None:
        card = ModelCard(
            task=settings.task,
            task_class=task_class,
            classes=classes,
            backbone=settings.backbone,
            input_px=settings.input_px or max(images.shape[:2]),
            colour=colour,
        )
        return Classifier(card, settings.weights)
    model = load_classifier(start_from)
    card = model.card
    if (card.task, card.task_class) != (settings.task, task_class):
        cause = f"{start_from} was trained for the task {card.task!r} with the task class {card.task_class!r}."
        options = f"--task {card.task} --task-class {card.task_class}"
        raise InputError(cause, "Start from another model, or use the same task and class.", options)
    if unknown := sorted(set(classes) - set(card.classes)):
        raise InputError(
            f"{start_from} has no class for the label {unknown[0]!r} of {images.path}.", "Train a new model."
        )
    model.card = card.model_copy(update={"colour": colour})
    return model


def card_after_training(card: ModelCard, images: ImageSet, simulated_bench: bool = False) -> ModelCard:
    """Add the photographs of this set's `train` and `val` splits to a model's card."""
    splits = split_indices(images, needed=())
    seen = {images.photograph(index) for index in np.concatenate([splits["train"], splits["val"]])}
    simulated_bench = simulated_bench or card.simulated_bench or images.provenance.simulated_bench
    photographs = tuple(sorted(seen.union(card.photographs)))
    return card.model_copy(update={"photographs": photographs, "simulated_bench": simulated_bench})


def settings_used(settings: Classification, card: ModelCard, start_from: Path | None) -> dict[str, Any]:
    """The settings to record. With `start_from`, the backbone, weights and input size are those of that model."""
    actual = {"backbone": card.backbone, "input_px": card.input_px, "weights": str(start_from or settings.weights)}
    return settings.model_dump() | actual


def _test_and_write(
    model: Classifier, loader: BatchLoader, output: TrainingOutput, details: dict[str, Any], history: list[CurvePoint]
) -> dict[str, Any]:
    """With no `history`, the model was only tested, and is not saved again."""
    predictions, card, provenance = loader.test(model), model.card, loader.images.provenance
    seen = set(card.photographs)
    summary = {
        "version": FORMAT_VERSION,
        **predictions.summary(),
        "set": str(loader.images.path),
        "set_kind": provenance.kind,
        "backbone": card.backbone,
        "input_px": card.input_px,
        "rehearsal": card.rehearsal,
        "simulated_bench": card.simulated_bench or provenance.simulated_bench,
        "stand_in_design": provenance.stand_in_design,
        "accepted": provenance.accepted,
        "test_images_seen_in_training": sum(source in seen for source in predictions.sources),
        **details,
    }

    def write_files(folder: Path) -> None:
        write_predictions(folder, predictions)
        if history:
            save_classifier(folder, model)
        write_classifier_report(folder, summary, predictions, history)

    output.write_result(summary, history, write_files)
    return summary
