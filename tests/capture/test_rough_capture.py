"""Capture with a noisy LED, a shaking table, keystone, a hot spot and dust."""

import math
import shutil
from contextlib import chdir

import numpy as np
import pytest

from capture_tools import in_blocks
from labcapture.bench import load_bench
from labcapture.capture.proof.drift import ShiftFilter
from labcapture.capture.run import Run
from labcapture.data.samples import build_sample_set
from label_audit import audited_capture


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A folder with a set, in which the runs share one calibration."""
    folder = tmp_path_factory.mktemp("rough")
    build_sample_set(folder / "set", 60, size_px=128)
    return folder


@pytest.mark.parametrize("sequence", ["paper", "burst", "stepped"])
def test_a_rough_bench_loses_no_image_and_its_noise_is_not_taken_for_drift(sequence, shared):
    bench = load_bench("simulated-rough").with_simulated(led_noise=0.01, vibration_px=0.5, light=0.5)
    bench = bench.model_copy(update={"image_px": 128, "design": None})
    with chdir(shared):
        shutil.rmtree("run", ignore_errors=True)
        audit = audited_capture(in_blocks(sequence, 20), "set", bench, "run")
        with Run("run") as run:
            assert not [event.text for event in run.index.events() if event.kind in ("optics", "relearnt")]
    assert (audit.summary.complete, audit.wrong) == (True, 0)
    before, after = audit.light_spreads
    assert after < before
    assert not np.any(audit.shifts_px)


@pytest.mark.parametrize("interval_s", [1.5, 20])
def test_a_small_lasting_shift_is_followed_through_vibration_which_is_itself_ignored(interval_s):
    rng, follower, shift_px = np.random.default_rng(0), ShiftFilter(0.5), (0.0, 0.0)

    def follow(true_px, start_s, end_s):
        nonlocal shift_px
        for time_s in np.arange(start_s, end_s, interval_s):
            measured = true_px + 0.5 * np.sin(time_s / 3 + np.arange(2)) + rng.normal(0, 0.35, 2)
            shift_px = follower.update(shift_px, tuple(measured), time_s)
            yield shift_px

    assert not np.any(list(follow((0, 0), 0, 1800)))
    assert math.dist(list(follow((1.5, 0), 1800, 2200))[-1], (1.5, 0)) < 0.75
