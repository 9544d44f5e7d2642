"""Training the task's classifier or the attacker on any image set, and testing a trained one on another."""

from collections.abc import Sequence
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
from labcapture.learning.models.network import Classifier, ModelCard, load_classifier, save_classifier
from labcapture.learning.models.weights import FORMAT_VERSION
from labcapture.learning.reports.training import write_classifier_report
from labcapture.learning.scoring.predictions import Predictions, write_predictions
from labcapture.learning.settings import Classification, ClassifierSettings
from labcapture.learning.training.compute import Compute, find_compute
from labcapture.learning.training.linear_probe import fit_head
from labcapture.learning.training.loop import TrainingLoop, set_gradients
from labcapture.learning.training.output import TrainingOutput, describe_set, weights_digest
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_PROBE_IMAGES = 8192
_STATISTICS_IMAGES = 64


class ClassifierTask:
    """Fit the head, then fine-tune the whole. A model that was trained before keeps its head if that is better."""

    def __init__(self, model: Classifier, loader: BatchLoader, settings: ClassifierSettings, compute: Compute) -> None:
        self.model, self.read = model.placed(compute.device), loader.read
        self._loader, self._settings, self._compute = loader, settings, compute
        self._splits = split_indices(loader.images)
        self._targets = Targets.of(model.card, loader.images, self._splits["train"], settings.class_weights)
        self._known_logits: Tensor | None = None
        freeze_stages(model.backbone, settings.frozen_stages)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(self.model.trained_parameters(), self._settings.learning_rate)]

    def prepare(self) -> None:
        model, targets = self.model.eval(), self._targets
        train, val = evenly_spaced(self._splits["train"], _PROBE_IMAGES), self._splits["val"]
        if not model.card.photographs and starts_random(model.card.backbone, self._settings.weights):
            self._measure_statistics(evenly_spaced(train, _STATISTICS_IMAGES))
        fit, check = (
            (self._loader.apply(model.embed, i), targets.numbers[i], targets.weights[i]) for i in (train, val)
        )
        fitted = nn.Linear(model.head.in_features, model.head.out_features)
        fitted.load_state_dict(self._compute.run_once(lambda: fit_head(len(model.card.classes), fit, check)))
        heads = [fitted, model.head] if model.card.photographs else [fitted]
        with torch.no_grad():
            logits = {head: head(check[0].to(head.weight.device)).cpu() for head in heads}
        best = max(heads, key=lambda head: self._judge(logits[head])[1])
        model.head.load_state_dict(best.state_dict())
        self._known_logits = logits[best]

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        shown = self._loader.shown(batch, self._settings.augment)
        with self._compute.autocast():
            loss = self._targets.loss(self.model(shown), batch.indices, batch.all_indices)
        set_gradients(loss, self.model.trained_parameters())
        return {"loss": loss.detach()}

    def validate(self) -> tuple[dict[str, float], tuple[float, ...]]:
        logits, self._known_logits = self._known_logits, None
        return self._judge(self._loader.apply(self.model, self._splits["val"]) if logits is None else logits)

    def _judge(self, logits: Tensor) -> tuple[dict[str, float], tuple[float, ...]]:
        val = self._splits["val"]
        found = self._loader.predictions(self.model.card, logits, val)
        score, loss = float(found.score()), float(self._targets.loss(logits, val, val))
        return {found.metric: score, "loss": loss}, (score, -loss)

    def _measure_statistics(self, indices: Array) -> None:
        """Random weights come with no statistics for batch normalisation, which training would never change."""
        shown = self._loader.apply(self.model.as_input, indices)
        torch.optim.swa_utils.update_bn([shown], self.model.backbone, self._compute.device)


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
    """Train on the `train` split, choose the epoch on `val`, and return the `test` figures of `metrics.json`.

    `start_from` fine-tunes an earlier result, whose backbone and input size hold. With `twin`, a folder from `fit`,
    the set is a source that is seen through that twin with fresh noise. A stopped training resumes when it is called
    again. `progress.show` gets `CurvePoint`s.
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
        training = ClassifierTask(model, loader, settings, compute)
        loop = TrainingLoop(out.name, training, splits["train"], settings, checkpoints, compute, progress)
        loop.run()
        model.card = trained_on(model.card, images, bool(camera and camera.simulated_bench))
        facts: dict[str, Any] = {"best_epoch": loop.best_epoch, "twin": twin and str(twin)}
        facts |= {"settings": settings_used(settings, model.card, start_from)}
        found = loader.predict(model, splits["test"])
        summary = _summary(found, model.card, images) | facts
        output.write_result(summary, loop.history, lambda to: _write_files(to, summary, found, loop.history, model))
    return summary


def evaluate_classifier(
    model: Path | str,
    dataset: Path | str,
    out: Path | str,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Test a trained model, unchanged, on another set's `test` split: trained on a simulation, tested on the lab."""
    model, dataset, out = Path(model), Path(dataset), Path(out)
    progress, images, compute = progress or Progress(), open_set(dataset), find_compute()
    output = TrainingOutput(out, overwrite, (model, dataset), compute)
    classifier = load_classifier(model).placed(compute.device)
    card, test = classifier.card, split_indices(images, ["test"])["test"]
    _check_colour(card, images, model)
    check_scorable(card.task, card.task_class, images, {"test": test})
    progress.start(f"Testing on {dataset}")
    found = BatchLoader(images, ClassifierSettings().batch_size, compute, progress).predict(classifier, test)
    summary = _summary(found, card, images) | {"model": str(model)}
    output.write_result(summary, [], lambda to: _write_files(to, summary, found, [], None))
    return summary


def starting_model(images: ImageSet, settings: ClassifierSettings, start_from: Path | None) -> Classifier:
    """A new classifier for this set, or an earlier one once it is known to fit."""
    task_class = label_key(settings.task_class)
    classes = classes_for(settings.task, task_class, images)
    torch.manual_seed(settings.seed)
    if start_from is None:
        size_px, colour = settings.input_px or max(images.shape[:2]), len(images.shape) == 3
        card = ModelCard(
            task=settings.task,
            task_class=task_class,
            classes=classes,
            backbone=settings.backbone,
            input_px=size_px,
            colour=colour,
        )
        return Classifier(card, settings.weights)
    model = load_classifier(start_from)
    if (model.card.task, model.card.task_class) != (settings.task, task_class):
        cause = f"{start_from} was trained with --task {model.card.task} --task-class {model.card.task_class}."
        raise InputError(cause, "Use the same here, or start from another model.")
    unknown = sorted(set(classes) - set(model.card.classes))
    if unknown:
        raise InputError(f"{start_from} does not know the label {unknown[0]!r} of {images.path}.", "Train a new model.")
    model.card = model.card.model_copy(update={"colour": len(images.shape) == 3})
    return model


def trained_on(card: ModelCard, images: ImageSet, simulated_bench: bool = False) -> ModelCard:
    """The card of a model that has now seen this set."""
    splits = split_indices(images, needed=())
    seen = {images.photograph(index) for index in np.concatenate([splits["train"], splits["val"]])}
    simulated_bench = simulated_bench or card.simulated_bench or images.provenance.simulated_bench
    photographs = tuple(sorted(seen.union(card.photographs)))
    return card.model_copy(update={"photographs": photographs, "simulated_bench": simulated_bench})


def settings_used(settings: Classification, card: ModelCard, start_from: Path | None) -> dict[str, Any]:
    """For the record: an earlier model brings its own backbone, weights and input size."""
    own = {"backbone": card.backbone, "input_px": card.input_px, "weights": str(start_from or settings.weights)}
    return settings.model_dump() | own


def _check_colour(card: ModelCard, images: ImageSet, model: Path) -> None:
    if card.colour != (len(images.shape) == 3):
        trained, given = ("colour", "grey") if card.colour else ("grey", "colour")
        cause = f"{model} was trained on {trained} images, and {images.path} is {given}."
        raise InputError(cause, "Fine-tune it on this set with --start-from.")


def _summary(found: Predictions, card: ModelCard, images: ImageSet) -> dict[str, Any]:
    provenance, seen = images.provenance, set(card.photographs)
    return {
        "version": FORMAT_VERSION,
        **found.summary(),
        "set": str(images.path),
        "set_kind": provenance.kind,
        "backbone": card.backbone,
        "input_px": card.input_px,
        "rehearsal": card.rehearsal,
        "simulated_bench": card.simulated_bench or provenance.simulated_bench,
        "stand_in_design": provenance.stand_in_design,
        "accepted": provenance.accepted,
        "test_images_seen_in_training": sum(source in seen for source in found.sources),
    }


def _write_files(
    folder: Path, summary: dict[str, Any], found: Predictions, history: Sequence[CurvePoint], model: Classifier | None
) -> None:
    write_predictions(folder, found)
    if model:
        save_classifier(folder, model)
    write_classifier_report(folder, summary, found, history)
