import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve
from skimage import data, restoration, transform

from labcapture.compare.metrics import ssim_rmse
from labcapture.data.imageset import open_set
from labcapture.data.provenance import LabRecord
from labcapture.learning.inputs.reconstruction_pairs import Pairs
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.settings import ReconstructSettings
from labcapture.optics.wiener import Wiener
from labcapture_hardware.base.errors import InputError
from learning.toys import save_set, toy_images

PSF = np.tri(9) / np.tri(9).sum()


def test_wiener_beats_scikit_images_on_a_cropped_blur_whatever_the_gain():
    sharp = transform.resize(data.camera(), (95, 128))
    blurred = fftconvolve(sharp, PSF, "same") + np.random.default_rng(0).normal(0, 0.003, sharp.shape)
    theirs = min(np.std(restoration.wiener(blurred, PSF, balance) - sharp) for balance in np.logspace(-4, 1, 11))
    wiener, pair = Wiener(torch.tensor(PSF).float(), sharp.shape), torch.tensor(np.array([blurred / 7, sharp])).float()
    wiener.tune(pair[None, :1], pair[None, 1:])
    assert np.std(wiener(pair[None, :1])[0, 0].numpy() - sharp) < 0.6 * theirs


def test_reconstructions_are_a_set_paired_by_id_that_improves_on_wiener(toy_set, tmp_path):
    rows, images = toy_images()
    captures = np.sqrt(fftconvolve(images, PSF[None], "same").clip(0)).astype(np.float32)
    lab = save_set(tmp_path / "lab", rows[::-1], captures[::-1], kind="lab", simulated_bench=True)
    np.save(tmp_path / "psf.npy", PSF)
    settings = ReconstructSettings(epochs=4, width=8, batch_size=8, learning_rate=3e-3)
    found = train_reconstruction(lab, toy_set, tmp_path / "out", settings, psf=tmp_path / "psf.npy")
    assert found["ssim"] > found["wiener_ssim"] > found["obscured_ssim"]
    restored = open_set(tmp_path / "out")
    assert (restored.provenance.kind, restored.provenance.simulated_bench) == ("reconstruction", True)
    assert restored.labels == [row["label"] for row in rows]
    scores = [ssim_rmse(a, b) for a, b in zip(restored.read(range(4, 70, 5)), images[4::5], strict=True)]
    assert np.mean(scores, axis=0) == pytest.approx([found["ssim"], found["rmse"]], abs=1e-3)


def test_a_halo_is_cut_off(toy_set, tmp_path):
    rows, images = toy_images()
    record = LabRecord(run="run", sequence="fast", state="obscured", dmd_mode="video", source_px=32, halo_px=5)
    lab = save_set(tmp_path / "lab", rows, np.pad(images, [(0, 0), (5, 5), (5, 5)]), kind="lab", lab=record)
    assert torch.equal(*Pairs(open_set(lab), open_set(toy_set)).read(np.arange(3)).chunk(2, dim=1))


def test_a_missing_psf_and_a_partial_match_are_refused(toy_set, tmp_path):
    rows, images = toy_images()
    lab = save_set(tmp_path / "lab", rows[:50], images[:50], kind="lab")
    with pytest.raises(InputError, match="only partly match"):
        train_reconstruction(lab, toy_set, tmp_path / "out", design="example")
    with pytest.raises(InputError, match="one of --design, --psf and --twin"):
        train_reconstruction(lab, toy_set, tmp_path / "out", allow_partial=True)
