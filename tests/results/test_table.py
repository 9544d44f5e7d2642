import csv
import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from labcapture.capture.run import RunRecord
from labcapture.compare.summary import Summary
from labcapture.data.provenance import SetFile
from labcapture.learning.result import FORMAT_VERSION
from labcapture.results import find
from labcapture.results.read import NEWEST_VERSION
from labcapture.twin.model import TwinFile

V1 = Path(__file__).parents[1] / "fixtures" / "v1"
LEAK = lc.Finding("leak", "failed", "Leak", "Too much:\n\n- 5%", value=1e-5)


def by_name(folder="."):
    return {result.name: result for result in lc.list_results(folder)}


def save_set(path, **about):
    rows = [{"id": name, "split": "test", "label": "a"} for name in "xyz"]
    with lc.create_set(path, rows, (16, 16), np.uint8, lc.Provenance(**about)) as images:
        images[:] = np.random.default_rng(0).integers(0, 255, images.shape)


def save_json(path, **values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(values), encoding="utf-8")


def test_version_1_results_have_the_scores_and_findings_that_their_readers_give():
    shutil.copytree(V1, "old")
    found = by_name("old")
    assert len(found) == 20
    assert not [name for name, result in found.items() if result.status in ("damaged", "newer")]
    comparison = lc.open_comparison("old/comparison/result").summary
    assert (found["comparison/result"].ssim, found["comparison/result"].images) == (comparison.ssim_mean, 6)
    with lc.Run("old/unfinished-run/run") as run:
        assert found["unfinished-run/run"].findings == run.summary().findings != ()
    assert (
        found["study/result/sets/simulated"].findings
        == lc.open_set("old/study/result/sets/simulated").provenance.findings
    )
    assert (found["study/result"].ap, found["study/result"].accuracy, found["study/result"].status) == (
        0.525,
        0.25,
        "warning",
    )
    assert (found["training/classifier"].type, found["training/classifier"].accuracy) == ("classifier", None)
    assert (found["twin"].kind, found["twin"].simulated_bench) == ("twin", True)


def test_the_table_knows_the_newest_version_of_each_format():
    models = {"set": SetFile, "run": RunRecord, "comparison": Summary, "twin": TwinFile}
    newest = {kind: model.model_fields["version"].default for kind, model in models.items()}
    assert (newest | dict.fromkeys(("training", "study"), FORMAT_VERSION)).items() <= NEWEST_VERSION.items()


def test_text_stays_text_in_the_table_the_terminal_and_the_csv(cli):
    note = "=1+1 \x1b[2J\n\nlab: <b>second line</b> " + "long " * 40
    save_set("día 1/a", sample="0042", note=note, dials_deg={"LP2": 1e-5}, findings=(LEAK,), simulated_bench=True)
    (result,) = lc.list_results()
    assert (result.name, result.sample, result.note, result.dials_deg) == ("día 1/a", "0042", note, {"LP2": 1e-5})
    assert (result.findings, result.status, result.images, result.simulated_bench) == ((LEAK,), "failed", 3, True)
    status, printed = cli("results", "--csv", "table.csv")
    assert (status, len(printed.splitlines())) == (0, 3)
    assert "\x1b" not in printed
    with Path("table.csv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["note"], row["bench"], row["findings"]) == (f"'{note}", "simulated", "Leak: failed")
    for wrong in (["--csv", "table.csv"], ["--sort", "colour"], ["nowhere"], ["--overlay", "día 1/a"], [".", "."]):
        assert cli("results", *wrong)[0] == 2


def test_results_in_a_campaign_are_sorted_and_filtered():
    save_json("night/campaign.json")
    for name, day, pixels in (("b", 1, 9.5), ("a", 3, 100.0), ("c", 2, 22.0)):
        created = datetime(2001, 1, day).astimezone().isoformat()
        save_json(f"night/audits/{name}/summary.json", effective_px=pixels, created=created, sample=f"Chip-{day % 2}")
        Path(f"night/audits/{name}/audit-mtf.csv").touch()

    def names(**options):
        return "".join(result.name[-1] for result in lc.list_results(**options))

    assert (names(), names(sort="name"), names(containing="chip-1 AUDIT")) == ("tacb", "tabc", "ab")
    assert (names(sort="effective_px"), names(sort="effective_px", reverse=True)) == ("acbt", "bcat")
    assert [finding.code for finding in by_name()["night"].findings] == ["unfinished"]


@pytest.mark.parametrize(
    ("result", "file", "content", "status"),
    [
        ("set", "set.yaml", b"\xff{", "damaged"),
        ("set", "set.yaml", b"", "damaged"),
        ("set", "set.yaml", b"version: 2\nfindings: [3]\n", "damaged"),
        ("set", "set.yaml", b"version: 3\nfindings: [3]\n", "newer"),
        ("set", "images.npy", None, "damaged"),
        ("run", "index.sqlite", b"not an index" * 100, "damaged"),
        ("run", "run.yaml", b"version: 2\nimages: 3\n", "damaged"),
        ("comparison/result", "summary.json", b"[" * 5000, "damaged"),
        ("comparison/result", "summary.json", None, "damaged"),
        ("twin", "twin.yaml", b"version: 9", "newer"),
        ("training/classifier", "metrics.json", b'{"version": 3}', "newer"),
        ("training/classifier", "metrics.json", b"null", "damaged"),
    ],
)
def test_a_damaged_or_newer_result_is_listed_as_such(result, file, content, status):
    shutil.copytree(V1 / result, "bad")
    Path("bad", file).unlink() if content is None else Path("bad", file).write_bytes(content)
    assert [(one.name, one.status, one.ssim) for one in lc.list_results()] == [("bad", status, None)]
    with pytest.raises(lc.InputError, match="cannot be overlaid"):
        lc.overlay_results(["bad"], "out")


def test_scratch_folders_and_other_programs_files_are_left_out_and_a_limit_is_stated(monkeypatch, cli):
    save_set("kept")
    for name in (".hidden/a", "b.partial-0a1b2c/new", "c.unfinished/baseline"):
        shutil.copytree("kept", name)
    save_json("theirs/metrics.json", loss=1)
    if os.name == "posix":
        Path("kept/loop").symlink_to(Path.cwd())
    assert list(by_name()) == ["kept"]
    monkeypatch.setattr(find, "MAX_FOLDERS", 2)
    assert "Only the first 2 folders" in cli("results")[1]
