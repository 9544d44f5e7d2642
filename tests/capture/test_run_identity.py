"""A run whose manifest, source set or small files change, or whose disk cannot be written."""

import csv
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy.signal import fftconvolve

from labcapture.capture.engine import capture, preflight
from labcapture.capture.process import process_run
from labcapture.capture.recover import recover_run
from labcapture.capture.run import Run
from labcapture.capture.storage.index import Event
from labcapture.data.imageset import create_set, open_set
from labcapture.data.provenance import Provenance
from labcapture_calibration.results import StepResult
from labcapture_calibration.store import latest_calibration, store_calibration
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.findings import Finding

V1 = Path(__file__).parents[1] / "fixtures/v1"


def resave(path, change):
    """As a spreadsheet in a German locale would."""
    lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    header, *rows = csv.reader(lines, delimiter=";" if ";" in lines[0] else ",")
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *change(rows)])


def copy_set(source, out, rows, provenance=None, colour=False):
    with open_set(source) as images:
        pixels = np.repeat(images.images[rows, ..., None], 3, axis=-1) if colour else images.images[rows]
        manifest = [images.rows(row) for row in rows]
    with create_set(out, manifest, pixels.shape[1:], np.uint8, provenance or Provenance()) as stored:
        stored[:] = pixels


def codes(result):
    return [finding.code for finding in result.findings]


@pytest.fixture
def stopped(working_folder):
    """A version 1 run with four of nine images proved. Returns the function that continues it."""
    shutil.copytree(V1 / "unfinished-run", working_folder, dirs_exist_ok=True)
    shutil.copytree("run/calibration", ".labcapture/small/calibrations/0001_2027-01-02_153952")
    shutil.move("simulated-state.yaml", ".labcapture/small")
    record = Path("run/run.yaml").read_text(encoding="utf-8").splitlines()
    moved = ("dataset: set" if line.startswith("dataset:") else line for line in record)
    Path("run/run.yaml").write_text("\n".join(moved), encoding="utf-8")
    return lambda dataset, out="run", work=capture: work("sequence.yaml", dataset, "bench.yaml", out)


def test_rows_find_their_images_after_a_spreadsheet(finished_run):
    process_run("run", "before")
    before = open_set("before")
    resave("run/manifest.csv", lambda rows: [[row[0].lstrip("0") or "0", *row[1:]] for row in rows[::-1]])
    recover_run("run")
    process_run("run", "after")
    assert open_set("after").columns == before.columns
    assert np.array_equal(open_set("after").images, before.images)

    resave("run/manifest.csv", lambda rows: [[*row[:2], "edited", *row[3:]] for row in rows[1:]])
    assert "images-left-out" in codes(process_run("run", "fewer"))
    fewer = open_set("fewer")
    assert (fewer.ids, set(fewer.labels)) == (before.ids[:-1], {"edited"})
    assert np.array_equal(fewer.images, before.images[:-1])
    assert np.array_equal(fewer.origin.digests, before.origin.digests[:-1])

    resave("run/manifest.csv", lambda rows: [["1,2E+11", *rows[0][1:]], *rows[1:]])
    with pytest.raises(InputError, match="no row for the id"):
        process_run("run", "refused")


def test_a_run_larger_than_the_memory_gives_the_same_set(finished_run, monkeypatch):
    process_run("run", "cached")
    memory = psutil.virtual_memory()._replace(available=1)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    process_run("run", "uncached")
    assert np.array_equal(open_set("uncached").images, open_set("cached").images)


def test_a_version_1_run_is_processed_by_id_and_says_that_it_is_incomplete(stopped):
    assert "incomplete-run" in codes(process_run("run", "before"))
    resave("run/manifest.csv", lambda rows: rows[::-1])
    process_run("run", "lab")
    lab, source = open_set("lab"), open_set("set")
    assert "incomplete-run" in codes(lab.provenance)
    assert lab.columns == open_set("before").columns
    assert np.array_equal(lab.origin.digests, source.content.digests[[source.ids.index(name) for name in lab.ids]])
    with pytest.raises(InputError):
        process_run("run", "set", overwrite=True)
    source.close()
    shutil.move("set", "first")
    copy_set("first", "set", [*range(8, -1, -1)])
    resave("set/manifest.csv", lambda rows: rows[1:])
    process_run("run", "unknown")
    assert open_set("unknown").origin is None


def test_a_run_resumes_with_a_reordered_copy_of_its_set_and_keeps_its_origin(stopped):
    copy_set("set", "shuffled", np.random.default_rng(0).permutation(9).tolist())
    with open_set("set") as source:
        ids, digests = source.ids, source.content.digests
    shutil.rmtree("set")
    with create_set("other", [{"id": name} for name in ids], (64, 64), np.uint8, Provenance()) as images:
        images[:] = open_set("shuffled").images
    with pytest.raises(InputError, match="another data set"):
        stopped("other")
    Path("run/frames/block-000002.tif.partial-0a1b2c").write_bytes(b"half")
    resave("shuffled/manifest.csv", lambda rows: [[*row[:2], "new", *row[3:]] for row in rows])
    summary = stopped("shuffled")
    assert (summary.complete, "labels-changed" in codes(summary)) == (True, True)
    assert not list(Path("run").rglob("*.partial*"))

    assert "incomplete-run" not in codes(process_run("run", "lab"))
    lab = open_set("lab")
    assert (lab.ids, lab.origin.digests.tolist()) == (ids, digests.tolist())
    psf = np.load("run/calibration/psf.npy")
    blurred = [fftconvolve(image, psf, "same").ravel() for image in open_set("shuffled").read(range(9))]
    best = np.corrcoef(lab.read(range(9)).reshape(9, -1), blurred)[:9, 9:].argmax(axis=1)
    assert [open_set("shuffled").ids[row] for row in best] == ids


def test_findings_of_the_calibration_and_the_set_reach_the_lab_set_and_the_report(stopped):
    bench = Path(".labcapture/small")
    calibration = latest_calibration(bench)
    failed = StepResult("superposition", "failed", detail="The light is partly coherent.", value=9.0)
    store_calibration(bench, calibration.replace(results=calibration.results | {"superposition": failed}))
    copy_set("set", "colour", range(9), Provenance(findings=(Finding("own", "warning", "Own", "Of the set."),)), True)
    checks = stopped("colour", "new", preflight)
    assert checks.go
    assert "partly coherent" in str(checks)
    assert "is calibrated" not in str(checks)
    summary = stopped("colour", "new")
    processed = process_run("new", "lab")
    page = Path("new/report.html").read_text(encoding="utf-8")
    for result in (summary, processed, open_set("lab").provenance):
        assert {("superposition", "failed"), ("own", "warning"), ("shown-as-grey", "warning")} <= {
            (finding.code, finding.status) for finding in result.findings
        }
    for text in (str(summary), str(processed), page):
        assert all(words in text for words in ("partly coherent", "Of the set.", "in grey"))


@pytest.mark.parametrize("name", ["dark.tif", "calibration/psf.npy", "calibration/calibration.yaml", "baseline.npz"])
def test_a_changed_byte_in_a_small_file_is_noticed_and_repaired(name, finished_run, cli):
    intact = (finished_run / name).read_bytes()
    (finished_run / name).write_bytes(intact[:-40] + bytes([intact[-40] ^ 1]) + intact[-39:])
    status, printed = cli("status", "run")
    assert (status, Path(name).name in printed, "labcapture recover" in printed) == (1, True, True)
    if name != "baseline.npz":  # which only a capture needs
        with pytest.raises(LabError, match="checksum"):
            process_run("run", "lab")
    assert recover_run("run").restored == [name]
    assert (finished_run / name).read_bytes() == intact


def test_an_index_that_gives_a_frame_to_another_image_is_damaged(finished_run):
    with closing(sqlite3.connect("run/index.sqlite")) as index, index:
        index.execute("UPDATE captures SET page = 1 - page WHERE block = 1 AND page < 2")
    with pytest.raises(LabError, match="disagree"):
        process_run("run", "lab")


def test_no_file_stays_open_or_mapped_after_an_error(finished_run):
    block = finished_run / "frames/block-000002.tif"
    content = block.read_bytes()
    block.write_bytes(content[:900_000] + b"\xff\x01" + content[900_002:])
    with pytest.raises(LabError, match="checksum") as kept:  # its traceback keeps every frame's variables alive
        process_run("run", "lab")
    this = psutil.Process()
    used = [*this.open_files(), *(this.memory_maps() if sys.platform == "linux" else ())]
    assert not [file.path for file in used if str(finished_run) in file.path], kept


_READ_WITHOUT_WRITING = """
import json, os, resource, sys
from labcapture.capture.run import Run

if sys.argv[1] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
elif os.getuid() == 0:  # permissions do not hold for root
    os.setuid(65534)
found = []
for name in ("run", "killed"):
    with Run(name) as run:
        found.append([run.summary().proved, run.index.events()[-1].text])
print(json.dumps(found))
"""


@pytest.mark.skipif(os.name != "posix", reason="it uses POSIX permissions and limits")
@pytest.mark.parametrize("disk", ["full", "read-only"])
def test_a_run_is_readable_without_writing_and_keeps_the_rows_in_its_log(disk, finished_run):
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to other users
        folder, small = Path(name), shutil.ignore_patterns("*-shm", "*.tif")
        with Run("run") as run:
            run.index.add([Event.now(1, "test", "only in the log")])
            shutil.copytree("run", folder / "killed", ignore=small)
        shutil.copytree("run", folder / "run", ignore=small)
        for path in [folder, *folder.rglob("*")] if disk == "read-only" else ():
            path.chmod(0o555)
        command = [sys.executable, "-Bc", _READ_WITHOUT_WRITING, disk]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        assert json.loads(done.stdout or "null") == [[24, "only in the log"]] * 2, done.stderr.decode()
        assert (folder / "killed/index.sqlite-wal").stat().st_size


def test_a_sample_and_a_note_go_into_the_run_and_its_set_and_stay_on_resuming(calibrated, photos, cli):
    command = ["capture", "fast", "--dataset", photos, "--bench", "simulated", "--out", "noted"]
    status, printed = cli(*command, "--sample", "wafer 3", "--note", "<b>dry</b>")
    assert (status, "Sample: wafer 3 · Note: <b>dry</b>" in printed) == (0, True)
    assert "Note: &lt;b&gt;dry" in Path("noted/report.html").read_text(encoding="utf-8")
    assert cli(*command)[0] == 0
    status, printed = cli(*command, "--sample", "wafer 4")
    assert (status, "started with the sample wafer 3" in printed) == (2, True)
    with open_set(process_run("noted", "noted-lab").path) as lab:
        assert (lab.provenance.sample, lab.provenance.note) == ("wafer 3", "<b>dry</b>")
