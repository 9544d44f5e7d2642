"""Each imperfection of the rough bench, measured from its frames with no calibration code."""

import numpy as np
import pytest
from scipy import ndimage

from labcapture.bench import load_bench
from labcapture_hardware.simulated.hidden import draw_hidden
from toy_bench import CENTRE, REGION, flat, level, shoot, toy_bench

UPRIGHT = {"rotation_deg": 0, "mirrored": False, "distortion": 0}


def signal(bench, image):
    return ndimage.median_filter(shoot(bench, image, roi=REGION).red.astype(float), 3) - 32


def centre(red):
    weights = np.maximum(red - 0.1 * red.max(), 0)
    return 2 * np.array(ndimage.center_of_mass(weights))[::-1] + (REGION.x, REGION.y)


def test_each_seed_draws_its_own_values_from_the_ranges():
    drawn = [draw_hidden(load_bench("simulated-rough").with_simulated(seed=seed).simulated).rough for seed in range(9)]
    assert len({rough.keystone for rough in drawn}) == 9
    assert all(0.05 <= rough.keystone <= 0.1 and 1 <= rough.hot_spot <= 4 and rough.dust == 0.25 for rough in drawn)


def test_led_noise_changes_each_frame():
    with toy_bench(led_noise=0.01) as bench:
        levels = [level(bench, flat(255)) for _ in range(100)]
    assert np.std(levels) / np.mean(levels) == pytest.approx(0.01, rel=0.2)


def test_vibration_moves_each_frame_as_the_truth_says():
    with toy_bench(vibration_px=0.5, sway_share=0.3, **UPRIGHT) as bench:
        log, image = bench.rig.record_truth(), ndimage.gaussian_filter(np.pad(flat(255, 64), 96), 6)
        seen = np.array([centre(signal(bench, image)) - CENTRE for _ in range(12)]) / bench.rig.imaging.lens.scale
    true = np.array([truth.shake_px for truth in log.by_frame_id.values()])
    assert true.std() > 0.3
    assert (seen - true).std(axis=0).max() < 0.08


def test_keystone_is_a_homography_with_the_stated_ratio_of_edges():
    with toy_bench(keystone=0.1, keystone_deg=0, **UPRIGHT) as bench:
        near, far, diagonal = (
            bench.rig.image_to_camera(np.array(points) - 0.5)
            for points in ([(0, 0), (0, 256)], [(256, 0), (256, 256)], [(0, 0), (70, 70), (256, 256)])
        )
        spot = centre(signal(bench, np.pad(flat(255, 16), ((8, 232), (232, 8)))))
        assert spot == pytest.approx(bench.rig.image_to_camera(np.array([239.5, 15.5])), abs=0.3)
    assert np.ptp(near[:, 1]) / np.ptp(far[:, 1]) == pytest.approx(1.1)
    assert np.linalg.det(diagonal[1:] - diagonal[0]) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("state", ["reference", "obscured"])
def test_a_hot_spot_is_added_in_proportion_to_the_mean_even_where_the_image_is_black(state):
    border = np.pad(flat(0, 192), 32, constant_values=255)
    truths = {"state": state, "light": 0.3, "beam_corner": 1, "hot_spot_sigma": 0.12}
    with toy_bench(hot_spot=0, **truths) as bench:
        without, white = signal(bench, border), signal(bench, flat(255))[110:130, 110:130].mean()
    with toy_bench(hot_spot=3, **truths) as bench:
        added = (signal(bench, border) - without)[80:160, 80:160]
    assert added.max() / (white * border.mean() / 255) == pytest.approx(3, rel=0.06)


def test_dust_and_fringes_are_a_gain_that_stays_on_the_sensor():
    with toy_bench(dust=0.25, fringes=0.05, beam_corner=1) as bench:
        bench.rig.change(bump_px=(9.0, 5.0))
        seen = shoot(bench, flat(255), roi=REGION).red[75:165, 75:165] - 32.0
        gain = bench.rig.sensor.gain[REGION.y :: 2, REGION.x :: 2][75:165, 75:165]
    assert gain.min() < 0.8 < 1.04 < gain.max()
    assert np.percentile(np.abs(seen / gain / np.median(seen / gain) - 1), 99) < 0.04


def test_a_monochrome_sensor_has_no_colour_pattern():
    with toy_bench(monochrome=True) as bench:
        pixels = shoot(bench, flat(255)).pixels
    assert np.median(pixels[1::2, 1::2]) == pytest.approx(np.median(pixels[0::2, 0::2]), rel=0.01)
