"""A classifier: a backbone and a linear head, with the two inner layers that Eq. S17 and S18 use."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch.nn import functional

from labcapture.data.content import Content
from labcapture.data.provenance import ABOUT, Provenance
from labcapture.learning.models.backbones import TINY, create_backbone
from labcapture.learning.models.weights import MODEL, load_tensors, save_tensors
from labcapture.learning.result import METRICS, TrainingResult, read_result
from labcapture.learning.settings import Task
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.settings import Settings

INHERITED = (*ABOUT, "simulated_bench", "accepted", "findings")  # what a card shares with a set's provenance
LABEL = "label"
_DIGESTS, _THUMBNAILS = "seen.digests", "seen.thumbnails"


class Goal(Settings):
    """The task detects `task_class` in `column`. An attacker predicts the column; its score leaves that class out."""

    task: Task
    task_class: str
    column: str = LABEL


class ModelCard(Goal):
    """A stored model's description, and the data that it was trained on."""

    classes: tuple[str, ...]
    backbone: str
    input_px: int
    colour: bool
    gain: float = 1.0  # which brought the set of its last training to the mean level of photographs
    simulated_bench: bool = False
    photographs: tuple[str, ...] = ()  # used for training or validation, so not valid for testing
    known_by_name_only: tuple[str, ...] = ()  # those of them whose content was not recorded
    obscured: bool = False  # whether its last training was on blurred images
    design: str = ""
    sample: str = ""
    note: str = ""
    dials_deg: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    accepted: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # of every set, twin and model that it was made from

    @property
    def provenance(self) -> Provenance:
        return Provenance(**{name: getattr(self, name) for name in INHERITED})

    @property
    def rehearsal(self) -> bool:
        return self.backbone == TINY


class Activations(NamedTuple):
    first: Tensor
    features: Tensor
    logits: Tensor


class Classifier(nn.Module):
    """Takes grey or RGB images, (N, 1 or 3, H, W), at the mean level of photographs.

    Batch normalisation keeps its stored statistics during training. An image's result then does not depend on its
    batch, so small batches work and several processes compute exactly the same step as one.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard, weights: str = "random") -> None:
        super().__init__()
        self.card = card
        self.seen: Content | None = None  # the source images behind `card.photographs`
        self.backbone = create_backbone(card.backbone, weights, card.input_px)
        config = getattr(self.backbone, "pretrained_cfg", {})
        self.register_buffer("mean", torch.tensor(config.get("mean", [0.45] * 3)).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(config.get("std", [0.225] * 3)).view(1, 3, 1, 1))
        self.head = nn.Linear(self.backbone.head_hidden_size, len(card.classes))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if getattr(module, "track_running_stats", False):
                module.eval()
        return self

    def on_device(self, device: torch.device) -> Self:
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def trainable_parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def forward(self, images: Tensor) -> Tensor:
        return self._logits(self.embed(images))

    def embed(self, images: Tensor) -> Tensor:
        """The input of the head."""
        embedding: Tensor = self.backbone(self.as_input(images))
        return embedding

    def activations(self, images: Tensor) -> Activations:
        first: list[Tensor] = []

        def record(_module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
            first.append(output)
            return output.clone()  # the next layer may work in place

        with self._first_layer().register_forward_hook(record):
            features = self.backbone.forward_features(self.as_input(images))
        return Activations(first[0], features, self._logits(self.backbone.forward_head(features)))

    def first_activation(self, images: Tensor) -> Tensor:
        """`activations(images).first`, computing only that layer."""
        first: Tensor = self._first_layer()(self.as_input(images))
        return first

    def as_input(self, images: Tensor) -> Tensor:
        size = self.card.input_px
        if images.shape[-2:] != (size, size):
            images = functional.interpolate(images, (size, size), mode="bilinear", antialias=True)
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def _logits(self, embedding: Tensor) -> Tensor:
        with torch.autocast(embedding.device.type, enabled=False):  # bfloat16's 8 bits would make many scores equal
            logits: Tensor = self.head(embedding.float())
        return logits

    def _first_layer(self) -> nn.Module:
        for module in self.backbone.modules():
            if isinstance(module, nn.Conv2d):
                return module
        raise InputError(f"{self.card.backbone} has no convolution for Eq. S18.", "Choose another backbone.")


def save_classifier(folder: Path, model: Classifier) -> None:
    """The file holds no date or path of its own, so the same training gives the same bytes."""
    tensors = dict(model.state_dict())
    if model.seen:
        tensors[_DIGESTS] = torch.tensor(model.seen.digests.view(np.int64))
        tensors[_THUMBNAILS] = torch.tensor(model.seen.thumbnails)
    save_tensors(folder / MODEL, tensors, {"classifier": model.card.model_dump(mode="json")})


def load_classifier(folder: Path) -> Classifier:
    """Load the model from a result folder of `train_classifier`, or from its model file. It needs no download."""
    tensors, metadata = load_tensors(folder / MODEL if folder.is_dir() else folder)
    try:
        card = ModelCard.model_validate(metadata.get("classifier"))
        model = Classifier(_from_version_1(card, folder) if metadata.get("version", 1) == 1 else card)
        if _DIGESTS in tensors:
            model.seen = Content(tensors.pop(_DIGESTS).numpy().view(np.uint64), tensors.pop(_THUMBNAILS).numpy())
        model.load_state_dict(tensors)
    except (ValidationError, RuntimeError, KeyError) as error:
        raise InputError(f"{folder} is not a classifier that labcapture trained.") from error
    return model


def _from_version_1(card: ModelCard, path: Path) -> ModelCard:
    """Version 1 knows its images by name only, and has its accepted gates in the `metrics.json` beside it."""
    folder = path if path.is_dir() else path.parent
    result = read_result(folder) if (folder / METRICS).is_file() else TrainingResult()
    changes = {
        "known_by_name_only": card.photographs,
        "obscured": result.get("set_kind") in ("simulation", "reconstruction"),
        "accepted": tuple(result.get("accepted", ())),
        "findings": result.findings,
    }
    return card.model_copy(update=changes)
