"""A campaign on the simulated bench: killed, resumed, and with a capture that cannot succeed."""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import pytest

import labcapture.api as lc

CAMPAIGN = """
dataset: photos
note: "=1+1 <b>"
captures:
  - {states: reference, repeats: 2, every_h: 5}
  - {states: reference, sequence: stepped, exposure_periods: 40}
"""
SMALL_BENCH = "name: small\nimage_px: 64\ncamera: {trigger_line: Line2}\nsimulated: {state: reference}"
FIRST, SATURATED, SECOND = "reference_fast_1", "reference_stepped_40periods_1", "reference_fast_2"


def test_a_killed_campaign_resumes_with_nothing_lost_and_goes_on_after_a_failure(cli):
    Path("campaign.yaml").write_text(CAMPAIGN)
    Path("bench.yaml").write_text(SMALL_BENCH)
    lc.build_sample_set("photos", 12, size_px=64)
    command = ["campaign", "campaign.yaml", "--out", "out"]
    with subprocess.Popen([sys.executable, "-m", "labcapture", *command], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("out/sets", FIRST).exists():  # it is scored during the wait
            time.sleep(0.005)
        process.kill()
    assert not Path("out/runs", SECOND).exists()
    frames = {path: path.stat().st_mtime_ns for path in Path("out/runs").glob("*/frames/*")}

    status, printed = cli(*command)
    assert (status, "2 of 3 captures done, 1 failed" in printed) == (1, True)
    assert frames == {path: path.stat().st_mtime_ns for path in frames} != {}
    summary = json.loads(Path("out/summary.json").read_text(encoding="utf-8"))
    rows = {row["name"]: row for row in summary["captures"]}
    assert 5 <= rows[SECOND]["hours"] - rows[FIRST]["hours"] + 1e-3 < 5.1
    assert (summary["kind"], summary["findings"][0]["code"]) == ("campaign", "capture-failed")
    assert "saturates" in rows[SATURATED]["findings"][0]["detail"]
    with Path("out/scores.csv").open(encoding="utf-8") as file:
        table = {row["name"]: row for row in csv.DictReader(file)}
    for name in (FIRST, SECOND):
        compared = lc.open_comparison(Path("out/comparisons", name)).summary
        assert (float(table[name]["ssim"]), compared.note) == (compared.ssim_mean, "=1+1 <b>")
        assert float(table[name]["effective_px"]) > 20
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert ("Time (h)</h2>" in page, "=1+1 &lt;b&gt;" in page) == (True, True)

    lc.build_sample_set("others", 13, size_px=64)
    with pytest.raises(lc.InputError, match="campaign of other images"):
        lc.run_campaign("campaign.yaml", "out", dataset="others")


def test_a_set_built_again_is_not_captured_and_a_run_captured_again_is_scored_again():
    Path("bench.yaml").write_text(SMALL_BENCH)
    Path("campaign.yaml").write_text("dataset: photos\ncaptures: {states: reference, repeats: 2, every_h: 5}")
    lc.build_sample_set("photos", 12, size_px=64)

    class Rebuilding(lc.Progress):
        def note(self, text):
            if text.startswith("Capture 2 of 2"):
                lc.build_sample_set("photos", 12, size_px=64, seed=1, overwrite=True)

    first, second = lc.run_campaign("campaign.yaml", "out", progress=Rebuilding()).captures
    assert (first.stage, second.stage, second.proved) == ("done", "failed", 0)
    assert "other images" in second.findings[0].detail

    lc.build_sample_set("photos", 12, size_px=64, overwrite=True)
    shutil.rmtree(Path("out/runs", FIRST))
    with patch("labcapture.campaigns.scoring.score_capture", side_effect=lc.Cancelled), pytest.raises(lc.Cancelled):
        lc.run_campaign("campaign.yaml", "out")
    again = lc.plan_campaign("campaign.yaml", "out").captures[0]
    assert (again.name, again.stage, again.scores) == (FIRST, "captured", {})


def test_a_campaign_goes_on_in_a_moved_folder_but_not_with_an_edited_design(monkeypatch):
    root = Path.cwd()
    lc.build_sample_set("old/photos", 12, size_px=64)
    monkeypatch.chdir("old")
    lc.save_design("mine.yaml", lc.load_design("example"))
    Path("bench.yaml").write_text("name: small\nimage_px: 64\ndesign: mine.yaml\nsimulated: {seed: 1}")
    Path("campaign.yaml").write_text("dataset: photos\nsequence: stepped\ncaptures: {}")
    (row,) = lc.run_campaign("campaign.yaml", "out").captures
    # The blur is too wide for an audit of pairs.
    assert (row.stage, row.scores.keys() & {"ssim", "effective_px"}) == ("done", {"ssim"})
    assert ("pairing", "unclear") in [(finding.code, finding.status) for finding in row.findings]
    monkeypatch.chdir(root)
    monkeypatch.chdir(Path("old").rename("new"))
    shutil.rmtree("out/comparisons")
    assert lc.run_campaign("out/campaign.yaml", "out").captures[0].scores == row.scores
    assert Path("out/comparisons", row.name).exists()
    lc.export_set(f"out/sets/{row.name}", "export")
    assert Path("export/psf.npy").exists()
    assert "labcapture dataset sample" in Path("export/README.md").read_text(encoding="utf-8")

    lc.save_design("mine.yaml", lc.load_design("lowpass"))
    with pytest.raises(lc.InputError, match="design changed"):
        lc.run_campaign("campaign.yaml", "out")
