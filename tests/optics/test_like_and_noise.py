import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve

from labcapture.data.imageset import create_set, open_set
from labcapture.data.lab_record import FLAT_FILE, LabRecord
from labcapture.data.noise_record import Noise
from labcapture.data.provenance import Provenance
from labcapture.optics.noise import missing_noise, with_noise
from labcapture.optics.simulate import simulate_set
from labcapture_calibration.record import load_calibration, save_calibration
from labcapture_calibration.results import StepResult
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding

KERNEL = np.random.default_rng(1).random((7, 9))
KERNEL /= KERNEL.sum()


@pytest.fixture(autouse=True)
def psf_file(working_folder):
    np.save("psf.npy", KERNEL)


def stored(name, images, origin=None, first=0, **provenance):
    rows = [{"id": str(first + index)} for index in range(len(images))]
    with create_set(name, rows, images.shape[1:], images.dtype, Provenance(**provenance), origin=origin) as target:
        target[:] = images
    return open_set(name)


def photos(seed=0, *channels):
    return np.random.default_rng(seed).integers(0, 256, (4, 40, 40, *channels), np.uint8)


def lab_of(source, gain=1.0, findings=(), **record):
    lab = LabRecord(run="r", sequence="paper", state="obscured", dmd_mode="video", source_px=40, **record)
    grey = source.read(range(4)).reshape(4, 40, 40, -1).mean(axis=3)
    captures = np.array([gain * fftconvolve(image, KERNEL, "same") for image in grey], np.float32)
    return stored("lab", captures, source.origin, kind="lab", lab=lab, findings=findings).path


def test_like_refuses_other_images_under_the_captured_ids():
    source = stored("source", photos())
    lab_of(source)
    assert simulate_set("source", "out", psf="psf.npy", like="lab").origin.fingerprint == source.content.fingerprint
    with pytest.raises(InputError, match="different source images"):
        simulate_set(stored("rebuilt", photos(1)).path, "wrong", psf="psf.npy", like="lab")
    assert len(simulate_set(stored("new", photos(1), first=10).path, "other", psf="psf.npy", like="lab")) == 4


def test_like_applies_the_beam_before_the_blur_and_the_flat_field_after_it():
    source, at = stored("source", photos()), (np.arange(40) + 0.5) / 40 - 0.5
    cells = (np.arange(4) + 0.5) / 4 - 0.5
    lab = lab_of(source, illumination=(1 + cells - 0.5 * cells[:, None]).tolist())
    gain, spot = np.random.default_rng(0).random((2, 40, 40))
    np.savez(lab / FLAT_FILE, gain=gain, hot_spot=spot)
    image = source.read([1])[0]
    expected = gain * (fftconvolve(image * (1 + at - 0.5 * at[:, None]), KERNEL, "same") + spot * image.mean())
    np.testing.assert_allclose(simulate_set("source", "out", psf="psf.npy", like=lab).raw(1), expected, atol=1e-5)
    (lab / FLAT_FILE).write_bytes(b"PK")
    with pytest.raises(InputError, match="damaged"):
        simulate_set("source", "damaged", psf="psf.npy", like=lab)


def test_findings_of_the_lab_set_and_of_a_calibration_travel(cli):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/calibration", "calibration")
    failed = {"psf": StepResult("psf", "failed", detail="The PSF is noisy.")}
    save_calibration(Path("calibration"), load_calibration("calibration").replace(results=failed, psf=KERNEL))
    lab_of(stored("source", photos(0, 3)), findings=(Finding("flicker", "failed", "", "The LED flickers."),))
    status, printed = cli("simulate", "source", "--psf", "calibration/psf.npy", "--like", "lab", "--out", "out")
    made = open_set("out").provenance
    assert {finding.code for finding in made.findings} == {"psf", "flicker", "shown-as-grey"}
    assert (status, all(finding.detail in printed for finding in made.findings)) == (0, True)
    assert set(made.inputs) == {"source", "psf", "like"}


def test_a_placeholder_design_is_named_and_an_input_is_not_overwritten():
    made = simulate_set(stored("source", photos()).path, "out", design="example").provenance
    assert (made.design, [finding.code for finding in made.findings]) == ("example", ["placeholder-design"])
    shutil.copy(Path(__file__).parents[1] / "fixtures/v1/design.yaml", "out")
    with pytest.raises(InputError, match="holds an input"):
        simulate_set("source", "out", design="out/design.yaml", overwrite=True)


def test_the_default_sensors_noise_is_seeded_and_not_cut_at_0(cli):
    images = np.zeros((4, 80, 80), np.uint8)
    images[:, :, 40:] = 255
    clean = simulate_set(stored("source", images).path, "clean", psf="psf.npy")
    assert cli("simulate", "source", "--psf", "psf.npy", "--noise", "--seed", 3, "--out", "noisy")[0] == 0
    noise = open_set("noisy").images - clean.images
    assert noise[:, 10:-10, 50:70].std() == pytest.approx(8000**-0.5, rel=0.05)
    assert (noise[..., :30].mean(), noise[..., :30].std()) == pytest.approx((0, 3 / 8000), abs=2e-5)
    assert missing_noise(clean.provenance) == open_set("noisy").provenance.noise
    assert missing_noise(open_set("noisy").provenance) is None
    subset = simulate_set(stored("subset", images[2:], first=2).path, "again", psf="psf.npy", noise=True, seed=3)
    np.testing.assert_array_equal(subset.images, open_set("noisy").images[2:])
    with pytest.raises(InputError, match="cut the noise"):
        simulate_set("source", "cut", psf="psf.npy", noise=True, depth="uint16")


def test_like_gives_the_labs_noise_in_the_simulations_units():
    lab_of(stored("source", photos()), 0.25, shot_variance=1e-3, read_variance=1e-5)
    noise = simulate_set("source", "out", psf="psf.npy", like="lab").provenance.noise
    assert (noise.slope, noise.floor) == pytest.approx((4e-3, 16e-5), rel=1e-3)


def test_noise_with_a_grain_keeps_its_variance_in_numpy_and_torch():
    noise, drawn = Noise(floor=0.01, slope=0.06, grain_px=2), np.random.default_rng(0).normal(size=(2, 202, 202))
    noisy = with_noise(np.full((2, 200, 200), 0.5), noise, lambda _: drawn) - 0.5
    assert noisy.var() == pytest.approx(0.04, rel=0.05)
    assert (noisy[:, 1:] * noisy[:, :-1]).mean() / noisy.var() == pytest.approx(2 / 3, abs=0.03)  # of a triangle
    in_torch = with_noise(torch.full((2, 200, 200), 0.5), noise, lambda _: torch.from_numpy(drawn))
    np.testing.assert_allclose(in_torch - 0.5, noisy, atol=1e-6)
