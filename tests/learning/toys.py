"""Tiny labelled sets that a tiny network can learn in a second."""

from pathlib import Path

import numpy as np

from labcapture.data.imageset import create_set
from labcapture.data.provenance import Provenance
from labcapture_hardware.base.progress import Progress

TINY = {"backbone": "tiny", "batch_size": 16, "precision": "float32"}
LABELS = ("person", "person", "cat", "cat", "cat", "=1+1", "<b>dog</b>")
SPLITS = ("train", "train", "train", "val", "test")


def toy_images(count=70, size=32, colour=False):
    """Each label has stripes of its own direction or period."""
    rng = np.random.default_rng(0)
    y, x = np.indices((size, size))
    waves = {"person": y / 8, "cat": x / 8, "=1+1": x / 16, "<b>dog</b>": y / 3}
    rows = [{"id": f"i{n}", "split": SPLITS[n % 5], "label": LABELS[n % 7], "source": f"{n}.jpg"} for n in range(count)]
    images = np.array([0.45 + 0.3 * np.sin(2 * np.pi * (waves[row["label"]] + rng.random())) for row in rows])
    images = images[..., None] * rng.uniform(0.7, 1, (count, 1, 1, 3)) if colour else images
    return rows, np.clip(images + rng.normal(0, 0.02, images.shape), 0, 1).astype(np.float32)


def save_set(path, rows, images, origin=None, **provenance):
    with create_set(path, rows, images.shape[1:], images.dtype, Provenance(**provenance), origin=origin) as stored:
        stored[:] = images
    return path


def codes(result):
    return {finding.code for finding in result.findings} - {"accelerator"}


def files_of(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


class Watcher(Progress):
    """Records notes and views, and cancels once a stage that ends in `stage` has done `steps`."""

    def __init__(self, stage=None, steps=0):
        super().__init__()
        self.notes, self.views, self._stop = [], [], (stage, steps)

    def changed(self):
        if self._stop[0] and self.stage.endswith(self._stop[0]) and self.done >= self._stop[1]:
            self.cancel()

    def note(self, text):
        self.notes.append(text)

    def show(self, view):
        self.views.append(view)
