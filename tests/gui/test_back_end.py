"""The window's back end, without Qt."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from labcapture.app import analysis, inventory, sets
from labcapture.app.controller import BenchController
from labcapture.app.inventory import identify_optics, take_inventory, unused_path
from labcapture.app.live import PATTERNS, LiveFrame, LiveSettings
from labcapture.app.training import Training, train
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
    with closing(BenchController()) as controller:
        controller.connect(Progress(), Path("bench.yaml"), False)
        rig = controller.bench.rig
        controller.rest(Progress())
        assert rig.board.mirrors.showing == "idle"
        corners = rig.image_to_camera(np.array([(0, 0), (256, 0), (256, 256), (0, 256)]) - 0.5)
        controller.set_live(LiveSettings(corners=tuple(map(tuple, corners)), mosaic=True))
        controller.stream(progress := Frames(4))
        frame = progress.frames[-1]
        assert np.corrcoef(frame.upright.ravel(), PATTERNS["Letter F"](256).ravel())[0, 1] > 0.95
        assert frame.levels.shape[::-1] == controller.bench.camera.info.sensor_px
        assert frame.histogram.sum() == frame.levels.size
        assert rig.board.mirrors.showing == "video"
    assert rig.board.mirrors.showing in ("idle", "dark")


@pytest.mark.parametrize("name", ["../x", "=1+1", "<b>", "..", "a/b\\c", "x" * 500])
def test_an_unused_path_stays_in_its_folder_and_is_free(name):
    first = unused_path("runs", name)
    assert first.resolve().parent == Path("runs").resolve()
    first.mkdir(parents=True)
    assert not unused_path("runs", name).exists()


def test_the_inventory_skips_damaged_results():
    for marker in ("set.yaml", "run.yaml"):
        Path(marker[:3]).mkdir()
        Path(marker[:3], marker).write_bytes(b"\xff{")
    found = take_inventory([Path("gone")])
    assert (found.sets, found.runs) == ({}, {})


def test_classifiers_are_found_inside_codesigns_and_studies():
    classifiers = {Path("models/alone"), Path("models/found/task"), Path("models/study/models/lab-person")}
    for folder in (*classifiers, Path("models/restored")):
        folder.mkdir(parents=True)
        (folder / "model.safetensors").touch()
    for marker in ("found/design.yaml", "study/study.json", "restored/set.yaml"):
        Path("models", marker).touch()
    assert set(take_inventory().models) == classifiers


def test_optics_are_identified():
    Path("fitted").mkdir()
    Path("fitted/twin.yaml").touch()
    names = "example", "d.yaml", "PSF.TIF", "fitted", "fitted/twin.yaml", ""
    kinds = [kind for name in names for kind, value in identify_optics(name)._asdict().items() if value is not None]
    assert kinds == ["design", "design", "psf", "twin", "twin"]


def test_the_inventory_reads_a_set_again_only_when_it_has_changed(monkeypatch):
    lc.build_sample_set("campaign/sets/day/photos", 2, size_px=32)
    read = []
    monkeypatch.setattr(inventory, "read_settings", lambda path, _: read.append(path))
    assert list(take_inventory().sets) == list(take_inventory().sets) == [Path("campaign/sets/day/photos")]
    (path,) = read
    path.write_text("version: 2", encoding="utf-8")
    take_inventory()
    assert read == [path, path]


class Views(Progress):
    def __init__(self):
        super().__init__()
        self.views = []

    def show(self, view):
        self.views.append(view)


def captured_inputs(state):
    Path("bench.yaml").write_text(f"name: small\nimage_px: 64\nsimulated: {{state: {state}}}\n", encoding="utf-8")
    lc.build_sample_set("photos", 6, size_px=64)
    lc.capture(lc.Sequence(name="test", state=state), "photos", "bench.yaml", "runs/first")
    return analysis.CompareInputs("runs/first", "photos", "example")


def test_a_run_is_processed_simulated_and_compared_into_new_folders():
    inputs, progress = captured_inputs("obscured"), Views()
    paths = Path("sets/first-lab"), Path("sets/photos-simulated"), Path("reports/first-lab")
    assert analysis.process_simulate_compare(progress, inputs) == paths
    assert progress.views == [(paths[0], None, None), (*paths[:2], None)]
    lc.simulate_set("photos", "direct", design="example", like=paths[0])
    assert np.array_equal(lc.open_set("direct").images, lc.open_set(paths[1]).images)
    page = (paths[2] / "report.html").read_text(encoding="utf-8")
    assert page.count('alt="Source"') == page.count('alt="A"') == 6
    assert f"{lc.open_comparison(paths[2]).ssim.std(ddof=1):.3f}" in page.split("SSIM, matched pairs")[1][:50]

    again = analysis.process_simulate_compare(Progress(), replace(inputs, normalize="minmax", like=False))
    assert again == tuple(Path(f"{path}-2") for path in paths)
    assert lc.open_comparison(again.comparison).summary.normalize == "minmax"
    assert not np.array_equal(lc.open_set("direct").images, lc.open_set(again.simulated).images)
    found = take_inventory()
    assert (set(found.comparisons), list(found.runs)) == ({paths[2], again.comparison}, [Path("runs/first")])

    with pytest.raises(lc.InputError):
        analysis.process_simulate_compare(progress, replace(inputs, optics="missing.yaml"))
    assert progress.views[-1] == (Path("sets/first-lab-3"), None, None)


def test_an_unobscured_run_is_compared_with_its_source():
    outputs = analysis.process_simulate_compare(Progress(), replace(captured_inputs("reference"), optics=""))
    assert outputs.simulated == Path("photos")
    assert list(Path("sets").iterdir()) == [outputs.captured]
    assert lc.open_comparison(outputs.comparison).summary.ssim_mean > 0.7


def test_a_built_set_reports_skipped_files():
    assert "skipped" not in sets.build_set(Progress(), "sample", Path(), 32, False, None).summary.lower()
    lc.export_set("datasets/sample", "mine")
    Path("mine/images/broken.png").write_bytes(b"not an image")
    built = sets.build_set(Progress(), "folder", Path("mine"), 32, False, None)
    assert (built.path, built.has_notes) == (Path("datasets/mine"), True)
    assert "skipped" in built.summary.lower()


@pytest.mark.parametrize(
    ("job", "more", "settings", "function", "expected"),
    [
        ("classifier", {}, lc.ClassifierSettings(), "train_classifier", ("s", "out")),
        ("evaluate", {"model": "m"}, None, "evaluate_classifier", ("m", "s", "out")),
        ("codesign", {}, lc.CodesignSettings(), "train_codesign", ("s", "out")),
        ("reconstruct", {"source": "o", "optics": "d"}, lc.ReconstructSettings(), "train_reconstruction", ("s", "o")),
        ("study", {"study": "small"}, None, "run_study", (lc.load_study("small"), "out")),
    ],
)
def test_each_training_calls_its_function(monkeypatch, job, more, settings, function, expected):
    monkeypatch.setitem(vars(lc), function, lambda *arguments, **_: arguments)
    assert train(Progress(), Training(job, {"set": "s", **more}, settings), "out")[: len(expected)] == expected


def test_the_window_starts_without_heavy_imports():
    script = "import sys, labcapture_gui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    heavy = {"torch", "scipy", "matplotlib", "pypylon", "usb", "hid", "labcapture_hardware.bench"}
    assert not {*heavy, "labcapture.capture.engine", "labcapture.capture.run"} & set(loaded)
