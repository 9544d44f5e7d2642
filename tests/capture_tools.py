"""Small things that the capture tests share."""

import numpy as np

from labcapture.capture.acquisition.views import Tally
from labcapture.capture.sequence import load_sequence
from labcapture.data.imageset import create_set
from labcapture.data.provenance import Provenance
from labcapture_hardware.base.progress import Progress


def in_blocks(name, block_images, **changes):
    return load_sequence(name).model_copy(update={"block_images": block_images, **changes})


def make_set(path, pictures, ids=None):
    rows = [{"id": name} for name in ids or (f"image{index}" for index in range(len(pictures)))]
    with create_set(path, rows, pictures[0].shape, np.uint8, Provenance()) as images:
        images[:] = pictures
    return path


class WhenProbing(Progress):
    """Does something to a run once, as it begins to show its probes."""

    def __init__(self, action):
        super().__init__()
        self._action = action

    def changed(self):
        if self.stage.startswith("Learning") and self._action:
            action, self._action = self._action, None
            action(self)


class AfterFirstBlock(Progress):
    """Does something to a run once, as its first block ends."""

    def __init__(self, action):
        super().__init__()
        self._action = action

    def show(self, view):
        if isinstance(view, Tally) and view.check and self._action:
            action, self._action = self._action, None
            action(self)
