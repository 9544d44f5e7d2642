"""The run folder: what it holds, and what happens when it is damaged."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from capture_tools import make_set
from labcapture.capture.process import process_run
from labcapture.capture.run import Run
from labcapture.capture.storage.blocks import read_block
from labcapture.data.imageset import open_set
from labcapture.report.morning import write_morning_page


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def resume(cli, photos):
    return lambda: cli("capture", "fast", "--dataset", photos, "--bench", "simulated", "--out", "run")


def test_a_run_holds_its_frames_settings_and_calibration(finished_run, photos):
    for name in ("sequence.yaml", "bench.yaml", "camera.pfs", "run.log", "calibration/calibration.yaml"):
        assert (finished_run / name).stat().st_size
    with closing(sqlite3.connect(finished_run / "index.sqlite")) as index:
        assert index.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        order = [image for (image,) in index.execute("SELECT image FROM captures ORDER BY block, page")]
    assert order == list(np.random.default_rng(0).permutation(24))
    with Run(finished_run) as run, Image.open(finished_run / "frames/block-000001.tif") as stack:
        stack.seek(7)
        assert np.array_equal(np.asarray(stack), read_block(run.path, run.index.blocks()[0])[7])
        assert 500 < np.asarray(stack).max() <= 4095


def test_capture_and_process_leave_a_complete_run_untouched(finished_run, resume, cli):
    before = snapshot(finished_run)
    assert resume()[0] == 0
    assert cli("process", "run", "--out", "lab")[0] == 0
    assert cli("process", "run", "--out", "lab")[0] == 2
    assert snapshot(finished_run) == before


def test_the_run_report_has_counts_drift_and_the_noise_ceiling(finished_run):
    page = (finished_run / "report.html").read_text(encoding="utf-8")
    assert "<title>Run report" in page
    for words in ("Complete.", "Simulated bench", "<b>24</b>proved", "Noise ceiling", "Drift", "Worst frames"):
        assert words in page
    with Run(finished_run) as run:
        ssim, rmse = run.noise_ceiling()
    assert 0.5 < ssim < 1
    assert 0.001 < rmse < 0.08
    process_run(finished_run, "lab")
    assert open_set("lab").provenance.lab.noise_ceiling_ssim == pytest.approx(ssim)


@pytest.mark.parametrize(
    ("name", "damage", "words", "left"),
    [
        ("frames/block-000002.tif", lambda content: content[: len(content) // 2], "truncated", 16),
        ("frames/block-000002.tif", lambda c: c[:900_000] + b"\xff\x01" + c[900_002:], "checksum", 16),
        ("index.sqlite", lambda content: content[:100] + bytes(len(content) - 100), "damaged", 24),
        ("frames/block-000002.tif", lambda content: content[:82] + b"\xff\x7f" + content[84:], "header", 16),
        ("index.sqlite", lambda content: b"", "damaged", 24),
    ],
)
def test_damage_is_reported_and_intact_blocks_are_recovered(finished_run, cli, resume, name, damage, words, left):
    (finished_run / name).write_bytes(damage((finished_run / name).read_bytes()))
    status, printed = cli("process", "run", "--out", "lab")
    assert status == 1
    assert words in printed
    assert "labcapture recover" in printed
    assert not Path("lab").exists()
    assert f"{left} of 24 images proved" in cli("recover", "run")[1]
    assert f"<b>{left}</b>proved" in Path("run/report.html").read_text(encoding="utf-8")
    assert resume()[0] == 0
    assert cli("process", "run", "--out", "lab")[0] == 0
    assert len(open_set("lab")) == 24


def test_a_newer_format_is_refused(finished_run, cli):
    record = finished_run / "run.yaml"
    record.write_text(record.read_text(encoding="utf-8").replace("version: 2", "version: 3"), encoding="utf-8")
    status, printed = cli("process", "run", "--out", "lab")
    assert status == 2
    assert "format version 3" in printed


def test_unusual_ids_stay_text(photos, calibrated, cli, working_folder):
    ids = ["../x", "=1+1", "<b>bold</b>", "é '; DROP TABLE captures;--"]
    make_set(working_folder / "set", [open_set(photos).raw(index) for index in range(4)], ids)
    assert cli("capture", "fast", "--dataset", "set", "--bench", "simulated", "--out", "run")[0] == 0
    process_run("run", "lab")
    assert open_set("lab").ids == ids
    assert "<b>bold" not in Path("run/report.html").read_text(encoding="utf-8")
    assert "\n=1+1" not in Path("run/manifest.csv").read_text(encoding="utf-8")


def test_a_run_of_format_1_can_be_read_and_processed(working_folder):
    path = shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/run", working_folder / "run")
    with Run(path) as run:
        assert run.summary().complete
        assert (run.sequence.name, run.record.plan.pacing, run.record.simulated) == ("fast", "triggered", True)
        assert run.noise_ceiling()[0] > 0.5
        assert run.index.checks()
    process_run(path, "lab")
    assert open_set("lab").ids == ["ramp", "disc", "bars"]
    ramp = open_set("lab").read([0])[0]
    assert ramp[:, -24:-8].mean() > 2 * ramp[:, 8:24].mean()
    assert "Complete." in write_morning_page(path).read_text(encoding="utf-8")
