"""The functions beneath the window."""

from pathlib import Path

import numpy as np
import pytest

from labcapture.app.inventory import fresh_path, optics_argument, take_inventory
from labcapture.app.live import PATTERNS, LiveFrame, LiveSettings
from labcapture.app.station import Station
from labcapture_gui.wording import reworded
from labcapture_hardware.base.progress import Progress


class Frames(Progress):
    def __init__(self, count):
        super().__init__()
        self.frames, self._count = [], count

    def show(self, view):
        assert isinstance(view, LiveFrame)
        self.frames.append(view)
        if len(self.frames) == self._count:
            self.cancel()


def test_the_live_result_is_upright_and_the_dmd_is_left_safe():
    Path("bench.yaml").write_text("name: sharp\nsimulated: {seed: 2, state: reference}\n", encoding="utf-8")
    with Station() as station:
        station.connect("bench.yaml", False, Progress())
        rig = station.bench.rig
        station.rest(Progress())
        assert rig.board.mirrors.showing == "idle"
        corners = rig.image_to_camera(np.array([(0, 0), (256, 0), (256, 256), (0, 256)]) - 0.5)
        station.set_live(LiveSettings(corners=tuple(map(tuple, corners)), mosaic=True))
        station.watch(watched := Frames(4))
        frame = watched.frames[-1]
        assert np.corrcoef(frame.upright.ravel(), PATTERNS["Letter F"](256).ravel())[0, 1] > 0.95
        assert frame.levels.shape[::-1] == station.bench.camera.info.sensor_px
        assert frame.histogram.sum() == frame.levels.size
        assert rig.board.mirrors.showing == "video"
    assert rig.board.mirrors.showing in ("idle", "dark")


@pytest.mark.parametrize("name", ["../x", "=1+1", "<b>", "..", "a/b\\c", "x" * 500])
def test_a_fresh_path_stays_on_its_shelf_and_is_never_taken(name):
    first = fresh_path("runs", name)
    assert first.resolve().parent == Path("runs").resolve()
    first.mkdir(parents=True)
    assert not fresh_path("runs", name).exists()


def test_the_inventory_passes_over_what_is_damaged():
    for marker in ("set.yaml", "run.yaml"):
        Path(marker[:3]).mkdir()
        Path(marker[:3], marker).write_bytes(b"\xff{")
    inventory = take_inventory([Path("gone")])
    assert (inventory.sets, inventory.runs) == ({}, {})


def test_classifiers_are_found_inside_codesigns_and_studies():
    classifiers = {Path("models/alone"), Path("models/found/task"), Path("models/study/models/lab-person")}
    for folder in (*classifiers, Path("models/restored")):
        folder.mkdir(parents=True)
        (folder / "model.safetensors").touch()
    for marker in ("found/design.yaml", "study/study.json", "restored/set.yaml"):
        Path("models", marker).touch()
    assert set(take_inventory().models) == classifiers


def test_optics_are_told_apart():
    Path("fitted").mkdir()
    Path("fitted/twin.yaml").touch()
    kinds = [next(iter(optics_argument(one))) for one in ("example", "d.yaml", "PSF.TIF", "fitted", "fitted/twin.yaml")]
    assert kinds == ["design", "design", "psf", "twin", "twin"]


def test_remedies_name_the_windows_controls():
    assert reworded("Add light, or pass `--accept weak-light`.") == "Add light, or tick “weak-light” under Accept."
    assert reworded("Run `labcapture calibrate focus`.") == "Run the Calibrate page's focus step."
