"""The simulated bench's physics against closed forms, and the minimum size of its hidden imperfections."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import signal, stats

from labcapture_hardware.base.errors import FrameTimeout, LabError
from labcapture_hardware.base.operator import DIALS, Adjust, Place, TurnBy, TurnTo
from labcapture_hardware.contracts import display, dmd
from labcapture_hardware.contracts.runner import run_checks
from labcapture_hardware.devices import CameraSettings, Roi
from labcapture_hardware.simulated import jones
from labcapture_hardware.simulated.hidden import draw_hidden
from labcapture_hardware.simulated.kernel import Kernel
from labcapture_hardware.simulated.sensor import WHITE_E_PER_S, Sensor
from labcapture_hardware.simulated.settings import SimulatedSettings
from labcapture_hardware.simulated.setup import first_setup
from toy_bench import PATCH, REGION, flat, key, level, shoot, toy_bench

seeds = st.integers(0, 10**6)
angles = st.floats(0, 360)


def spot_on_sensor(bench, x, y, periods=1):
    """The centroid of a small square around the image point (x, y)."""
    image = flat(0)
    image[y - 4 : y + 5, x - 4 : x + 5] = 255
    red = shoot(bench, image, periods, REGION).red - shoot(bench, flat(0), periods, REGION).red.astype(np.float32)
    smooth = cv2.GaussianBlur(cv2.medianBlur(red, 3), (0, 0), 3)
    moments = cv2.moments(red * (smooth > 0.05 * smooth.max()))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] * 2 + (REGION.x, REGION.y)


def test_its_display_and_dmd_meet_their_contracts():
    with toy_bench() as bench:
        findings = run_checks(display.CHECKS, bench.display, bench.clock) + run_checks(
            dmd.CHECKS, bench.dmd, bench.clock
        )
        assert [finding for finding in findings if finding.status == "failed"] == []
        assert bench.rig.board.violations == []


@given(seeds)
def test_every_seed_has_the_documented_imperfections(seed):
    settings = SimulatedSettings(seed=seed)
    hidden = draw_hidden(settings)
    assert 1 <= hidden.delay_s * 60 <= 4
    assert abs(hidden.camera_ppm - hidden.display_ppm) >= 50
    assert math.hypot(*hidden.shift_px) >= 2
    assert hidden.zernike_error_rad.std() == pytest.approx(0.05, rel=0.12)
    assert draw_hidden(SimulatedSettings(seed=seed, rotation_deg=5)).shift_px == hidden.shift_px
    aligned = jones.beams(hidden, first_setup(settings, hidden, False))
    assert aligned.as_designed > 0.85
    assert max(aligned.opposite, aligned.sharp) < 1e-3 < aligned.scattered


@given(angles, angles, angles)
def test_the_polarisers_follow_the_closed_forms(q1, q2, p2):
    settings = SimulatedSettings(seed=2, retardance_deg=(90, 90), leak=0)
    hidden = draw_hidden(settings)
    axes = dict(zip(DIALS, (hidden.source_axis_deg, q1, q2, p2), strict=True))
    dials_deg = {dial: hidden.reading_deg(dial, axis) for dial, axis in axes.items()}
    setup = first_setup(settings, hidden, False).model_copy(update={"dials_deg": dials_deg})
    a, b, between = np.radians([2 * (q1 - axes["LP1"]), 2 * (q2 - p2), 2 * (q2 - q1)])
    unconverted = (1 - np.sin(a) * np.sin(b) + np.cos(a) * np.cos(b) * np.cos(between)) / 2
    converted = (1 + np.sin(a) * np.sin(b)) / 2
    beams = jones.beams(hidden, setup)
    assert beams.sharp == pytest.approx((1 - hidden.conversion) * unconverted, abs=3e-4)
    assert beams.as_designed + beams.opposite == pytest.approx(hidden.conversion * converted, abs=3e-4)
    assert jones.beams(hidden, setup.model_copy(update={"inserted": DIALS})).sharp == pytest.approx(
        unconverted, abs=3e-4
    )


@given(st.integers(-12, 20), st.integers(1, 30), st.integers(-12, 10), st.integers(1, 30))
def test_any_window_of_the_convolution_matches_scipy(top, height, left, width):
    rng = np.random.default_rng(0)
    image, taps = rng.random((21, 13), np.float32), rng.random((25, 25), np.float32)
    rows, columns = range(top, min(top + height, 33)), range(left, min(left + width, 25))
    expected = signal.convolve2d(image, taps)[rows.start + 12 : rows.stop + 12, columns.start + 12 : columns.stop + 12]
    assert np.allclose(Kernel(taps, 0).convolve(image, rows, columns), expected, atol=1e-3)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_nominal_white_fills_four_fifths_of_the_range(seed):
    with toy_bench(seed=seed, led_on_s=0) as bench:
        assert 0.77 < cv2.medianBlur(shoot(bench, flat(255), 1, REGION).red.copy(), 5).max() / 4095 < 0.85
        light = bench.rig.imaging.illumination((256, 256))
        assert light.min() / light.max() == pytest.approx(0.8, abs=0.005)
        assert level(bench, flat(0)) / level(bench, flat(255)) == pytest.approx(0.01, rel=0.15)
        bench.operator.ask(Place("metasurface", True))
        bench.operator.ask(TurnBy("LP2", 90))
        assert 3 < 0.8 * 4095 / level(bench, flat(255)) < 4


@pytest.mark.parametrize(("rotation_deg", "mirrored"), [(0, False), (45, True), (133, False)])
def test_the_image_falls_at_its_true_position(rotation_deg, mirrored):
    with toy_bench(rotation_deg=rotation_deg, mirrored=mirrored) as bench:
        for point in [(20, 30), (230, 220)]:
            assert spot_on_sensor(bench, *point) == pytest.approx(bench.rig.image_to_camera(np.array(point)), abs=0.15)
        start, end = bench.rig.image_to_camera(np.array([[100, 128], [156, 128]])) @ (1, 1j)
    expected = 56 * 4 * 0.292 * np.exp(1j * np.radians(rotation_deg)) * (-1 if mirrored else 1)
    assert abs(end - start - expected) < 0.025 * abs(expected)


@pytest.mark.parametrize(
    ("mirrored", "swapped", "lobe"), [(False, False, (-8, 20)), (True, False, (-8, -20)), (False, True, (-20, -8))]
)
def test_the_psf_is_mirrored_then_rotated_then_shifted(mirrored, swapped, lobe):
    with toy_bench(state="obscured", psf_turn_deg=90, psf_mirrored=mirrored, shift_px=(3, -2)) as bench:
        if swapped:  # the other handedness has the same null and throughput
            bench.operator.ask(TurnBy("QWP1", 90))
            bench.operator.ask(TurnBy("QWP2", 90))
        assert bench.rig.kernel.throughput == pytest.approx(bench.rig.hidden.conversion / 3, rel=0.02)
        expected = bench.rig.image_to_camera(np.add((103, 118), lobe))
        assert spot_on_sensor(bench, 100, 120, 3) == pytest.approx(expected, abs=0.3)


def test_the_leak_is_a_share_of_sharp_light_and_unconverted_light_is_sharp():
    with toy_bench(state="obscured", leak=0.02) as bench:
        assert bench.rig.kernel.sharp_share == pytest.approx(0.02, abs=5e-4)
        bench.operator.ask(TurnBy("LP2", 90))
        assert bench.rig.kernel.sharp_share > 0.99
        assert spot_on_sensor(bench, 60, 60, 8) == pytest.approx(bench.rig.image_to_camera([60, 60], True), abs=0.2)


@pytest.mark.parametrize(
    ("mode", "limited", "expected"),
    [
        ("video", False, lambda x: x**2.2),
        ("video_pattern", False, lambda x: x),
        ("video_pattern", True, lambda x: (16 + 219 * x) / 255),
    ],
)
def test_grey_levels(mode, limited, expected):
    with toy_bench(limited_range=limited) as bench:
        bench.dmd.set_mode(mode)
        greys = np.array([0, 37, 128, 200, 255])
        light = np.array([level(bench, flat(grey)) for grey in greys])
        assert bench.rig.response(mode)[greys] == pytest.approx(expected(greys / 255), abs=0.002)
    wanted = expected(greys / 255) - expected(0)
    assert (light - light[0]) / (light[-1] - light[0]) == pytest.approx(wanted / wanted[-1], abs=0.003)
    assert (light[0] / light[-1] > 0.06) == limited


def test_only_whole_periods_weight_the_bit_planes_correctly():
    with toy_bench(light=0.4) as bench:
        bench.dmd.set_mode("video_pattern")
        bench.display.show(flat(128))
        bench.clock.sleep(0.1)
        whole, partial = (np.array([level(bench, periods=periods) for _ in range(10)]) for periods in (2, 1.5))
    assert whole.std() / whole.mean() < 0.002
    assert partial.std() / partial.mean() > 0.1


def test_an_exposure_across_a_swap_blends_after_the_hidden_delay():
    with toy_bench(delay_frames=2.5, light=0.15) as bench:
        black, white = level(bench, flat(0), 5), level(bench, flat(255), 5)
        log = bench.rig.record_truth()
        bench.display.show(flat(0))  # the white stays on the mirrors for half of the exposure
        assert (level(bench, periods=5) - black) / (white - black) == pytest.approx(0.5, abs=0.02)
    (truth,) = log.by_frame_id.values()
    assert truth.shares == pytest.approx({key(flat(255)): 0.5, key(flat(0)): 0.5}, abs=0.02)


@pytest.mark.parametrize("refresh_hz", [60, 59.94])
def test_the_two_clocks_drift_and_each_refresh_triggers(refresh_hz):
    with toy_bench(clock_ppm=500, refresh_hz=refresh_hz) as bench:
        log = bench.rig.record_truth()
        bench.dmd.set_mode("video_pattern")
        bench.camera.configure(CameraSettings(roi=PATCH, exposure_us=15_100, trigger="line"))
        bench.camera.start()
        images = np.array([flat(grey, 64) for grey in range(1, 51)])
        bench.display.play(images, [1] * 50)
        frames = [bench.camera.grab(1) for _ in range(56)]
    assert (frames[-1].camera_time_s - frames[0].camera_time_s) * refresh_hz / 55 == pytest.approx(1.0005, abs=4e-5)
    shares = [log.of_pixels(frame.pixels).shares for frame in frames]
    first = shares.index({key(images[0]): 1.0})
    assert shares[first : first + 50] == [{key(image): 1.0} for image in images]


@pytest.mark.parametrize(("mode", "cable"), [("video", True), ("video_pattern", False)])
def test_no_trigger_in_video_mode_or_without_the_cable(mode, cable):
    with toy_bench(trigger_cable=cable) as bench:
        bench.dmd.set_mode(mode)
        bench.camera.configure(CameraSettings(roi=PATCH, exposure_us=100, trigger="line"))
        bench.camera.start()
        with pytest.raises(FrameTimeout):
            bench.camera.grab(1)


@pytest.mark.parametrize("electrons", [4, 30, 5000])
def test_the_noise_is_poisson_plus_read_noise(electrons):
    sensor = Sensor(0, np.random.default_rng(0), draw_hidden(SimulatedSettings()).rough, monochrome=False)
    roi = Roi(x=0, y=0, width=600, height=600)
    first, second = (
        sensor.electrons(np.zeros((600, 600), np.float32), 1, electrons / WHITE_E_PER_S, 0, roi) for _ in "12"
    )
    assert first.mean() == pytest.approx(electrons, rel=0.01)
    assert first.var() == pytest.approx(electrons + 9, rel=0.01)
    assert stats.skew(first.ravel()) == pytest.approx(electrons / (electrons + 9) ** 1.5, abs=0.015)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.01


def test_a_blocked_beam_leaves_the_hot_pixels():
    with toy_bench(light=0) as bench:
        pixels = shoot(bench, flat(255), 2, None).pixels
        assert set(map(tuple, np.argwhere(pixels > 100)[:, ::-1])) == set(map(tuple, bench.rig.sensor.hot_pixels))


@pytest.mark.parametrize("coherence", [0, 0.5])
def test_coherent_light_breaks_superposition_but_not_grey(coherence):
    squares = (np.indices((256, 256)) // 2).sum(axis=0) % 2
    with toy_bench(state="obscured", coherence=coherence) as bench:
        bench.dmd.set_mode("video_pattern")
        images = (255 * squares, 255 - 255 * squares, flat(100), flat(255), flat(0))
        one, other, grey, white, black = (level(bench, image.astype(np.uint8), 3) for image in images)
    assert (one + other - 2 * black) / (white - black) == pytest.approx(1 - coherence / 2, abs=0.01)
    assert (grey - black) / (white - black) == pytest.approx(100 / 255, abs=0.005)


def test_a_ghost_appears_opposite_the_image():
    image = flat(0)
    image[:100, :100] = 255
    with toy_bench(rotation_deg=0, mirrored=False) as bench:
        ghost, clear = (Roi(x=1032, y=y, width=48, height=48) for y in (672, 496))
        excess = [level(bench, image, 20, roi=roi) - level(bench, flat(0), 20, roi=roi) for roi in (ghost, clear)]
        assert (excess[0] - excess[1]) / (20 * level(bench, flat(255))) == pytest.approx(0.004, rel=0.25)


def test_the_led_warms_up():
    with toy_bench(led_on_s=0) as bench:
        cold = level(bench, flat(255))
        bench.clock.sleep(1200)
        assert cold / level(bench) == pytest.approx(1.03, abs=0.003)


def test_an_image_off_the_sensor_is_cut_or_absent():
    with toy_bench(centre_px=(0, 608), rotation_deg=0) as bench:
        lit = (shoot(bench, flat(255), 1, None).red > 1500).sum()
        assert lit == pytest.approx((128 * 1.168) ** 2 / 2, rel=0.06)
        assert level(bench) < 20


def test_the_operator_reads_dials_to_a_quarter_degree_and_counts_turns():
    with toy_bench({"metasurface_fixed": True, "mounts": {"LP1": {"driver": "ell14"}}}) as bench:
        bench.operator.ask(TurnTo("LP2", 10.1))
        bench.operator.ask(TurnBy("LP2", -20.3))
        assert bench.mounts["QWP1"].turn_to(33.3) == 33.25
        bench.mounts["LP1"].turn_to(12.34)
        dials_deg = bench.rig.setup.dials_deg
        assert (dials_deg["LP2"], dials_deg["QWP1"], bench.rig.operator.turns) == (349.75, 33.25, 3)
        assert dials_deg["LP1"] == pytest.approx(12.34, abs=0.1)
        with pytest.raises(LabError, match="must not be moved"):
            bench.operator.ask(Place("metasurface", False))


def test_the_operator_maximises_the_score_that_it_is_given():
    stripes = np.tile(np.repeat(np.uint8([0, 255]), 4), (256, 32))
    with toy_bench(defocus_px=2.3, decentre=(0.5, -0.3)) as bench:
        bench.display.show(stripes)
        bench.operator.ask(Adjust("focus", "", lambda: {"contrast": shoot(bench).red.std()}))
        assert abs(bench.rig.setup.defocus_px) < 0.25
        bench.operator.ask(Place("metasurface", True))
        bench.operator.ask(TurnBy("LP2", 90))
        bench.operator.ask(Adjust("centring", "", lambda: {"light": level(bench, flat(255), 3)}))
        assert math.hypot(*bench.rig.setup.decentre) < 0.1


def test_dials_and_time_are_kept_between_connections_but_not_after_a_change_of_seed():
    with toy_bench() as bench:
        bench.operator.ask(TurnTo("QWP2", 77))
        bench.operator.ask(Place("LP1", False))
        setup = bench.rig.setup
        bench.clock.sleep(1000)
        shoot(bench)
        with toy_bench() as after_a_kill:  # the first was never closed
            assert after_a_kill.rig.setup == setup
            assert after_a_kill.clock.now_s() > bench.clock.now_s()
    with toy_bench(seed=9) as other:
        assert "LP1" in other.rig.setup.inserted


def test_the_same_seed_gives_the_same_frames(tmp_path_factory, monkeypatch):
    frames = []
    for _ in range(2):
        monkeypatch.chdir(tmp_path_factory.mktemp("bench"))
        with toy_bench() as bench:
            frames.append(shoot(bench, flat(99)).pixels)
    assert np.array_equal(*frames)


def test_a_plain_screen_shows_video():
    with toy_bench({"dmd": {"driver": "plain"}}) as bench:
        assert bench.dmd.modes == ("video",)
        assert level(bench, flat(255)) > 2500
