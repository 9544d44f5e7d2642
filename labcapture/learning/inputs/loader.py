"""Loading a labelled set as the input of a classifier."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from labcapture.data.imageset import ImageSet
from labcapture.data.splits import level_rows
from labcapture.learning.inputs.augmentation import augment, is_sharp
from labcapture.learning.inputs.batches import Batch, BatchRng, map_batches, split_indices
from labcapture.learning.inputs.reader import ImageReader
from labcapture.learning.inputs.targets import labels_of
from labcapture.learning.models.classifier import Classifier, ModelCard
from labcapture.learning.scoring.predictions import Predictions
from labcapture.learning.training.compute import Compute
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

MEAN_LEVEL = 0.45  # of photographs
_PIXELS_PER_THREAD = 2 * 256**2  # a CPU is faster on parts whose activations stay in its cache

Camera = Callable[[Tensor, BatchRng], Tensor]


class BatchLoader:
    """Reads a set, passes it through `camera` if one is given, and scales it to the mean level of photographs.

    The whole set gets one gain, so that a dark set does not appear to be more private.
    """

    def __init__(
        self,
        images: ImageSet,
        batch_size: int,
        compute: Compute,
        progress: Progress,
        camera: Camera | None = None,
        noise: bool = True,
        read: ImageReader | None = None,
    ) -> None:
        self.images, self.compute, self.read = images, compute, read or ImageReader(images, noise)
        self.splits = split_indices(images, needed=())
        self._labels = cache(partial(labels_of, images))
        self._batch_size, self._progress, self._camera = batch_size, progress, camera
        self.gain = 1.0  # while the level is measured
        self.gain = MEAN_LEVEL / self._mean_level()

    def scene(self, batch: Batch, augmented: bool) -> Tensor:
        return augment(batch.images, batch.rng, is_sharp(self.images)) if augmented else batch.images

    def model_input(self, batch: Batch, augmented: bool = False) -> Tensor:
        scene = self.scene(batch, augmented)
        return (self._camera(scene, batch.rng) if self._camera else scene) * self.gain

    def apply(self, network: Callable[[Tensor], Tensor], indices: Array) -> Tensor:
        """A network's output for these images, on the CPU."""

        def of_batch(batch: Batch) -> Tensor:
            inputs = self.model_input(batch)
            on_cpu = max(_PIXELS_PER_THREAD // inputs[0, 0].numel(), 1) * torch.get_num_threads()
            with self.compute.autocast():
                return torch.cat([network(part) for part in inputs.split(on_cpu if inputs.is_cpu else len(inputs))])

        return self.map(of_batch, indices)

    def map(self, work: Callable[[Batch], Tensor], indices: Array) -> Tensor:
        return map_batches(work, self.read, indices, self._batch_size, self.compute, self._progress)

    def test(self, model: Classifier) -> Predictions:
        return self.predictions(model.card, self.apply(model.eval(), self.splits["test"]), self.splits["test"])

    def predictions(self, card: ModelCard, logits: Tensor, indices: Array) -> Predictions:
        return Predictions(
            card.task,
            card.task_class,
            card.classes,
            [self.images.ids[index] for index in indices],
            self._labels(card.column)[indices],
            [self.images.photograph(index) for index in indices],
            np.array(self.images.columns.get("category", self._labels(card.column)))[indices],
            logits.double().log_softmax(1).numpy(),
        )

    def _mean_level(self) -> float:
        level = float(self.apply(lambda inputs: inputs.mean((1, 2, 3)), level_rows(self.images.splits)).mean())
        if level <= 0:
            raise InputError(f"The images of {self.images.path} are black.")
        return level
