"""The fits behind the light measurements, on inputs made here and not by the simulated bench."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2xyz

from labcapture_calibration.fitting.curves import fit_camera_curve, nearest_gamma, rising_response
from labcapture_calibration.fitting.flat import fit_beam, without_noise
from labcapture_calibration.fitting.likeness import compare_psfs
from labcapture_calibration.fitting.noise import root
from labcapture_calibration.probing.patterns import balanced, speckle
from labcapture_calibration.record import FlatField
from labcapture_calibration.results import StepResult, Value
from labcapture_hardware.devices import Roi

LEVELS = np.arange(256) / 255
AT = np.linspace(-1, 1, 120)
X, Y = np.meshgrid(AT, AT)


def srgb(linear):
    return np.interp(linear, rgb2xyz(np.linspace(0, 1, 4000)[:, None].repeat(3, 1))[:, 1], np.linspace(0, 1, 4000))


@pytest.mark.parametrize(
    ("value", "status"), [(0.7, "ok"), (0.9, "unclear"), (1.1, "unclear"), (1.3, "failed"), (-1.3, "failed")]
)
def test_a_value_near_its_limit_cannot_tell(value, status):
    check = Value(name="drift", value=value, uncertainty=0.1, unit="%").check("Wait.", low=-1, high=1)
    result = StepResult.of("warmup", "Measured.", check)
    assert (result.status, check.exceeded, "cannot tell" in result.detail) == (
        status,
        status == "failed",
        status == "unclear",
    )
    assert str(result.values[0]).endswith("± 0.10 % (limit: at least -1, at most 1)")


@pytest.mark.parametrize("curve", [lambda x: x, lambda x: x**0.8, lambda x: x**1.25, srgb, lambda x: np.tanh(x)])
def test_a_cameras_curve_is_undone(curve):
    periods, sweeps = np.tile([1, 2, 3, 4, 6, 8], 5), np.repeat(np.arange(5), 6)
    light = periods * np.array([0.11, 0.08, 0.02, 0.006, 0.0005])[sweeps]
    noise = 1 + 0.002 * np.random.default_rng(0).standard_normal(len(light))
    table = fit_camera_curve(periods, sweeps, 30 + 4000 * curve(light * noise)).table
    wanted = np.linspace(0.002, 0.85, 50)
    found = np.interp(30 + 4000 * curve(wanted), np.arange(4096), table)
    found = (found - found[0]) / (found[-1] - found[0])
    assert found == pytest.approx((wanted - wanted[0]) / np.ptp(wanted), abs=0.004)
    assert (np.diff(table) > 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_response_becomes_smooth_and_rising_but_keeps_real_steps(seed):
    true = LEVELS**2.2 * (1 + 0.1 * np.sin(np.pi * LEVELS))
    readings = true * (1 + 0.01 * np.random.default_rng(seed).standard_normal(256))
    found = rising_response(readings, 0.008)
    assert (np.diff(found) >= 0).all()
    assert found == pytest.approx(true, abs=0.008)
    stepped = np.round(219 * LEVELS) / 219
    assert rising_response(stepped, 1e-5) == pytest.approx(stepped, abs=1e-4)
    assert nearest_gamma(LEVELS**1.837)[0] == pytest.approx(1.837, abs=1e-4)


def test_the_root_of_a_square_has_an_uncertainty_at_zero():
    assert root(4.0, 0.04) == pytest.approx((2, 0.01), rel=0.01)
    assert root(-0.01, 0.02) == pytest.approx((0, 0.1))


@pytest.mark.parametrize("beam", [0.3 ** ((X**2 + Y**2) / 2), 1 - 0.3 * (X - 0.1) ** 2 - 0.3 * Y**4, X * 0 + 1])
def test_the_beam_is_found_under_dust_and_fringes(beam):
    ring = 1 - 0.25 * np.exp(-(((np.hypot(X - 0.3, Y + 0.2) - 0.15) / 0.03) ** 2))
    light = beam * ring * (1 + 0.05 * np.cos(40 * X + 25 * Y))
    found = fit_beam(np.stack([X, Y], axis=-1).reshape(-1, 2) * (119 / 120), light.ravel(), 120)
    assert np.abs(found - beam).mean() < 0.008


def test_a_flat_field_keeps_its_pattern_and_adds_little_noise():
    noise = np.random.default_rng(0).normal(0, 0.01, (2, 120, 120)).astype(np.float32)
    fringes = (0.05 * np.cos(40 * X)).astype(np.float32)
    assert without_noise(noise, ()).std() < 0.002
    assert (without_noise(fringes + noise, ()) - fringes).std() < 0.005


def test_a_flat_field_stays_on_its_sensor_pixels_in_another_roi():
    gain = np.arange(16, dtype=np.float32).reshape(4, 4) + 2
    moved = FlatField(roi=Roi(x=8, y=4, width=8, height=8), gain=gain).gain_over(Roi(x=4, y=8, width=16, height=8))
    assert moved.tolist() == np.pad(gain[2:], ((0, 2), (2, 2)), constant_values=1).tolist()


@pytest.mark.parametrize("beam", [0.3 ** (X**2 + Y**2), X * 0 + 1])
@pytest.mark.parametrize("cell_px", [1, 24])
def test_a_balanced_pattern_has_half_of_the_light(beam, cell_px):
    pattern = balanced(speckle(120, cell_px, 3), beam)
    assert np.average(pattern, weights=beam) == pytest.approx(0.5, abs=3e-4)
    assert pattern.mean() == pytest.approx(0.5, abs=0.01)


def test_two_rings_of_one_size_are_not_the_same_metasurface():
    def ring(seed):
        grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(121, 121)), 1.5)
        radius = np.hypot(*np.mgrid[-60:61, -60:61])
        return (np.exp(-(((radius - 22) / 3) ** 2)) * np.exp(2.5 * grain)).astype(np.float32)

    assert compare_psfs(ndimage.rotate(ring(0), 70, reshape=False, order=1), ring(0)).pose.correlation > 0.9
    others = [compare_psfs(ring(seed), ring(0)) for seed in range(1, 5)]
    assert all(other.pose.correlation < max(other.chance, 0.5) for other in others)
    assert [other.size for other in others] == pytest.approx([1] * 4, abs=0.1)
