"""Calibration and capture in real time, through the real window under Xvfb and the example camera that reads it."""

import shutil
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest

import labcapture.api as lc
from labcapture_hardware.contracts import camera

pytestmark = pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb, whose screen the camera reads")

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "screen_camera"
BENCH = """
name: screen
image_px: 32
metasurface_fixed: true
camera: {driver: screen, options: {file: Xvfb_screen0}}
dmd: {driver: plain}
display: {screen: screen}
"""
SEQUENCE = "{name: quick, pacing: free, state: reference, dmd_mode: video, images_per_s: 15, camera_fps: 45}"


@pytest.fixture
def installed_example(tmp_path, monkeypatch):
    """What pip would leave of the example: its module, and the entry point of its `pyproject.toml`."""
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    info = tmp_path / "site" / "example-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: example\nVersion: 1.0\n")
    lines = (f"[{group}]\n{name} = {target}\n" for group, points in groups.items() for name, target in points.items())
    (info / "entry_points.txt").write_text("".join(lines))
    shutil.copy(EXAMPLE / "screen_camera.py", info.parent)
    monkeypatch.syspath_prepend(info.parent)


@pytest.mark.timeout(600)
def test_a_plug_in_camera_calibrates_and_captures_the_real_window(xvfb, installed_example):
    xvfb("1920x1080", "-nocursor")
    Path("bench.yaml").write_text(BENCH)
    Path("quick.yaml").write_text(SEQUENCE)
    Path("photos").mkdir()
    cells = np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8)
    shown = {f"{index:02}": np.kron(one, np.ones((4, 4), np.uint8)) for index, one in enumerate(cells)}
    for name, image in shown.items():
        cv2.imwrite(f"photos/{name}.png", image)
    lc.build_folder_set("photos", "source", size_px=32)

    with lc.connect("bench.yaml") as bench:
        findings = lc.doctor(bench)
        summary = lc.capture("quick.yaml", "source", bench, "run", accept=["sleep"])  # it calibrates first

    # A busy computer may fail the display's timing checks, which the display's own tests cover.
    contract = {check.__doc__.rstrip(".") for check in camera.CHECKS}
    assert [finding.status for finding in findings if finding.title in contract] == ["ok"] * len(contract)
    assert summary.complete
    corners = [(191.5, 159.5), (63.5, 159.5), (63.5, 31.5), (191.5, 31.5)]  # 128 mirrors in the middle, inverted
    found = lc.latest_calibration(bench.folder).geometry.corners
    assert found == pytest.approx(np.array(corners), abs=0.6)  # an edge is anywhere between two red sites
    lc.process_run("run", "lab")
    with lc.open_set("lab") as lab:
        assert sorted(lab.ids) == sorted(shown)
        for index, name in enumerate(lab.ids):
            assert np.corrcoef(lab.raw(index)[1::4, 1::4].ravel(), shown[name][1::4, 1::4].ravel())[0, 1] > 0.99
