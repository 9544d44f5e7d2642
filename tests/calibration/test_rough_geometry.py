"""Warm-up, focus, geometry, centring and the check, on benches that shake, flicker, and have keystone and a hot spot.

benchmarks/rough_geometry.py is the long version.
"""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from labcapture.bench import load_bench
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.image_position import adopt_geometry
from labcapture_calibration.measurements.staleness import check_calibration
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import observe
from labcapture_calibration.probing.tracking import track
from labcapture_calibration.session import blank_calibration
from labcapture_calibration.steps import STEPS
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import open_bench
from labcapture_hardware.limits import Limits
from labcapture_hardware.simulated.scene import COLD_EXCESS, WARM_UP_S
from toy_bench import toy_optics

SIZE_PX = 128
GRID = np.stack(np.meshgrid(*[np.linspace(-0.5, SIZE_PX - 0.5, 9)] * 2), axis=-1)
CORNERS = GRID[[0, 0, -1, -1], [0, -1, -1, 0]]
WORST = {"led_noise": 0.01, "vibration_px": 0.5, "sway_share": 0.5, "keystone": 0.1, "hot_spot": 4, "light": 0.22}


class Idle:
    def ask(self, request):
        pass


@contextmanager
def rough(operator=None, limits=None, **truths):
    config = load_bench("simulated-rough").with_simulated(**WORST | {"state": "reference"} | truths)
    config = config.model_copy(update={"image_px": SIZE_PX, "limits": limits or Limits()})
    with (
        open_bench(config, optics=toy_optics, operator=operator, rehearsal=operator is not None) as bench,
        Probe(bench, blank_calibration(bench), Progress()) as probe,
    ):
        yield probe, bench.rig


def run(probe, step):
    return STEPS[step].measure(probe, observe(probe))


def check(probe):
    return check_calibration(probe, observe(probe), "reference").result


def values(result):
    return {value.name: value for value in result.values}


def test_a_rough_bench_is_located_and_stays_calibrated_until_it_changes():
    with rough() as (probe, rig):
        result = run(probe, "geometry")
        geometry, found = probe.calibration.geometry, values(result)
        error_px = np.linalg.norm(geometry.image_to_camera(GRID) - rig.image_to_camera(GRID), axis=-1).max()
        assert result.status == "ok"
        assert error_px / geometry.scale < min(0.1, 3 * found["uncertainty at the corners"].value)
        assert found["keystone"].value == pytest.approx(10, abs=0.2)
        assert found["vibration"].value == probe.calibration.framing.vibration_px == pytest.approx(0.5, abs=0.05)

        run(probe, "exposure-reference")
        assert check(probe).status == "ok"
        for change, cause in [({"bump_px": (0.0, geometry.scale)}, "moved by"), ({"defocus_px": 3.0}, "focus")]:
            rig.change(**change)
            result = check(probe)
            assert (result.status, cause in result.detail) == ("failed", True)
            rig.change(bump_px=(0.0, 0.0), defocus_px=0.0)
        rig.change(bump_px=(0.45 * geometry.scale, 0.0))
        assert check(probe).status == "unclear"


def test_only_a_table_that_shakes_beyond_the_limit_is_blamed():
    for vibration_px, status in [(0.0, "ok"), (0.15, "warning")]:
        with rough(limits=Limits(max_vibration_px=0.1), vibration_px=vibration_px, sway_share=0) as (probe, _):
            result = run(probe, "geometry")
        assert result.status == status
        assert ("table still" in result.remedy) == ("vibration" in result.detail) == (status == "warning")


@pytest.mark.parametrize(
    ("state", "off_px", "passed"), [("reference", 0, True), ("obscured", 0, True), ("reference", 6, False)]
)
def test_corners_with_keystone_can_be_given_by_hand(state, off_px, passed):
    with rough(state=state, seed=2) as (probe, rig):
        geometry = Geometry.from_corners(rig.image_to_camera(CORNERS) + np.array([off_px, 0]), SIZE_PX)
        assert adopt_geometry(probe, observe(probe), geometry).status == ("ok" if passed else "failed")


@pytest.mark.parametrize("hot_spot_sigma", [0.03, 0.3])
def test_a_hot_spot_does_not_change_the_focus_score(hot_spot_sigma):
    with rough(Idle(), hot_spot=0, dust=0, beam_corner=1, vibration_px=0) as (probe, _):
        clean = values(run(probe, "focus"))
    with rough(Idle(), hot_spot_sigma=hot_spot_sigma) as (probe, rig):
        result = run(probe, "focus")
        assert (result.passed, values(result)["centre"].status, values(result)["corners"].status) == (True, "ok", "ok")
        assert values(result)["centre"].value == pytest.approx(clean["centre"].value, abs=0.04)
        rig.change(defocus_px=2.0)
        result = run(probe, "focus")
    assert (result.status, "out of focus" in result.detail) == ("failed", True)


def test_centring_cannot_tell_unless_the_metasurface_moved():
    for operator, status in [(Idle(), "unclear"), (None, "ok")]:
        with rough(operator, state="obscured", decentre=(0.3, 0.2)) as (probe, rig):
            assert run(probe, "centring").status == status
    assert np.hypot(*rig.setup.decentre) < 0.15


def test_a_noisy_led_is_not_called_warm_before_it_is():
    with rough(led_on_s=0) as (probe, rig):
        result = run(probe, "warmup")
    assert result.status == "ok"
    assert result.uncertainty < 0.06
    assert 6000 * COLD_EXCESS / WARM_UP_S * np.exp(-rig.clock.now_s() / WARM_UP_S) < 0.2


def test_the_uncertainty_of_a_mean_position_holds_for_jitter_and_sway():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(60):
        clock, period_s, phases = VirtualClock(), rng.uniform(1, 25), rng.uniform(0, 7, 2)

        def read(clock=clock, period_s=period_s, phases=phases):
            return 0.5 * np.sin(2 * np.pi * clock.now_s() / period_s + phases) + rng.normal(0, 0.3, 2)

        found = track(read, clock, Progress(), wanted_px=0.05, interval_s=1.0, vibration_px=0.5)
        ratios += list(np.abs(found.mean_px) / found.uncertainty_px)
    assert np.mean(np.array(ratios) < 2) > 0.9
    assert np.median(ratios) > 0.3


@settings(max_examples=25)
@given(st.lists(st.floats(-40, 40), min_size=8, max_size=8))
def test_four_corners_give_the_homography_of_scikit_image(offsets):
    from skimage.transform import estimate_transform

    corners = 2 * CORNERS + 500 + np.reshape(offsets, (4, 2))
    geometry, points = Geometry.from_corners(corners, SIZE_PX), GRID.reshape(-1, 2)
    camera = estimate_transform("projective", CORNERS, corners)(points)
    assert geometry.image_to_camera(points) == pytest.approx(camera, abs=1e-5)
    assert geometry.camera_to_image(camera) == pytest.approx(points, abs=1e-5)


def test_a_stored_geometry_with_no_tilt_is_its_polynomial():
    stored = Geometry.model_validate({"image_px": 2, "terms": [(10, 20), (4, 0), (0, 4), (1, 2)]})
    assert stored.image_to_camera([1.0, 1.5]) == pytest.approx([12.5, 25])
