"""A training of a few seconds that needs no download. It demonstrates the steps; its scores mean nothing."""

from collections import Counter
from pathlib import Path

from labcapture.data.imageset import open_set
from labcapture.learning.classifier import train_classifier
from labcapture.learning.inputs.targets import labels_of
from labcapture.learning.models.backbones import TINY
from labcapture.learning.result import TrainingResult
from labcapture.learning.settings import ClassifierSettings
from labcapture_hardware.base.progress import Progress


def rehearse(
    dataset: Path | str, out: Path | str, *, overwrite: bool = False, progress: Progress | None = None
) -> TrainingResult:
    """Train a `tiny` task model for a few seconds, on the label `person` or else the most common label."""
    with open_set(dataset) as images:
        counts = Counter(labels_of(images).tolist())
    task_class = "person" if "person" in counts else counts.most_common(1)[0][0]
    settings = ClassifierSettings(
        task_class=task_class, backbone=TINY, weights="random", input_px=64, epochs=3, batch_size=16, learning_rate=5e-4
    )
    return train_classifier(dataset, out, settings, overwrite=overwrite, progress=progress)
