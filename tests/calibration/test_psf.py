import numpy as np
import pytest
from scipy import ndimage, signal

from labcapture_calibration.fitting.deconvolve import PsfSolver, denoise_psf
from labcapture_calibration.fitting.likeness import compare_psfs
from labcapture_calibration.fitting.registration import best_pose
from labcapture_calibration.fitting.sharp_point import sharpest_point
from labcapture_calibration.measurements.match import choose_handedness
from labcapture_calibration.probing.patterns import speckle


def blotches(seed, size_px=81):
    at = np.arange(size_px) - size_px // 2
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size_px, size_px)), 1.5) ** 2
    psf = grain * np.exp(-((np.hypot(at, at[:, None]) / (size_px / 4)) ** 4))
    return (psf / psf.sum()).astype(np.float32)


def test_a_psf_is_recovered_from_coarse_rotated_samples():
    psf = blotches(0, 33)
    scenes = np.array([2 * speckle(96, cell, seed) - 1 for seed, cell in enumerate((1, 1, 2, 2, 2, 4, 8, 200))])
    z = 48 + 48j + 1.7 * np.exp(0.4j) * (np.arange(-55, 55) + 1j * np.arange(-55, 55)[:, None]).ravel()
    images = (signal.fftconvolve(scene, psf) for scene in scenes)
    samples = np.array([ndimage.map_coordinates(p, [z.imag + 16, z.real + 16], order=1) for p in images])
    found = PsfSolver(scenes, np.column_stack([z.real, z.imag]), 16).solve(samples, 12)
    assert np.abs(found - psf).sum() < 0.03


def test_denoising_leaves_no_offset():
    psf = np.pad(blotches(1, 41), 40)
    noisy = psf + np.random.default_rng(0).normal(0, 3e-5, psf.shape).astype(np.float32)
    clean = denoise_psf(noisy)
    assert clean.min() >= 0
    assert clean[psf == 0].sum() < 0.02 < 0.1 < np.maximum(noisy, 0)[psf == 0].sum()


@pytest.mark.parametrize(("turn_deg", "mirrored"), [(3, False), (133, True), (271.5, False)])
def test_a_pose_is_mirror_then_rotation_then_shift(turn_deg, mirrored):
    design = blotches(2)
    rotated = ndimage.rotate(design[:, ::-1] if mirrored else design, -turn_deg, reshape=False)
    pose = best_pose(ndimage.shift(rotated, (-2.3, 4.4)), np.pad(design, 20))
    assert (pose.turn_deg, pose.mirrored) == (pytest.approx(turn_deg, abs=0.5), mirrored)
    assert pose.shift_px == pytest.approx((4.4, -2.3), abs=0.1)


def test_handedness_is_not_determined_from_a_symmetric_or_unrelated_design():
    design = blotches(3)

    def chosen(measured, opposite):
        return choose_handedness(*(compare_psfs(measured, one).pose.correlation for one in (design, opposite)), 0.5)

    assert chosen(design, design[::-1, ::-1]) is None
    assert chosen(blotches(4), blotches(5)) is None
    assert chosen(design, blotches(5)) == 1
    assert chosen(blotches(5), blotches(5)) == -1


@pytest.mark.parametrize("leak", [0.0, 0.01, 0.2])
@pytest.mark.parametrize("focus_px", [0.6, 0.85])
def test_a_leak_is_measured_on_top_of_a_smooth_blur(leak, focus_px):
    point = np.zeros((101, 101), np.float32)
    point[47, 54] = 1
    psf = (1 - leak) * ndimage.gaussian_filter(point, 14) + leak * ndimage.gaussian_filter(point, focus_px)
    assert sharpest_point(psf, (0, 0)).share == pytest.approx(leak, abs=1e-3, rel=0.15)
