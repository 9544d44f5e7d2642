import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from scipy.signal import convolve2d

from labcapture.optics.blur import Blur
from labcapture.optics.convolve import convolve

sizes = st.integers(1, 24)


def direct(image, psf, halo_px=0):
    full = convolve2d(np.pad(image, halo_px), psf)
    top, left = psf.shape[0] // 2, psf.shape[1] // 2
    return full[top : top + image.shape[0] + 2 * halo_px, left : left + image.shape[1] + 2 * halo_px]


@given(sizes, sizes, st.integers(1, 60), st.integers(1, 60), st.integers(0, 12))
def test_both_convolutions_equal_the_direct_sum(height, width, psf_height, psf_width, halo_px):
    rng = np.random.default_rng(height)
    image, psf = rng.random((height, width), np.float32), rng.random((psf_height, psf_width), np.float32)
    psf /= psf.sum()
    np.testing.assert_allclose(convolve(torch.tensor(image), torch.tensor(psf)), direct(image, psf), atol=1e-5)
    np.testing.assert_allclose(Blur(psf, image.shape, halo_px)(image), direct(image, psf, halo_px), atol=1e-5)


def test_a_colour_psf_mixes_channels():
    rng = np.random.default_rng(0)
    image, psf = rng.random((3, 12, 15), np.float32), rng.normal(size=(3, 3, 7, 9)).astype(np.float32)
    expected = np.array([sum(direct(image[c], psf[k, c]) for c in range(3)) for k in range(3)])
    np.testing.assert_allclose(convolve(torch.tensor(image)[None], torch.tensor(psf))[0], expected, atol=1e-4)
    np.testing.assert_allclose(Blur(psf, (12, 15, 3))(image.transpose(1, 2, 0)), expected.transpose(1, 2, 0), atol=1e-4)


@pytest.mark.parametrize("psf_shape", [(5, 4), (21, 13), (3, 3, 5, 7)])
def test_gradients_pass_gradcheck_over_several_chunks(psf_shape, monkeypatch):
    monkeypatch.setattr("labcapture.optics.convolve._CHUNK_SAMPLES", 700)
    inputs = [torch.rand(shape, dtype=torch.double, requires_grad=True) for shape in ((3, 3, 7, 8), psf_shape)]
    assert torch.autograd.gradcheck(convolve, inputs, fast_mode=True)
