"""Using a trained classifier: as a torch module, and to label a set that needs no labels or splits."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.data.imageset import FolderSet, ImageSet, open_set
from labcapture.data.pixels import resize, to_unit
from labcapture.learning.inputs.loader import BatchLoader
from labcapture.learning.inputs.reader import Draw, ImageReader
from labcapture.learning.models.classifier import Classifier, load_classifier
from labcapture.learning.scoring.seen import seen_in_training
from labcapture.learning.settings import ClassifierSettings
from labcapture.learning.training.compute import announced_compute
from labcapture.runtime.parallel import map_in_threads
from labcapture.runtime.results import refuse_existing_file, result_file
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table

_MAX_MEAN, _MAX_CHANNELS = 4.0, 4  # beyond them, the images are bytes or have their channels last
_MIN_IMAGES_FOR_GAIN = 20  # the mean level of fewer images is that of their content, not of their exposure
_GREY = Finding(
    "grey-images",
    "warning",
    "Colour",
    "The model was trained on colour images and these are grey, so its labels are less reliable than its test showed.",
)


class TrainedModel(nn.Module):
    """Maps images from 0 to 1, (N, H, W) or (N, 1 or 3, H, W) and of any size, to a logit for each of `classes`.

    They are first multiplied by `gain`, as those of its training were.
    """

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier, self.classes, self.gain = classifier, classifier.card.classes, classifier.card.gain

    def forward(self, images: Tensor) -> Tensor:
        images = images[:, None] if images.ndim == 3 else images
        if (
            images.ndim != 4
            or images.shape[1] not in (1, 3)
            or min(images.shape[2:]) <= _MAX_CHANNELS
            or not images.is_floating_point()
        ):
            given = f"{images.dtype} of shape {tuple(images.shape)}"
            raise InputError(f"The model takes floats from 0 to 1, of shape (N, 1 or 3, H, W), and was given {given}.")
        if images.numel() and float(images.detach().mean()) > _MAX_MEAN:
            raise InputError("The model takes floats from 0 to 1, and these are far larger.", "Divide them by 255.")
        channels = images if self.classifier.card.colour else images.mean(1, keepdim=True)
        logits: Tensor = self.classifier(channels.float() * self.gain)
        return logits


@dataclass(frozen=True)
class Predicted:
    """The result of `predict`. `probabilities` has a row for each of `ids`, and a column for each of `classes`."""

    ids: list[str]
    classes: tuple[str, ...]
    probabilities: Array
    findings: tuple[Finding, ...]
    simulated_bench: bool

    @property
    def labels(self) -> list[str]:
        return [self.classes[number] for number in self.probabilities.argmax(axis=1)]

    def __str__(self) -> str:
        common = ", ".join(f"{label} ({count:,})" for label, count in Counter(self.labels).most_common(5))
        lines = [f"Labelled {len(self.ids):,} images. Most common: {common}."]
        lines += ["Simulated bench: these results did not come from real hardware."] * self.simulated_bench
        return "\n".join([*lines, *map(str, self.findings)])


def load_model(model: Path | str) -> TrainedModel:
    """Load a result of `train_classifier`, or a co-design's `task` or `attacker`, on the CPU and ready to evaluate."""
    return TrainedModel(load_classifier(Path(model))).eval()


def predict(
    model: Path | str,
    dataset: Path | str,
    out: Path | str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Predicted:
    """Label every image of a set or a folder, and write them to the CSV file `out` if it is given.

    As in `evaluate_classifier`, the whole set gets one gain, to the mean level of photographs, and a noise-free
    simulation gets noise. A subset gets its parent's gain, and any other set of under 20 images that of the training.
    """
    progress = progress or Progress()
    if out:
        _refuse_output(Path(out), overwrite, Path(model), Path(dataset))
    with open_set(dataset) as images, announced_compute("auto", progress) as compute:
        images.check_depth()
        trained = load_model(model)
        card, rows = trained.classifier.on_device(compute.device).card, np.arange(len(images))
        read = _AnySize(images, card.input_px) if isinstance(images, FolderSet) else ImageReader(images)
        progress.start(f"Labelling {dataset}")
        loader = BatchLoader(images, ClassifierSettings().batch_size, compute, progress, read=read)
        if relative_level := images.provenance.relative_level:  # one class may be darker than the others
            loader.gain *= relative_level
        elif len(images) < _MIN_IMAGES_FOR_GAIN:
            loader.gain = card.gain
        trained.gain = 1.0
        probabilities = loader.apply(trained, rows).double().softmax(1).numpy()
        seen = seen_in_training(trained.classifier, images, rows, scored=False)
        grey = [_GREY] if card.colour and len(images.shape) == 2 else []
        made = images.provenance.inheriting(card.provenance)
        found = Predicted(
            images.ids, card.classes, probabilities, carried(made.findings, seen, grey), made.simulated_bench
        )
    columns = {"id": found.ids, "predicted": found.labels, "probability": probabilities.max(axis=1).round(6).tolist()}
    columns |= {"score": probabilities[:, 1].round(6).tolist()} if card.task == "person" else {}
    if out and compute.rank == 0:
        with result_file(Path(out)) as scratch:
            write_table(scratch, list(columns), zip(*columns.values(), strict=True))
    return found


def _refuse_output(out: Path, overwrite: bool, *inputs: Path) -> None:
    if out.exists() and any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise InputError(f"{out} belongs to the model or to the set.", "Choose another name.")
    refuse_existing_file(out, overwrite)


class _AnySize(ImageReader):
    """A plain folder may mix sizes, and grey with colour."""

    def __init__(self, images: ImageSet, size_px: int) -> None:
        super().__init__(images)
        self._size_px = size_px

    def __call__(self, indices: Array, draw: Draw = ()) -> Tensor:
        def one(index: int) -> Array:
            image = resize(to_unit(self.images.finite(index)), self._size_px, self._size_px)
            return np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3))

        return torch.from_numpy(np.array(list(map_in_threads(one, indices)))).permute(0, 3, 1, 2)
