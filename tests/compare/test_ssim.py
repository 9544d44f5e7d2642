import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from skimage import data
from skimage.metrics import mean_squared_error, structural_similarity

from labcapture.compare import ssim_torch
from labcapture.compare.metrics import normalized, ssim_rmse
from labcapture_hardware.base.errors import InputError

SHARP = data.camera()[100:300, 120:376].astype(np.float32) / 255
BLURRED = cv2.GaussianBlur(SHARP, (0, 0), 8)
WHITE = np.ones_like(SHARP)
STEP = WHITE * (np.arange(256) > 100)


def reference(a, b):
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2 if a.ndim == 3 else None}
    return structural_similarity(a.astype(float), b.astype(float), data_range=1, **options)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (SHARP, BLURRED),
        (BLURRED, BLURRED[::-1]),
        (SHARP, SHARP),
        (WHITE, WHITE / 2),
        (STEP, 0.7 * STEP),
        (STEP, 0 * STEP),
    ],
)
def test_photographs_and_flat_images_score_as_in_scikit_image(a, b):
    assert ssim_rmse(a, b) == pytest.approx((reference(a, b), mean_squared_error(a, b) ** 0.5), abs=1e-5)
    loss = ssim_torch.ssim(torch.tensor(a), torch.tensor(b.copy())).item()
    assert loss == pytest.approx(reference(a, b), abs=5e-5 if a is STEP else 1e-5)  # it stays in float32 for charts


@given(st.integers(11, 40), st.integers(11, 40), st.sampled_from([(), (3,)]))
def test_any_size_depth_and_colour(height, width, channels):
    rng = np.random.default_rng(width)
    a, b = (rng.integers(0, top, (height, width, *channels), kind) for top, kind in ((256, "u1"), (65536, "u2")))
    assert ssim_rmse(a, b)[0] == pytest.approx(reference(a / 255, b / 65535), abs=1e-5)


def test_torch_scores_each_plane_and_passes_gradcheck(monkeypatch):
    monkeypatch.setattr(ssim_torch, "_CHUNK_PIXELS", 800)
    a, b = (torch.rand(2, 3, 13, 15, dtype=torch.double, requires_grad=True) for _ in range(2))
    expected = [
        reference(x.numpy(), y.numpy()) for x, y in zip(*(t.detach().flatten(0, 1) for t in (a, b)), strict=True)
    ]
    np.testing.assert_allclose(ssim_torch.ssim(a, b).detach(), np.reshape(expected, (2, 3)), atol=1e-9)
    assert torch.autograd.gradcheck(ssim_torch.ssim, (a, b), fast_mode=True)


def test_the_window_for_other_devices_is_the_same():
    band = ssim_torch._band(30, torch.device("cpu"))
    stack = torch.rand(1, 1, 30, 30, dtype=torch.double)
    torch.testing.assert_close(band @ stack @ band, ssim_torch._window(stack))


def test_normalising():
    image = np.array([[50, 100, 200]], np.uint8)
    assert normalized(image).tolist() == [[0.25, 0.5, 1]]
    assert normalized(image, "minmax")[0] == pytest.approx([0, 1 / 3, 1])
    assert normalized(image, "none")[0] == pytest.approx(image[0] / 255)
    assert not normalized(0 * image).any()


@pytest.mark.parametrize("other", [SHARP[:, 1:], SHARP[:10]])
def test_unequal_and_tiny_images_are_refused(other):
    with pytest.raises(InputError):
        ssim_rmse(SHARP[: len(other)], other)
