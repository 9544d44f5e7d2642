import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from labcapture.report import figures
from labcapture.results.overlaid import Layer
from labcapture.results.overlay import _in_one_window

V1 = Path(__file__).parents[1] / "fixtures" / "v1"


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr(figures, "_drawn", lambda *_: b"")


def gaussian(sigma_px, size_px, shift_px=0):
    at = np.arange(size_px) - size_px // 2
    return np.exp(-((at - shift_px) ** 2 + at[:, None] ** 2) / (2 * sigma_px**2)).astype(np.float32)


def compared(name, sigma_px, **options):
    np.save(f"{name}.npy", gaussian(sigma_px, 31))
    lc.simulate_set(V1 / "comparison" / "a", f"{name}/blurred", psf=f"{name}.npy")
    return lc.compare_sets(V1 / "comparison" / "a", f"{name}/blurred", f"{name}/scores", **options)


def test_comparisons_are_overlaid_with_their_own_scores_and_psfs(cli, no_drawing, figure_files):
    made = {f"{name}/scores": compared(name, sigma_px) for name, sigma_px in (("_monday", 1.5), ("tuesday", 3))}
    assert cli("results", ".", "--overlay", *made, "--out", "both")[0] == 0
    with Path("both/figures/ssim.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if "cumulative" in row["panel"]]
    for name, comparison in made.items():
        drawn = sorted({float(row["x"]) for row in rows if row["series"] == name})
        assert drawn == pytest.approx(sorted(comparison.ssim), abs=1e-6)
    assert "figures/psf-profiles.pdf" in json.loads(Path("both/.written.json").read_bytes())
    assert [result.name for result in lc.list_results(containing="overlay")] == ["both"]
    assert cli("results", "--overlay", *made, "--out", "both")[0] == 2

    overlay = lc.overlay_results(made, "both", overwrite=True)
    assert overlay.findings == ()
    assert [layer.radius_px(50) for layer in overlay.layers] == pytest.approx([1.177 * 1.5, 1.177 * 3], rel=0.1)


def test_what_cannot_be_compared_or_has_changed_is_said(no_drawing):
    compared("a", 1.5)
    compared("b", 1.5, normalize="none")
    np.save("a.npy", gaussian(4, 31))
    lc.simulate_set(V1 / "comparison" / "a", "b/blurred", psf="a.npy", overwrite=True)
    shutil.copytree(V1 / "training" / "classifier", "model")
    overlay = lc.overlay_results(["a/scores", "b/scores", "model"], "out")
    assert [one.code[8:] for one in overlay.findings] == ["normalisation", "psf", "psf", "nothing"]
    assert overlay.psf_curves() is None
    assert "has been made again" in overlay.report.read_text(encoding="utf-8")
    for wrong, cause in (([], "1 to 20"), (["a"], "not a result"), (["model"], "None of these")):
        with pytest.raises(lc.InputError, match=cause):
            lc.overlay_results(wrong, "other")
    assert not Path("other").exists()


def test_comparisons_of_as_many_other_images_under_the_same_ids_are_said_to_differ(no_drawing):
    for seed in (0, 1):
        lc.build_sample_set(f"set{seed}", 4, size_px=32, seed=seed)
        lc.compare_sets(f"set{seed}", f"set{seed}", f"scores{seed}")
    assert "overlay-images" in [one.code for one in lc.overlay_results(["scores0", "scores1"], "out").findings]


def test_a_lab_set_has_the_psf_of_its_run_after_the_folder_has_moved(no_drawing):
    shutil.copytree(V1 / "run", "old/runs/first")
    np.save("old/runs/first/calibration/psf.npy", gaussian(2, 21))
    lc.process_run("old/runs/first", "old/sets/lab")
    Path("old").rename("new")
    overlay = lc.overlay_results(["new/sets/lab", "new/runs/first"], "out")
    assert [layer.psf_origin[:11] for layer in overlay.layers] == ["calibration"] * 2
    assert [len(values) for layer in overlay.layers for values in layer.distributions.values()] == [3, 3]
    assert "Simulated bench" in overlay.report.read_text(encoding="utf-8")


def test_an_audit_is_listed_with_its_effective_pixels_and_overlaid_by_its_mtf(no_drawing):
    np.save("psf.npy", gaussian(1, 15))
    audit = lc.audit_set(V1 / "comparison" / "a", "audit", psf="psf.npy")
    (result,) = lc.list_results()
    assert (result.kind, result.type, result.effective_px) == ("audit", "psf", audit.effective_px)
    cycles, mtf = lc.overlay_results([result], "out").figures()["MTF"][0].lines[0]
    assert mtf == pytest.approx(np.exp(-2 * (np.pi * cycles / audit.image_shape[0]) ** 2), abs=0.08)


def test_an_overlay_carries_the_findings_of_its_results(no_drawing):
    shutil.copytree(V1 / "unfinished-run" / "run", "run")
    lc.overlay_results(["run"], "out")
    assert [[one.code for one in result.findings] for result in lc.list_results()] == [["incomplete-run"]] * 2


def test_psfs_are_compared_in_one_window_whatever_their_size_shift_and_gain():
    small, large = _in_one_window([Layer(None, {}, gaussian(3, 41)), Layer(None, {}, 7 * gaussian(3, 101, 20))])
    assert np.allclose(small.psf, large.psf, atol=1e-6)
    assert small.encircled()[1][-1] == pytest.approx(100)
