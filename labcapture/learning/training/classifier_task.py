"""One step of a classifier's training, and the fit of its head that comes first."""

import torch
from torch import Tensor, nn

from labcapture.learning.inputs.batches import Batch, evenly_spaced
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.targets import Targets
from labcapture.learning.models.backbones import freeze_stages, starts_random
from labcapture.learning.models.classifier import Classifier
from labcapture.learning.settings import ClassifierSettings
from labcapture.learning.training.linear_probe import fit_head
from labcapture.learning.training.loop import set_gradients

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
