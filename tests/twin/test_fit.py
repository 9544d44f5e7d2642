import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, signal

from labcapture.data.export import export_set
from labcapture.data.imageset import open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.pixels import resize
from labcapture.data.samples import build_sample_set
from labcapture.optics.design import load_design
from labcapture.optics.psf_cache import cached_psf
from labcapture.twin.fit import fit_twin
from labcapture.twin.model import load_twin
from labcapture.twin.pairs import choose_pairs
from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import read_table


def record(**fields):
    return LabRecord(run="run", sequence="paper", state="obscured", dmd_mode="video", source_px=48, **fields)


def codes(summary):
    return [finding.code for finding in summary.findings]


def test_each_part_of_a_known_bench_is_found(known, fitted):
    twin = load_twin(fitted.path)
    assert fitted.gamma == pytest.approx(known.gamma, abs=0.05)
    assert fitted.leak == pytest.approx(known.leak, abs=0.005)
    assert fitted.shift_px == pytest.approx(known.shift_px, abs=0.2)
    assert fitted.gain == pytest.approx(known.gain, rel=0.05)
    assert twin(np.zeros(twin.source_shape, np.float32)).mean() == pytest.approx(known.black, abs=0.002)
    assert (twin.metadata.noise.floor + 0.2 * twin.metadata.noise.slope) ** 0.5 == pytest.approx(known.noise, rel=0.15)
    np.testing.assert_allclose(twin.illumination * twin.vignetting, known.illumination, atol=0.05)


def test_scores_are_of_held_out_images_and_the_shares_add_up(source, fitted):
    images = open_set(source)
    held_out = {name for name, split in zip(images.ids, images.splits, strict=True) if split != "train"}
    table = read_table(fitted.path / "pairs.csv", "id")
    assert set(table.texts("id")) == held_out
    assert table.numbers("rmse").mean() == pytest.approx(fitted.rmse)
    assert fitted.rmse < 0.02 < 0.05 < fitted.start_rmse
    assert sum(fitted.shares.values()) == pytest.approx(1)
    assert max(fitted.shares, key=fitted.shares.get) == "response"
    assert {"grey-levels", "uneven-light", "black-level"} <= set(codes(fitted))
    assert json.loads((fitted.path / "summary.json").read_bytes())["fitted_pairs"] == len(images) - len(held_out)
    assert "Simulated bench" in (fitted.path / "report.html").read_text(encoding="utf-8")


def test_only_the_training_split_is_fitted(source, fitted):
    pairs = choose_pairs(open_set(source), open_set(fitted.lab), 20, allow_partial=False).fitted
    assert [pairs.source.splits[index] for index in pairs.in_source] == ["train"] * 20


def test_a_design_is_placed_and_a_halo_is_modelled(known, source):
    design = load_design("example").model_copy(update={"pixel_um": 40.32})
    found = cached_psf(design)
    mirrored = found.psf[215:296, 215:296][:, ::-1] / found.throughput
    psf = np.roll(ndimage.rotate(mirrored, -50, reshape=False, order=1), (2, -3), (0, 1))

    def render(image):
        return resize(signal.fftconvolve(np.pad(image, 4), psf, "same").astype("f4"), 48, 48)

    summary = fit_twin(source, known.write(source, Path("lab"), render, lab=record(halo_px=4)), "twin", design=design)
    placement = load_twin("twin").metadata.placement
    assert (placement.mirrored, placement.handedness) == (True, 1)
    assert (placement.turn_deg, *placement.shift_px) == pytest.approx((50, -3, 2), abs=1)
    assert summary.shares["placement"] > 0.8
    assert summary.rmse < 0.015
    assert summary.leak < 0.005
    assert set(codes(summary)) - set(codes(open_set(source).provenance)) == {"placeholder-design"}


def test_a_failed_superposition_test_is_reported_and_not_fitted_as_gamma(known, source):
    def coherent(image):
        return signal.fftconvolve(np.sqrt(image), known.psf, "same") ** 2

    failed = record(inverse_curve=True, superposition_passed=False, superposition_error=0.12)
    summary = fit_twin(source, known.write(source, Path("lab"), coherent, lab=failed), "twin", pairs=12)
    np.testing.assert_allclose(load_twin("twin").response, np.linspace(0, 1, 256), atol=1e-5)
    assert summary.shares["response"] == pytest.approx(0, abs=1e-3)
    assert summary.shares["unexplained"] > summary.shares["noise"]
    assert "superposition test by 12.0%" in Path("twin/report.html").read_text(encoding="utf-8")


def test_few_pairs_in_plain_folders_are_all_used_with_a_warning(known, cli):
    build_sample_set(Path("set"), 6, size_px=24)
    known.write("set", Path("lab"), lambda image: ndimage.gaussian_filter(image, 2.5, mode="constant"))
    for name in ("set", "lab"):
        export_set(Path(name), Path(f"{name} files"), file_format="tiff")
    status, printed = cli("fit", "set files/images", "lab files/images", "--out", "twin")
    assert status == 0
    assert "only 6 pairs, so all were used" in printed
    assert load_twin("twin").metadata.leak < 0.01


def test_bad_input_exits_with_its_cause_and_leaves_nothing(known, source, fitted, cli):
    build_sample_set(Path("fewer"), 40, size_px=48)
    known.but(noise=0).write(source, Path("black"), np.zeros_like)
    shutil.copytree(fitted.path, "earlier")
    for arguments, cause in [
        (("fewer", fitted.lab, "--out", "twin"), "--allow-partial"),
        ((fitted.lab, source, "--out", "twin"), "source first"),
        ((source, "black", "--out", "twin"), "nothing to fit"),
        ((source, fitted.lab, "--out", "twin", "--pairs", 2), "at least 3"),
        ((source, fitted.lab, "--out", "earlier"), "--overwrite"),
        ((source, fitted.lab, "--out", "twin", "--simulation", "black"), "not a simulation"),
    ]:
        status, printed = cli("fit", *arguments)
        assert (status, cause in printed) == (2, True), printed
    progress = Progress()
    progress.changed = lambda: progress.done == 3 and progress.cancel()
    with pytest.raises(Cancelled):
        fit_twin(source, fitted.lab, "twin", progress=progress)
    assert sorted(path.name for path in Path().iterdir()) == ["black", "earlier", "fewer"]


def test_a_real_diffuser_capture_is_predicted_from_the_other_eight(shared):
    pairs = shared / "data/diffuser-pairs"
    for name in ("shown", "captured"):
        Path(name).mkdir()
        for path in set((pairs / name).iterdir()) - {pairs / name / "im189.png"}:
            shutil.copyfile(path, Path(name, path.name))
    fit_twin("shown", "captured", "twin")
    shown, captured = (open_set(pairs / name).read([3])[0] for name in ("shown", "captured"))
    predicted = load_twin("twin")(shown)
    assert np.sqrt(np.mean((predicted / predicted.max() - captured / captured.max()) ** 2)) < 0.025


def test_hot_pixels_are_reproduced_and_do_not_bias_the_fit(known, source):
    hot = np.zeros((48, 48))
    hot[[5, 20, 41], [30, 21, 8]] = 2, 0.8, 0.3
    summary = fit_twin(source, known.write(source, Path("lab"), lambda image: known.clean(image) + hot), "twin")
    np.testing.assert_allclose(load_twin("twin").black, known.black + hot, atol=0.01)
    assert summary.gamma == pytest.approx(known.gamma, abs=0.05)
    assert summary.rmse < 0.005
    assert max(summary.shares, key=summary.shares.get) == "black"
