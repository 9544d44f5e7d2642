"""What release 0.1.0 wrote still opens, and work that it left unfinished can be finished.

Only the commands and the import paths of that release's manual are used here.
"""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from labcapture.bench import load_bench
from labcapture.capture.run import Run
from labcapture.capture.sequence import load_sequence
from labcapture.compare.metrics import ssim_rmse
from labcapture.compare.result import open_comparison
from labcapture.data.imageset import open_set
from labcapture.optics.design import load_design

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"


@pytest.fixture
def unpack(working_folder, monkeypatch):
    """Copy one sample into the working folder. A capture in another test's process must not hold its work up."""
    monkeypatch.setenv("XDG_STATE_HOME", str(working_folder / "state"))
    return lambda name: shutil.copytree(FIXTURES / name, working_folder, dirs_exist_ok=True)


@pytest.fixture
def stopped_capture(unpack):
    """Nine spots on a 3 x 3 grid, four of them proved. The bench's own calibration was the same as the run's."""
    unpack("unfinished-run")
    shutil.copytree("run/calibration", ".labcapture/small/calibrations/0001_2027-01-02_153952")
    shutil.move("simulated-state.yaml", ".labcapture/small")


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def column(path, name):
    return [float(row[name]) for row in read_rows(path)]


def captures():
    with closing(sqlite3.connect("file:run/index.sqlite?mode=ro", uri=True)) as index:
        return index.execute("SELECT id, block, page, frame_id, residual FROM captures ORDER BY block, page").fetchall()


def test_a_bench_file_and_a_sequence_open_as_written_by_a_user_and_by_a_run():
    folder = FIXTURES / "unfinished-run"
    bench, sequence = load_bench(folder / "run/bench.yaml"), load_sequence(folder / "run/sequence.yaml")
    assert (bench.name, bench.image_px, bench.camera.trigger_line, bench.simulated.seed) == ("small", 64, "Line2", 1)
    assert (sequence.name, sequence.pacing, sequence.block_images, sequence.seed) == ("short-blocks", "triggered", 4, 3)
    by_user = load_bench(folder / "bench.yaml")
    assert (by_user.dmd.leave, bench.dmd.leave) == ("idle", "standby")  # only a run's copy states every key
    assert by_user.model_copy(update={"dmd": bench.dmd}) == bench
    assert load_sequence(folder / "sequence.yaml") == sequence


@pytest.mark.usefixtures("stopped_capture")
def test_a_stopped_capture_reports_its_progress(cli):
    with Run("run") as run:
        summary = run.summary()
    assert (summary.expected, summary.proved, summary.missing, summary.complete) == (9, 4, 0, False)
    assert cli("status", "run")[0] == 1
    assert cli("process", "run", "--out", "lab")[0] == 0
    assert sorted(open_set("lab").ids) == sorted(row[0] for row in captures())


@pytest.mark.usefixtures("stopped_capture")
def test_a_stopped_capture_is_finished_without_retakes_and_with_the_right_labels(cli):
    before, block = captures(), Path("run/frames/block-000001.tif").read_bytes()
    status, printed = cli("capture", "sequence.yaml", "--dataset", "set", "--bench", "bench.yaml", "--out", "run")
    assert status == 0, printed
    assert (len(before), len(captures())) == (4, 9)
    assert captures()[:4] == before
    assert Path("run/frames/block-000001.tif").read_bytes() == block
    old, new = map(lc.load_calibration, sorted(Path(".labcapture/small/calibrations").iterdir()))
    assert new.results | old.results == new.results  # only the steps that version 1 lacks were measured

    assert cli("process", "run", "--out", "lab")[0] == 0
    assert cli("simulate", "set", "--psf", "run/calibration/psf.npy", "--like", "lab", "--out", "sim")[0] == 0
    lab, simulated = open_set("lab"), open_set("sim")
    assert lab.ids == [f"spot-{row}{place}" for row in range(3) for place in range(3)]
    assert lab.labels == ["left", "middle", "right"] * 3
    correlation = np.corrcoef(*(images.read(range(9)).reshape(9, -1) for images in (lab, simulated)))[:9, 9:]
    assert correlation.argmax(axis=1).tolist() == list(range(9))
    assert correlation.diagonal().min() > 0.9


def test_a_comparison_opens_with_its_scores():
    comparison = open_comparison(FIXTURES / "comparison/result")
    summary = comparison.summary
    assert comparison.ids == ["000", "001", "002", "003", "004", "005"]
    assert (comparison.ssim[0], comparison.rmse[5]) == pytest.approx((0.97087056, 0.20607172))
    assert (summary.pairs, summary.normalize, summary.noise_ceiling_ssim) == (6, "peak", None)
    assert (summary.ssim_mean, summary.rmse_mean) == pytest.approx((0.7922712, 0.1411498))
    assert (summary.shuffled_ssim_mean, summary.one_gain_ssim_mean) == pytest.approx((0.09419962, 0.7480262))
    assert summary.best_match_share == pytest.approx(5 / 6)


def test_a_comparison_shows_the_pairs_that_it_scored(unpack):
    unpack("comparison")
    moved = read_json("result/summary.json") | {name: str(Path(name).resolve()) for name in ("a", "b")}
    Path("result/summary.json").write_text(json.dumps(moved), encoding="utf-8")
    comparison = open_comparison("result")
    for index, stored in enumerate(zip(comparison.ssim, comparison.rmse, strict=True)):
        assert ssim_rmse(*comparison.images(index)) == pytest.approx(stored, abs=1e-5)


def test_a_classifier_gives_its_stored_scores(unpack, cli, monkeypatch):
    unpack("training")
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)  # no bfloat16: the scores were stored in float32
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert cli("train", "evaluate", "classifier", "set", "--out", "tested")[0] == 0
    stored, found = read_json("classifier/metrics.json"), read_json("tested/metrics.json")
    assert found["ap"] == pytest.approx(0.5821429)
    for key in ("ap", "interval", "chance", "test_images", "test_images_seen_in_training", "input_px"):
        assert found[key] == pytest.approx(stored[key]), key
    assert (found["task"], found["classes"], found["backbone"]) == ("person", ["(other)", "person"], "tiny")
    scores = column("classifier/predictions.csv", "score")
    assert column("tested/predictions.csv", "score") == pytest.approx(scores, abs=1e-4)


def test_a_stopped_training_resumes_from_its_checkpoint(unpack, cli):
    unpack("training")
    options = ("--settings", "settings.yaml", "--start-from", "classifier", "--out", "tuned")
    status, printed = cli("train", "classifier", "set", *options)
    assert status == 0, printed
    assert "4 of 9" in printed
    assert not Path("tuned.unfinished").exists()
    begun, history = read_rows(FIXTURES / "training/tuned.unfinished/history.csv"), read_rows("tuned/history.csv")
    assert history[: len(begun)] == begun
    losses = [float(row["value"]) for row in history if row["curve"] == "val loss"]
    assert losses == pytest.approx([0.6578, 0.7152, 0.7411, 0.7437], abs=1e-3)


def test_a_study_reopens_without_training_again(unpack, cli):
    unpack("study")
    steps = {path: path.stat().st_mtime_ns for path in Path("result").glob("*/*/*")}
    Path("result/summary.json").unlink()
    status, printed = cli("study", "study.yaml", "--out", "result")
    assert status == 0, printed
    assert {path: path.stat().st_mtime_ns for path in steps} == steps
    assert {path.parent.name[-6:] for path in set(Path("result").glob("*/*/*")) - steps.keys()} == {"-probe"}

    stored, found = read_json(FIXTURES / "study/result/summary.json"), read_json("result/summary.json")
    assert found.keys() >= stored.keys()
    assert (found["name"], found["images"], found["test_images"]) == ("stripes", 30, 12)
    assert found["conditions"]["simulated"]["ap"] == 0.525
    for name, row in stored["conditions"].items():
        for key in row.keys() - {"title"}:
            assert found["conditions"][name][key] == row[key], (name, key)
    verdict = found["against_defocus"]
    assert (verdict["margin"], verdict["attacker_near_chance"]) == (0.125, True)  # which version 1 did not check
    assert verdict["interval"] == pytest.approx(stored["against_defocus"]["interval"])
    assert Path("result/report.html").is_file()


def test_a_study_takes_one_more_defocus(unpack, cli):
    unpack("study")
    # The sample keeps no weights. Its baseline's were the same bytes as the classifier's.
    shutil.copy(FIXTURES / "training/classifier/model.safetensors", "result/models/unobscured-person")
    text = Path("study.yaml").read_text(encoding="utf-8")
    Path("study.yaml").write_text(text.replace("[8]", "[8, 24]"), encoding="utf-8")
    assert cli("study", "study.yaml", "--out", "result")[0] == 0
    assert list(read_json("result/summary.json")["conditions"]) == [
        "unobscured",
        "simulated",
        "defocus-8",
        "defocus-24",
    ]
    assert {path.parent.name for path in Path("result").rglob("model.safetensors")} == {
        "unobscured-person",
        "defocus-24-person",
        "defocus-24-attacker",
    }


def test_a_unit_cell_gives_a_design_and_a_layout(unpack, cli):
    gdstk = pytest.importorskip("gdstk")
    unpack("pillars")
    Path("terms.csv").write_text("j,a,b,c\n4,1,1,1\n", encoding="utf-8")
    cell = ("--cell", "cell.yaml")
    assert cli("export", "design", "terms.csv", *cell, "--aperture-mm", 0.01, "--out", "design.yaml")[0] == 0
    profiles = load_design("design.yaml").profiles
    assert [(3 * profile.amplitude) ** 2 for profile in profiles] == pytest.approx([0.7749, 0.5536, 0.2162], abs=1e-3)
    assert [profile.piston_rad for profile in profiles] == pytest.approx([-2.0921, 3.0896, -3.1135], abs=1e-3)

    assert cli("export", "layout", "design.yaml", *cell, "--out", "layout.gds")[0] == 0
    (top,) = gdstk.read_gds("layout.gds", unit=1e-9).top_level()
    assert top.name == "METASURFACE"
    for layer, area_nm2 in enumerate((280 * 110, 280 * 70, 190 * 110), 1):
        areas = [polygon.area() for polygon in top.get_polygons() if polygon.layer == layer]
        assert len(areas) == pytest.approx(np.pi * (5000 / 700) ** 2, rel=0.1)
        assert areas == pytest.approx([area_nm2] * len(areas), rel=0.02)


def test_an_edited_or_truncated_calibration_is_read_or_refused_clearly(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "v1" / "calibration", tmp_path / "copy")
    record = folder / "calibration.yaml"
    text, statuses = (
        record.read_text(encoding="utf-8"),
        [r.status for r in lc.load_calibration(folder).results.values()],
    )
    record.write_text(text.replace("passed: true", "passed: True").replace("    plots: []\n", ""), encoding="utf-8")
    assert [result.status for result in lc.load_calibration(folder).results.values()] == statuses
    start = text.index("results:")
    for key in ("results:", "step:", "passed:", "passed: tr", "summary:", "plots:"):
        record.write_text(text[: text.index(key, start) + len(key)], encoding="utf-8")
        with pytest.raises(lc.InputError, match="line"):
            lc.load_calibration(folder)
