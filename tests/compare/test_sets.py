import csv
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage.metrics import structural_similarity

from labcapture.compare import metrics
from labcapture.compare.result import open_comparison
from labcapture.compare.sets import compare_sets
from labcapture.data.imageset import create_set, open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.placeholders import PLACEHOLDER_SPECTRA
from labcapture.data.provenance import Provenance
from labcapture.report.pictures import difference_picture
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding

LAB = LabRecord(run="r", sequence="paper", state="obscured", dmd_mode="video", source_px=32)
LEAK = Finding("leak", "failed", "Optics", "7% of the light is sharp.", value=7, limit=2, unit="%")


def scenes(count=12, seed=0):
    noise = np.random.default_rng(seed).random((count, 32, 40), np.float32)
    return np.array([cv2.GaussianBlur(image, (0, 0), 1) for image in noise])


def stored(name, images, ids=None, **provenance):
    rows = [{"id": str(i), "split": "test"} for i in (range(len(images)) if ids is None else ids)]
    with create_set(Path(name), rows, images.shape[1:], images.dtype, Provenance(**provenance)) as target:
        target[:] = images
    return name


def codes(summary):
    return {finding.code: finding for finding in summary.findings}


def folder(name, images):
    Path(name).mkdir()
    for stem, image in images.items():
        cv2.imwrite(f"{name}/{stem}.png", np.rint(image * 65535).astype(np.uint16))
    return name


@pytest.mark.parametrize(
    ("normalize", "scale"),
    [("peak", lambda x: x / x.max()), ("minmax", lambda x: (x - x.min()) / np.ptp(x)), ("none", lambda x: x)],
)
def test_pairs_are_matched_by_id_and_scored_as_in_scikit_image(cli, normalize, scale):
    a, b = scenes(), 0.5 * scenes() + 0.1 * scenes(seed=1)
    stored("a", a), stored("b", b[::-1], ids=range(11, -1, -1))
    assert cli("compare", "a", "b", "--out", "out", "--normalize", normalize)[0] == 0
    rows = list(csv.DictReader(Path("out/pairs.csv").read_text("utf-8").splitlines()))
    for row in rows:
        x, y = (scale(images[int(row["id"])].astype(float)) for images in (a, b))
        ssim = structural_similarity(x, y, gaussian_weights=True, use_sample_covariance=False, data_range=1)
        assert (float(row["ssim"]), float(row["rmse"])) == pytest.approx((ssim, np.mean((x - y) ** 2) ** 0.5), abs=1e-5)
    summary = json.loads(Path("out/summary.json").read_bytes())
    assert summary["pairs"] == len(rows) == 12
    assert summary["ssim_mean"] == pytest.approx(np.mean([float(row["ssim"]) for row in rows]))
    assert summary["shuffled_ssim_mean"] < summary["ssim_mean"] - 0.3
    assert summary["shuffled_rmse_mean"] > summary["rmse_mean"]
    assert (summary["best_match_share"], summary["warnings"], summary["findings"]) == (1, [], [])


def test_one_gain_detects_brightness_errors_that_peak_normalisation_removes():
    a = scenes()
    same = compare_sets(stored("a", a), stored("dim", a / 4), "same").summary
    assert (same.one_gain, same.one_gain_ssim_mean, same.one_gain_rmse_mean) == pytest.approx((4, 1, 0), abs=1e-5)
    flicker = a * np.linspace(0.2, 1, 12, dtype=np.float32)[:, None, None]
    uneven = compare_sets("a", stored("flicker", flicker), "uneven").summary
    assert uneven.rmse_mean < 1e-6
    assert uneven.one_gain_rmse_mean > 0.2


def test_ids_that_are_off_by_one_are_reported():
    summary = compare_sets(stored("a", scenes(40)), stored("b", np.roll(scenes(40), 1, 0)), "out").summary
    assert summary.best_match_share == 0
    top_1, finding = summary.findings
    assert (top_1.code, top_1.status, top_1.value, top_1.limit) == ("top-1-match", "failed", 0, 50)
    assert (finding.code, finding.status, summary.beats_shuffled) == ("shuffled-baseline", "failed", False)
    assert finding.value == pytest.approx(summary.ssim_mean - summary.shuffled_ssim_mean)
    assert finding.value < finding.limit == 2 * finding.uncertainty
    assert "no better than shuffled" in str(summary)


def test_the_baseline_is_seeded_and_capped_and_pairs_can_be_browsed():
    stored("a", scenes(520)), stored("b", scenes(520) ** 2)
    first = compare_sets("a", "b", "first")
    assert first.summary.shuffled_pairs == 500
    assert (
        compare_sets("a", "b", "again").summary.model_copy(update={"created": first.summary.created}) == first.summary
    )
    opened = open_comparison("first")
    assert (opened.summary, opened.ids) == (first.summary, first.ids)
    np.testing.assert_allclose(opened.shuffled_ssim, first.shuffled_ssim, atol=1e-8)
    a, b = opened.images(519)
    assert np.mean((a - b) ** 2) ** 0.5 == pytest.approx(opened.rmse[519], abs=1e-6)
    assert (difference_picture(a, a) == 1).all()


def test_partly_matching_ids_need_a_flag_and_are_reported(cli):
    stored("a", scenes()), stored("b", scenes()[:9])
    status, printed = cli("compare", "a", "b", "--out", "out")
    assert (status, "--allow-partial" in printed, Path("out").exists()) == (2, True, False)
    assert "3 images of a" in cli("compare", "a", "b", "--out", "out", "--allow-partial")[1]
    assert "3 images of a" in Path("out/report.html").read_text("utf-8")
    assert cli("compare", "a", "a", "--out", "out")[0] == 2


@pytest.mark.parametrize(
    ("other", "cause"),
    [(scenes()[:, 1:], "40 x 31"), (np.where(np.arange(12)[:, None, None] == 7, np.nan, scenes()), "'7'.*NaN")],
)
def test_unequal_sizes_and_nan_are_refused(other, cause):
    with pytest.raises(InputError, match=cause):
        compare_sets(stored("a", scenes()), stored("b", other), "out")
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("normalize", ["peak", "minmax"])
def test_blank_images_are_counted_and_reported(normalize):
    images = scenes(3)
    images[1], images[2] = 0, 0.5
    comparison = compare_sets(stored("a", scenes(3)), stored("b", images), "out", normalize=normalize)
    assert comparison.summary.blank_pairs == 2
    assert "such as '1'" in str(comparison.summary)
    assert np.isfinite(comparison.ssim).all()


def test_one_pair_has_no_baseline():
    compare_sets(stored("a", scenes(1)), "a", "out")
    opened = open_comparison("out")
    assert (opened.summary.ssim_mean, opened.summary.shuffled_ssim_mean, len(opened.shuffled_ssim)) == (1, None, 0)


def test_folders_of_mixed_sizes_and_colours():
    one, two, three = scenes(3)
    a = folder("a", {"x": one, "y": two[:20], "z": np.dstack([three, two, one])})
    b = folder("b", {"x": np.dstack([one] * 3), "y": two[:20], "z": np.dstack([three, two, one])})
    comparison = compare_sets(a, b, "out")
    np.testing.assert_allclose(comparison.ssim, 1, atol=1e-5)
    assert codes(comparison.summary)["colour-with-grey"].value == 1


@pytest.mark.parametrize("simulated", [False, True])
def test_the_report_shows_the_provenance_of_the_sets(simulated):
    lab = LAB.model_copy(update={"noise_ceiling_ssim": 0.9876, "noise_ceiling_rmse": 0.0123, "psf_turn_deg": 133})
    stored("lab", scenes(), kind="lab", lab=lab, simulated_bench=simulated, findings=(LEAK,), design="<b>lens")
    stored("sim", scenes(), kind="simulation", stand_in_design=True)
    page = compare_sets("sim", "lab", "out").report.read_text("utf-8")
    assert ("Simulated bench." in page) == simulated
    assert ("placeholder design is compared with real captures" in page) != simulated
    assert all(
        text in page for text in ("0.9876", "0.0123", LEAK.detail, "Design: &lt;b&gt;lens", "--like", "about 0.2")
    )
    assert 'src="http' not in page


def test_different_crops_are_reported():
    stored("lab", scenes(), kind="lab", lab=LAB.model_copy(update={"halo_px": 40}))
    assert "halos of 40 and 0" in str(compare_sets("lab", stored("b", scenes()), "out").summary)


def test_findings_are_stored_with_their_text_and_version_1_is_migrated():
    stored("lab", scenes(), kind="lab", lab=LAB.model_copy(update={"psf_mirrored": True}), findings=(LEAK,))
    stored("sim", scenes()[:9], kind="simulation", findings=(PLACEHOLDER_SPECTRA,))
    summary = compare_sets("sim", "lab", "out", allow_partial=True).summary
    assert list(codes(summary)) == ["placeholder-spectra", "psf-not-oriented", "leak", "unpaired-images"]
    unoriented = codes(summary)["psf-not-oriented"]
    assert "--" not in unoriented.detail + unoriented.remedy
    assert "--like" in unoriented.command
    assert open_comparison("out").summary == summary

    values = json.loads(Path("out/summary.json").read_bytes())
    assert (values["version"], values["warnings"]) == (2, list(summary.warnings))
    del values["findings"]
    Path("out/summary.json").write_text(json.dumps(values | {"version": 1}), encoding="utf-8")
    migrated = open_comparison("out").summary
    assert (migrated.version, list(codes(migrated)), migrated.warnings) == (2, ["general"], summary.warnings)


def test_ids_stay_text():
    ids = ["<b>bold</b>", "=1+1", "../x", "007"]
    comparison = compare_sets(stored("a", scenes(4), ids), "a", "out")
    assert "<b>bold" not in comparison.report.read_text("utf-8")
    assert "\n'=1+1," in Path("out/pairs.csv").read_text("utf-8")
    assert open_comparison("out").ids == ids


@pytest.mark.parametrize(("text", "cause"), [('{"version": 3}', "format version 3"), ('{"vers', "damaged")])
def test_newer_and_damaged_results_are_refused(text, cause):
    Path("summary.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        open_comparison(".")


def test_compare_needs_no_torch():
    code = "import sys, labcapture.compare.sets; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_another_kind_of_summary_is_never_replaced():
    Path("twin").mkdir()
    Path("twin/summary.json").write_text("{}")
    with pytest.raises(InputError, match="not a result of this kind"):
        compare_sets(stored("a", scenes()), "a", "twin", overwrite=True)


def test_the_default_scale_does_not_follow_the_noise():
    rng = np.random.default_rng(0)
    clean = np.array([cv2.GaussianBlur(image, (0, 0), 20) for image in rng.random((4, 256, 256), np.float32)])
    clean = 0.1 * clean / clean.max(axis=(1, 2), keepdims=True)
    noisy = clean + rng.normal(0, 0.007, clean.shape).astype(np.float32)
    stored("clean", clean), stored("noisy", noisy)

    def brightness_ratio(out, **options):
        a, b = compare_sets("clean", "noisy", out, **options).images(0)
        return a.mean() / b.mean()

    assert brightness_ratio("peak", normalize="peak") > 1.23
    assert brightness_ratio("default") == pytest.approx(1, abs=0.02)


def test_the_default_scale_keeps_small_bright_features_in_range():
    dots = np.zeros((2, 64, 64), np.float32)
    dots[0, 9, 9] = dots[1, 40, 20] = 0.2
    a, b = compare_sets(stored("a", dots), stored("b", 3 * dots), "out").images(0)
    assert (a.max(), b.max()) == pytest.approx((metrics.MAX_PEAK,) * 2)


@pytest.mark.parametrize("normalize", ["robust", "minmax"])
def test_an_image_scored_in_strips_gets_the_same_scores(monkeypatch, normalize):
    colour = np.rint(255 * np.stack([scenes(2), scenes(2, 1), scenes(2, 2)], axis=-1)).astype(np.uint8)
    stored("a", colour), stored("b", scenes(2))
    whole = compare_sets("a", "b", "whole", normalize=normalize)
    monkeypatch.setattr(metrics, "STRIP_PX", 500)
    parts = compare_sets("a", "b", "parts", normalize=normalize)
    np.testing.assert_allclose([parts.ssim, parts.rmse], [whole.ssim, whole.rmse], atol=1e-6)
    assert parts.summary.one_gain == pytest.approx(whole.summary.one_gain)


def test_12_bit_values_score_as_they_do_when_scaled_to_16_bits():
    a, b = ({str(i): image for i, image in enumerate(scenes(3, seed))} for seed in (0, 1))
    full = compare_sets(folder("a", a), folder("b", b), "full", normalize="none")
    low_a, low_b = ({name: image * 4095 / 65535 for name, image in one.items()} for one in (a, b))
    low = compare_sets(folder("low_a", low_a), folder("low_b", low_b), "low", normalize="none")
    np.testing.assert_allclose(low.ssim, full.ssim, atol=1e-3)
    assert "read-as-12-bit" in codes(low.summary)
    assert low.summary.inputs["a"] == open_set("low_a").content.fingerprint


def test_plain_folders_that_do_not_belong_together_fail_in_terminal_and_report(cli):
    for name, seed in (("a", 0), ("b", 1)):
        folder(name, dict(enumerate(scenes(20, seed))))
    assert "failed  Top-1 match" in cli("compare", "a", "b", "--out", "out")[1]
    assert 'banner bad"><b>Top-1 match: failed' in Path("out/report.html").read_text("utf-8")


def test_a_pair_is_not_shown_once_its_set_has_changed():
    compare_sets(stored("a", scenes()), stored("b", scenes()), "out")
    np.save("b/images.npy", scenes() ** 3)
    with pytest.raises(InputError, match="changed since"):
        open_comparison("out").images(0)


@pytest.mark.parametrize(("level", "offset", "limit"), [(0, 0, 0.3), (1e-4, 0, 1.5), (0.5, -1, 2.1)])
def test_the_default_scale_does_not_magnify_a_capture_without_light(level, offset, limit):
    simulated = np.full((256, 256), level, np.float32)
    captured = simulated + np.random.default_rng(0).normal(offset, 0.01, simulated.shape).astype(np.float32)
    a, b = metrics.normalized_pair(simulated, captured, "robust")
    assert b.any()
    assert metrics.ssim_rmse(a, b)[1] < limit


def test_a_low_top_1_match_is_refused_only_if_neither_set_can_be_another_programs_captures():
    images = np.array([cv2.resize(one, (32, 32)) for one in np.random.default_rng(0).random((12, 6, 6), np.float32)])
    rows = [{"id": f"{index:02}"} for index in range(len(images))]

    def store(name, pixels, origin=None, **provenance):
        with create_set(name, rows, (32, 32), np.float32, Provenance(**provenance), origin=origin) as target:
            target[:] = pixels
        return name

    store("sim", images, open_set(store("source", images)).origin, kind="simulation")
    Path("folder").mkdir()
    for row, image in zip(rows, images, strict=True):
        cv2.imwrite(f"folder/{row['id']}.tif", image[::-1])
    for upside_down in ("folder", store("captures", images[:, ::-1], details={"made by": "dataset folder"})):
        findings = compare_sets("sim", upside_down, "out", overwrite=True).findings
        assert {finding.code: finding.status for finding in findings}["top-1-match"] == "failed"
    with pytest.raises(InputError, match="different source images"):
        compare_sets("sim", store("rebuilt", images[::-1], details={"made by": "dataset sample"}), "refused")
