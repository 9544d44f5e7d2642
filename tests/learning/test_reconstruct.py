import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve
from skimage import data, restoration, transform

from labcapture.compare.metrics import ssim_rmse
from labcapture.data.imageset import open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.samples import build_sample_set
from labcapture.learning.inputs.reconstruction_pairs import ReconstructionPairs
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.settings import ReconstructSettings
from labcapture.optics.blur import Blur
from labcapture.optics.simulate import simulate_set
from labcapture.optics.wiener import Wiener
from labcapture_hardware.base.errors import InputError
from learning.toys import save_set, toy_images

PSF = np.tri(9) / np.tri(9).sum()


def test_wiener_is_better_than_scikit_images_on_a_cropped_blur_at_any_gain():
    sharp = transform.resize(data.camera(), (95, 128))
    blurred = fftconvolve(sharp, PSF, "same") + np.random.default_rng(0).normal(0, 0.003, sharp.shape)
    theirs = min(np.std(restoration.wiener(blurred, PSF, balance) - sharp) for balance in np.logspace(-4, 1, 11))
    wiener, pair = Wiener(PSF, sharp.shape), np.array([blurred / 7, sharp], np.float32)
    wiener.tune(pair[None, :1], pair[None, 1:])
    assert np.std(wiener(pair[None, :1])[0, 0] - sharp) < 0.6 * theirs


def test_reconstructions_are_a_set_paired_by_id_that_improves_on_wiener(toy_set, tmp_path, figures):
    rows, images = toy_images()
    captures = np.sqrt(fftconvolve(images, PSF[None], "same").clip(0)).astype(np.float32)
    lab = save_set(tmp_path / "lab", rows[::-1], captures[::-1], kind="lab", simulated_bench=True)
    np.save(tmp_path / "psf.npy", PSF)
    settings = ReconstructSettings(epochs=4, width=8, batch_size=8, learning_rate=3e-3)
    found = train_reconstruction(lab, toy_set, tmp_path / "out", settings, psf=tmp_path / "psf.npy")
    assert found["ssim"] > found["wiener_ssim"] > found["obscured_ssim"]
    restored = open_set(tmp_path / "out")
    assert (restored.provenance.kind, restored.provenance.simulated_bench) == ("reconstruction", True)
    assert np.array_equal(restored.origin.digests, open_set(toy_set).content.digests)
    assert restored.labels == [row["label"] for row in rows]
    scores = [ssim_rmse(a, b) for a, b in zip(restored.read(range(4, 70, 5)), images[4::5], strict=True)]
    assert np.mean(scores, axis=0) == pytest.approx([found["ssim"], found["rmse"]], abs=1e-3)


def test_a_halo_is_cropped(toy_set, tmp_path):
    rows, images = toy_images()
    record = LabRecord(run="run", sequence="fast", state="obscured", dmd_mode="video", source_px=32, halo_px=5)
    lab = save_set(tmp_path / "lab", rows, np.pad(images, [(0, 0), (5, 5), (5, 5)]), kind="lab", lab=record)
    assert torch.equal(*ReconstructionPairs(open_set(lab), open_set(toy_set)).read(np.arange(3)).chunk(2, dim=1))


@pytest.fixture
def rotated_lab():
    """Captures made with SciPy through a PSF that is mirrored in x, rotated by 90° and shifted by (2, -1)."""
    source = open_set(build_sample_set("source", 30, size_px=32).path)
    on_bench = np.roll(np.rot90(np.pad(PSF, 3)[:, ::-1], -1), (-1, 2), (0, 1))
    captures = fftconvolve(source.read(range(30)), on_bench[None], "same").astype(np.float32)
    measured = {"psf_turn_deg": 90, "psf_mirrored": True, "shift_px": (2, -1), "red_samples_across": 30}
    record = LabRecord(run="run", sequence="fast", state="obscured", dmd_mode="video", source_px=32, **measured)
    np.save("psf.npy", PSF)
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/calibration", "calibration")
    for name in ("upright.npy", "calibration/psf.npy"):
        np.save(name, on_bench)
    return save_set(Path("lab"), [source.rows(index) for index in range(30)], captures, kind="lab", lab=record)


def attackers_psf(obscured, file):
    pairs = ReconstructionPairs(open_set(obscured), open_set("source"))
    return pairs.psf(pairs.optics(None, file, None, False)).numpy()


def is_blurred_by(simulated, psf):
    return np.allclose(Blur(psf, (32, 32))(open_set("source").read([0])[0]), simulated.raw(0), atol=1e-6)


@pytest.mark.parametrize("file", ["psf.npy", "calibration/psf.npy"])
def test_a_psf_file_is_oriented_for_a_lab_set_as_simulate_does(rotated_lab, file):
    simulated = simulate_set("source", "simulated", psf=file, like=rotated_lab)
    assert is_blurred_by(simulated, attackers_psf(rotated_lab, file))
    np.testing.assert_allclose(simulated.raw(0), open_set(rotated_lab).raw(0), atol=0.02)


def test_orienting_the_psf_improves_the_wiener_filter(rotated_lab):
    def wiener_ssim(out, **options):
        settings = ReconstructSettings(epochs=0, width=4)
        return train_reconstruction(rotated_lab, "source", out, settings, **options)["wiener_ssim"]

    oriented = wiener_ssim("oriented", psf="psf.npy")
    assert oriented > wiener_ssim("unoriented", psf="psf.npy", psf_upright=True) + 0.2
    assert oriented == pytest.approx(
        wiener_ssim("upright", psf="upright.npy", psf_upright=True), abs=0.02
    )  # no site width


@pytest.mark.parametrize(
    "options",
    [
        {"psf": "psf.npy"},
        {"psf": "psf.npy", "psf_scale": 0.5, "psf_dark": 0.001},
        {"psf": "psf.npy", "like": "lab"},
        {"psf": "upright.npy", "like": "lab", "psf_upright": True},
        {"psf": "calibration/psf.npy", "like": "lab"},
    ],
)
def test_the_attacker_gets_the_psf_that_a_set_was_simulated_with(rotated_lab, options):
    simulated = simulate_set("source", "simulated", **options)
    Path("copy.npy").write_bytes(Path(options["psf"]).read_bytes())
    assert is_blurred_by(simulated, attackers_psf("simulated", "copy.npy"))


def test_recorded_options_do_not_apply_to_another_file(rotated_lab):
    simulate_set("source", "simulated", psf="upright.npy", like="lab", psf_upright=True)
    oriented = simulate_set("source", "oriented", psf="psf.npy", like="lab")
    assert is_blurred_by(oriented, attackers_psf("simulated", "psf.npy"))


def test_a_missing_psf_and_a_partial_match_are_refused(toy_set, tmp_path):
    rows, images = toy_images()
    lab = save_set(tmp_path / "lab", rows[:50], images[:50], kind="lab")
    with pytest.raises(InputError, match="only partly match"):
        train_reconstruction(lab, toy_set, tmp_path / "out", design="example")
    with pytest.raises(InputError, match="one of --design, --psf and --twin"):
        train_reconstruction(lab, toy_set, tmp_path / "out", allow_partial=True)
