"""What release 0.2.0 wrote still opens. The sample is one working folder, without reports or a study's weights."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc

RUN, LAB, COMPARISON = (f"campaign/{kind}/ring_fast_1" for kind in ("runs", "sets", "comparisons"))


@pytest.fixture(autouse=True)
def sample(working_folder, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(working_folder / "state"))
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "v2", working_folder, dirs_exist_ok=True)


def pixels(path):
    with lc.open_set(path) as images:
        return images.read(range(len(images)))


def scores(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: float(row["score"]) for row in csv.DictReader(file)}


def test_every_result_is_listed_with_its_scores():
    found = {result.name: result for result in lc.list_results()}
    assert len(found) == 22
    assert {result.status for result in found.values()} == {"ok", "unclear", "warning"}
    assert (found[COMPARISON].sample, found[COMPARISON].note) == ("ring", "New LED")
    assert (found[COMPARISON].ssim, found["twin"].ssim) == pytest.approx((0.809548, 0.892813), abs=1e-6)
    assert (found["audit"].effective_px, found["study"].ap) == pytest.approx((6.248361, 0.7))


def test_an_audit_whose_pairs_cannot_tell_is_listed_without_its_low_figure():
    (audit,) = (result for result in lc.list_results("campaign/audits") if result.kind == "audit")
    assert "pairing" in {finding.code for finding in audit.findings}
    assert audit.effective_px is None


def test_the_settings_files_open():
    assert list(lc.load_bench("bench.yaml").samples) == ["ring"]
    assert lc.load_campaign("campaign.yaml").name == "one sample"
    assert list(lc.load_study("study.yaml").defocus_px) == [8]
    assert lc.load_calibration(f"{RUN}/calibration").results


def test_a_run_gives_its_stored_set_and_scores(cli):
    assert cli("process", RUN, "--out", "lab")[0] == 0
    np.testing.assert_allclose(pixels("lab"), pixels(LAB), atol=2e-3)
    assert cli("compare", f"{LAB}-simulated", "lab", "--out", "again")[0] == 0
    assert lc.open_comparison("again").ssim == pytest.approx(lc.open_comparison(COMPARISON).ssim, abs=2e-3)


def test_a_twin_predicts_the_captures_that_it_was_fitted_on(cli):
    assert cli("simulate", "set", "--twin", "twin", "--out", "predicted")[0] == 0
    assert np.corrcoef(pixels("predicted").ravel(), pixels(LAB).ravel())[0, 1] > 0.98


def test_a_classifier_gives_its_stored_scores(cli, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)  # no bfloat16: the scores were stored in float32
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert cli("train", "evaluate", "classifier", "set", "--out", "tested")[0] == 0
    assert scores("tested/predictions.csv") == pytest.approx(scores("classifier/predictions.csv"), abs=1e-4)


def test_a_finished_campaign_captures_nothing_again(cli):
    frames = Path(RUN, "frames/block-000001.tif").read_bytes()
    status, printed = cli("campaign", "campaign.yaml", "--out", "campaign")
    assert status == 0, printed
    assert "1 of 1 captures done" in printed
    assert Path(RUN, "frames/block-000001.tif").read_bytes() == frames
