"""A labelled set as a classifier is shown it."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from labcapture.data.imageset import ImageSet
from labcapture.learning.inputs.batches import (
    Batch,
    BatchRng,
    augment,
    evenly_spaced,
    is_sharp,
    map_batches,
    read_images,
    split_indices,
)
from labcapture.learning.inputs.targets import labels_of
from labcapture.learning.models.network import Classifier, ModelCard
from labcapture.learning.scoring.predictions import Predictions
from labcapture.learning.training.compute import Compute
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_MEAN_LEVEL = 0.45  # of photographs
_LEVEL_IMAGES = 256

Imaging = Callable[[Tensor, BatchRng], Tensor]


class BatchLoader:
    """Reads a set, passes it through `imaging` if there is any, and brings it to the level of photographs.

    One gain serves the whole set, so that a dark set is not taken for a private one.
    """

    def __init__(
        self, images: ImageSet, batch_size: int, compute: Compute, progress: Progress, imaging: Imaging | None = None
    ) -> None:
        self.images, self.imaging = images, imaging
        self._labels = labels_of(images)
        self._batch_size, self._compute, self._progress = batch_size, compute, progress
        self.gain = 1.0
        self.gain = _MEAN_LEVEL / self._mean_level()

    def read(self, indices: Array) -> Tensor:
        return read_images(self.images, indices)

    def scene(self, batch: Batch, augmented: bool) -> Tensor:
        return augment(batch.images, batch.rng, is_sharp(self.images)) if augmented else batch.images

    def shown(self, batch: Batch, augmented: bool = False) -> Tensor:
        scene = self.scene(batch, augmented)
        return (self.imaging(scene, batch.rng) if self.imaging else scene) * self.gain

    def apply(self, work: Callable[[Tensor], Tensor], indices: Array) -> Tensor:
        """A network's output for these images, on the CPU."""

        def of_batch(batch: Batch) -> Tensor:
            shown = self.shown(batch)
            with self._compute.autocast():
                return work(shown)

        return self.map(of_batch, indices)

    def map(self, work: Callable[[Batch], Tensor], indices: Array) -> Tensor:
        return map_batches(work, self.read, indices, self._batch_size, self._compute, self._progress)

    def predict(self, model: Classifier, indices: Array) -> Predictions:
        return self.predictions(model.card, self.apply(model.eval(), indices), indices)

    def predictions(self, card: ModelCard, logits: Tensor, indices: Array) -> Predictions:
        images = self.images
        return Predictions(
            card.task,
            card.task_class,
            card.classes,
            [images.ids[index] for index in indices],
            self._labels[indices],
            [images.photograph(index) for index in indices],
            np.array(images.columns.get("category", self._labels))[indices],
            logits.double().log_softmax(1).numpy(),
        )

    def _mean_level(self) -> float:
        train = split_indices(self.images, needed=())["train"]
        sample = evenly_spaced(train if len(train) else np.arange(len(self.images)), _LEVEL_IMAGES)
        level = float(self.apply(lambda shown: shown.mean((1, 2, 3)), sample).mean())
        if level <= 0:
            raise InputError(f"The images of {self.images.path} are black.")
        return level
