"""The video delay and the triggered exposure, on benches with a noisy LED, weak light and real faults."""

from contextlib import contextmanager

import numpy as np
import pytest

from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.timing import measure_timing
from labcapture_calibration.measurements.trigger import measure_trigger
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.record import Framing
from labcapture_calibration.session import blank_calibration
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.simulated.genicam_nodes import Spec
from toy_bench import REGION, toy_bench

CORNERS = np.array([(0, 0), (64, 0), (64, 64), (0, 64)]) - 0.5


@contextmanager
def probed(periods=1, **simulated):
    """A small image whose place is taken from the bench, so that no other step has to run."""
    with toy_bench({"image_px": 64, "mirrors_per_pixel": 8}, **simulated) as bench:
        geometry = Geometry.from_corners(bench.rig.image_to_camera(CORNERS), 64)
        calibration = blank_calibration(bench).replace(framing=Framing(geometry=geometry, roi=REGION))
        with Probe(bench, calibration, Progress()) as probe:
            yield probe, Observation(View(REGION, periods), 3000, 32, saturated=False)


def test_a_noisy_led_and_vibration_give_no_false_failure_and_an_honest_uncertainty():
    errors = []
    for seed in range(6):
        with probed(seed=seed, led_noise=0.01 + 0.02 * (seed % 2), vibration_px=0.5) as (probe, observed):
            result, true_s = measure_timing(probe, observed), probe.bench.rig.hidden.delay_s
            assert (result.status, 0.004 < probe.calibration.timing.settle_s - true_s < 0.012) == ("ok", True)
            errors.append(abs(result.values[0].value - true_s * 1e3) / result.values[0].uncertainty)
    assert (max(errors) < 2, np.median(errors) > 0.3) == (True, True), errors


def test_a_delay_that_jumps_by_a_refresh_fails_and_is_waited_for(monkeypatch):
    with probed(led_noise=0.01, delay_frames=1.3) as (probe, observed):
        swap, random = probe.swap, np.random.default_rng(0)

        def sometimes_late(pattern, level=255):
            return swap(pattern, level) - probe.period_s * random.integers(2)

        monkeypatch.setattr(probe, "swap", sometimes_late)
        result = measure_timing(probe, observed)
        assert (result.status, "unsteady" in result.detail) == ("failed", True)
        assert probe.calibration.timing.settle_s > 2.3 * probe.period_s


def test_light_too_weak_to_time_is_unclear_and_blocks_nothing():
    with probed(light=2e-6) as (probe, observed):
        assert measure_timing(probe, observed).status == "unclear"
        assert probe.calibration.timing.settle_s == 0.4


@pytest.mark.parametrize(
    ("simulated", "unreported_us", "status", "words"),
    [
        ({"led_noise": 0.03, "ripple": 0.3}, 0, "ok", "covers its whole pattern"),
        ({"refresh_hz": 120}, 100, "ok", "covers its whole pattern"),
        (
            {"led_noise": 0.01},
            500,
            "failed",
            "misses 0.7% of the light, so grey levels are uneven. The camera opens too late",
        ),
        ({}, -500, "failed", "closes too early"),
        ({"light": 3e-4}, 0, "unclear", "cannot tell"),
        ({"trigger_cable": False}, 0, "skipped", "No trigger pulses"),
    ],
)
def test_the_triggered_exposure_is_checked(simulated, unreported_us, status, words):
    with probed(**simulated) as (probe, observed):
        probe.bench.rig.ace2.nodes.unreported_delay_us = unreported_us
        result = measure_trigger(probe, observed)
        assert (result.status, words in result.detail) == (status, True), result
        assert probe.bench.rig.board.mirrors.showing == "video"
        probe.red(observed.view, probe.white)  # the camera is the probe's again


@pytest.mark.parametrize(("max_us", "status"), [(1e4, "ok"), (1e3, "warning")])
def test_a_camera_that_cannot_delay_its_exposure_even_after_a_later_pulse_gets_a_warning(max_us, status):
    with probed() as (probe, observed):
        probe.bench.rig.ace2.nodes.specs["TriggerDelay"] = Spec(0.0, limits=(0.0, max_us), selector="TriggerSelector")
        assert measure_trigger(probe, observed).status == status
