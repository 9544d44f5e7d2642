"""Helpers shared by the capture tests."""

import numpy as np

from labcapture.capture.acquisition.views import Tally
from labcapture.capture.sequence import load_sequence
from labcapture.data.imageset import create_set
from labcapture.data.provenance import Provenance
from labcapture_hardware.base.progress import Progress


def in_blocks(name, block_images, **changes):
    return load_sequence(name).model_copy(update={"block_images": block_images, **changes})


def make_set(path, images, ids=None):
    rows = [{"id": name} for name in ids or (f"image{index}" for index in range(len(images)))]
    with create_set(path, rows, images[0].shape, np.uint8, Provenance()) as stored:
        stored[:] = images
    return path


class AtStage(Progress):
    """Calls `action` once, when a stage begins."""

    def __init__(self, stage, action):
        super().__init__()
        self._at, self._action = stage, action

    def changed(self):
        if self.stage == self._at and self._action:
            action, self._action = self._action, None
            action(self)


def before_the_first_block(action):
    """The run has been created by then."""
    return AtStage("Checking the proof model", action)


class AfterFirstBlock(Progress):
    """Calls `action` once, when the run's first block ends."""

    def __init__(self, action):
        super().__init__()
        self._action = action

    def show(self, view):
        if isinstance(view, Tally) and view.check and self._action:
            action, self._action = self._action, None
            action(self)
