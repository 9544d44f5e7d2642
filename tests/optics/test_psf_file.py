from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

from labcapture.optics.psf_file import read_psf
from labcapture_hardware.base.errors import InputError


def spot(size, sigma, x=0.0, y=0.0):
    rows, columns = np.mgrid[:size, :size] - size // 2
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))


def saved(array, name="psf.npy"):
    np.save(name, array)
    return Path(name)


def test_all_formats_give_one_psf():
    levels = np.rint(60000 * spot(41, 3, 4, -2)).astype(np.uint16)
    tifffile.imwrite("psf.TIF", levels)
    cv2.imwrite("psf.png", levels)
    cv2.imwrite("rgb.png", np.dstack([levels] * 3))
    for path in (saved(levels / 7), "psf.TIF", "psf.png", "rgb.png"):
        np.testing.assert_allclose(read_psf(Path(path)), levels / levels.sum(), atol=1e-8)


@pytest.mark.parametrize(
    "kernel", [np.ones((33, 33)), spot(21, 6), np.random.default_rng(0).random((31, 31)) ** 8, np.ones((1, 1))]
)
def test_a_psf_that_fills_its_frame_loses_nothing(kernel):
    np.testing.assert_allclose(read_psf(saved(kernel)), kernel / kernel.sum(), rtol=1e-5)


def test_a_dark_offset_and_its_noise_are_removed():
    true = 3000 * spot(301, 5)
    frame = np.random.default_rng(0).normal(true + 100, 4).round().astype(np.uint16)
    assert abs(read_psf(saved(frame)) - true / true.sum()).sum() < 0.02
    assert read_psf(saved(true + 100), dark=0)[0, 0] == pytest.approx(100 / (true + 100).sum())


@pytest.mark.parametrize(("size", "scale"), [(120, 0.25), (121, 0.37), (60, 1), (61, 1.5)])
def test_a_scale_keeps_the_light_and_the_centre(size, scale):
    psf = read_psf(saved(spot(size, 5, 8, -4)), scale)
    offsets = np.arange(len(psf)) - len(psf) // 2
    assert len(psf) % 2 == 1
    assert psf.sum() == pytest.approx(1)
    assert [psf.sum(0) @ offsets, psf.sum(1) @ offsets] == pytest.approx([8 * scale, -4 * scale], abs=0.01)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((9, 9)), "no light"),
        (np.full((9, 9), np.nan), "not finite"),
        (np.ones((9, 9), complex), "not finite real"),
        (np.ones((4, 9, 9)), "shape"),
        (np.array([{}, {}]), "not a plain NumPy array"),
    ],
)
def test_unusable_files_are_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        read_psf(saved(array))


@pytest.mark.parametrize("scale", [0, -1, float("nan"), 1e6])
def test_unusable_scales_are_refused(scale):
    with pytest.raises(InputError, match="scale"):
        read_psf(saved(spot(9, 1)), scale)


def test_a_real_measured_psf_has_a_dark_surround(shared):
    psf = read_psf(shared / "data/measured-psf/psf_sample.tif", 0.25)
    assert psf.shape == (301, 401)
    assert psf.min() >= 0
    with_offset = read_psf(shared / "data/measured-psf/psf_sample.tif", 0.25, dark=0)
    assert psf[:, :10].sum() < 0.1 * with_offset[:, :10].sum()
    assert psf.max() == pytest.approx(with_offset.max(), rel=0.05)
