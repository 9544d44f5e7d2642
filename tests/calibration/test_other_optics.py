"""Optics and faults that are modelled here, and differently from the simulated bench's."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from labcapture_calibration.fitting.flat import fit_beam, hot_spots
from labcapture_calibration.fitting.image_change import compare_images
from labcapture_calibration.fitting.sharp_point import WIDE, sharpest_point
from labcapture_calibration.measurements.live_adjustment import _straightening_power
from labcapture_calibration.measurements.squares import _main_spot
from labcapture_calibration.measurements.superposition import _without_shake
from labcapture_calibration.probing.patterns import checkerboard, flat
from labcapture_calibration.probing.probe import View
from labcapture_hardware.devices import Roi

Y, X = np.mgrid[-1:1:64j, -1:1:64j].astype(np.float32)


def noise(sigma, count, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, (count, 64, 64)).astype(np.float32)


@pytest.mark.parametrize("sigma_px", [2.3, 4.5])
@pytest.mark.parametrize("leak", [0.0, 0.03])
def test_the_top_of_a_narrow_blur_is_not_a_leak(sigma_px, leak):
    point = np.pad(np.ones((1, 1), np.float32), 30)
    psf = (1 - leak) * ndimage.gaussian_filter(point, sigma_px) + leak * ndimage.gaussian_filter(point, 0.7)
    assert sharpest_point(psf, aperture=WIDE).share == pytest.approx(leak, abs=0.006)


def test_a_hot_spot_that_covers_most_of_the_image_is_found():
    spot = 3 * np.exp(-((X - 0.3) ** 2 + Y**2) / (2 * 0.4**2))
    assert np.abs(hot_spots(spot + noise(0.02, 2), X < 2) - spot).mean() < 0.02


def test_the_corners_of_a_top_hat_beam_are_not_too_dim():
    beam = 0.3 + 0.7 / (1 + np.exp((np.hypot(X, Y) - 1.1) / 0.04))
    found = fit_beam(np.stack([X, Y], axis=-1).reshape(-1, 2), beam.ravel(), 32)
    assert found.min() == pytest.approx(0.3, abs=0.04)


def test_a_sharp_square_is_not_moved_by_the_edge_of_the_beam():
    square = ndimage.gaussian_filter(((abs(X) < 0.25) & (abs(Y) < 0.25)).astype(np.float32), 1) * (1 + 1.6 * X)
    sharp, blurred = (abs(32 * np.vdot(_main_spot(square, is_sharp), X)) for is_sharp in (True, False))
    assert sharp < blurred / 2


def test_vibration_is_not_taken_for_coherence():
    board = ndimage.gaussian_filter(checkerboard(64, 16), 3)
    first, second = ndimage.shift(board, (0.4, -0.3), mode="nearest"), 1 - board
    assert _without_shake(first, second, flat(64)).std() < 0.2 * (first + second).std()
    coherent = 0.2 * board * (1 - board)
    assert _without_shake(board - coherent / 2, second - coherent / 2, flat(64)) == pytest.approx(-coherent, abs=0.003)


@pytest.mark.parametrize("seed", range(4))
def test_a_very_wide_blur_does_not_seem_to_have_moved(seed):
    image = 0.02 * (X + 0.5 * Y) - 0.06 * np.exp(-((X - 0.3) ** 2 + Y**2) / 0.005)
    found = compare_images(image + noise(0.0004, 1, seed + 10)[0], image + noise(0.001, 6, seed), 256)
    assert found.moved_px < 0.5 + 2 * 2**0.5 * np.hypot(found.shift_error_px, found.shape_error_px)


@pytest.mark.parametrize("gamma", [1, 1 / 2.2])
def test_focus_undoes_a_cameras_gamma(gamma):
    def red(view, pattern, count=1):
        return 200 + 3800 * (0.1 * view.periods * pattern**2.2) ** gamma

    probe = SimpleNamespace(red=red, white=flat(16), black=flat(16, 0), max_periods=100)
    assert _straightening_power(probe, View(Roi(x=0, y=0, width=32, height=32), 7)) == pytest.approx(1 / gamma, 0.01)
