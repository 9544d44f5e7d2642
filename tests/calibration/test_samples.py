"""Samples are recognised from the light, and each keeps its own obscured state."""

import shutil
from contextlib import chdir, contextmanager
from dataclasses import replace

import numpy as np
import pytest

import labcapture.api as lc
from labcapture_calibration.recognition import recognise_sample
from labcapture_calibration.samples import calibration_of
from labcapture_calibration.store import store_calibration
from labcapture_hardware.base.settings import parse_settings
from labcapture_hardware.bench import open_bench
from toy_bench import Operator, lobes

OPTICS = {"a": lobes(1), "b": lobes(2), "new": lobes(3), "unlisted": lobes(4)}
CONFIG = lc.BenchFile(name="toy", image_px=64, samples={"a": {}, "b": {}, "new": {}}).with_simulated(seed=3)


@contextmanager
def connected(config=CONFIG, optics=OPTICS):
    operator = Operator()
    with open_bench(config, operator=operator, optics=optics, rehearsal=True) as bench:
        operator.rig = bench.rig
        yield bench


def ensure(bench, sample="", **offsets_deg):
    name, finding = recognise_sample(replace(bench, sample=sample, offsets_deg=offsets_deg), lc.Progress())
    return lc.ensure_calibrated(replace(bench, sample=name, offsets_deg=offsets_deg), "obscured", "video"), finding


@pytest.fixture(scope="module")
def _calibrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    with chdir(folder), connected() as bench:
        lc.calibrate(bench, "polarisation")
        for name in "ab":
            ensure(bench, name)
    return folder


@pytest.fixture
def bench(_calibrated, working_folder):
    """`a` and `b` are calibrated, and `b` is in the beam."""
    shutil.copytree(_calibrated / ".labcapture", working_folder / ".labcapture")
    with connected() as bench:
        yield bench


def test_a_swap_asks_once_and_measures_nothing_again(bench):
    before, began_s = lc.latest_calibration(bench.folder, "a"), bench.clock.now_s()
    calibration, finding = ensure(bench, "a")
    assert bench.operator.asked == [lc.Place("metasurface", True, "a")]
    assert (calibration.sample, finding.status, bench.rig.setup.sample) == ("a", "ok", "a")
    assert np.array_equal(calibration.psf, before.psf)
    assert lc.latest_calibration(bench.folder).sample == "b"  # nothing new was stored
    assert lc.latest_calibration(bench.folder).geometry == before.geometry
    assert bench.clock.now_s() - began_s < 30


def test_a_swap_by_hand_is_recognised_with_no_request(bench):
    for name in "aba":
        bench.rig.swap(name)
        assert recognise_sample(bench, lc.Progress())[0] == name
    assert not bench.operator.asked


@pytest.mark.parametrize(
    ("in_beam", "named", "cause"),
    [
        ("b", "a", "is that of the sample b, not of a"),
        ("b", "new", "is that of the sample b, not of new"),
        ("unlisted", "b", "is not that of the sample b"),
        ("unlisted", "", "not that of any sample"),
    ],
)
def test_another_sample_is_never_taken_for_the_named_one(bench, in_beam, named, cause):
    bench.rig.swap(in_beam)
    bench.operator.idle = True
    with pytest.raises(lc.BenchError, match=cause):
        ensure(bench, named)
    assert len(bench.operator.asked) == 2 * bool(named)


def test_a_sample_in_another_seat_is_calibrated_again_alone(bench):
    before = lc.latest_calibration(bench.folder, "a")
    bench.rig.change(seat_deg=70)
    calibration, finding = ensure(bench, "a")
    assert finding.status == "ok"
    assert calibration.geometry == before.geometry
    assert not np.array_equal(calibration.psf, before.psf)
    assert bench.operator.asked == [lc.Place("metasurface", True, "a")]


def test_a_bumped_camera_is_still_an_outdated_calibration(bench):
    bench.rig.change(bump_px=(5, 0))
    with pytest.raises(lc.GateFailed, match="moved"):
        ensure(bench, "b")
    assert not bench.operator.asked


def test_of_two_that_look_alike_the_light_cannot_tell(bench):
    twin = lc.latest_calibration(bench.folder, "b").replace(sample="new")
    store_calibration(bench.folder, twin)
    with pytest.raises(lc.BenchError, match="cannot tell which is in the beam: b or new"):
        ensure(bench)
    bench.operator.idle = True
    _, finding = recognise_sample(replace(bench, sample="new"), lc.Progress())
    assert (finding.status, len(bench.operator.asked)) == ("unclear", 1)


def test_a_new_geometry_outdates_every_sample(bench):
    lc.calibrate(bench, "geometry")
    for name in "ab":
        assert "psf" not in calibration_of(CONFIG, bench.folder, name).results


def test_an_offset_is_no_outdated_calibration_and_is_turned_back_for_the_next_capture(bench):
    null_deg = bench.rig.setup.dials_deg["LP2"]
    for _ in range(2):
        calibration, _ = ensure(bench, "b", LP2=40.1)
        assert calibration.dials_deg("obscured") == bench.rig.setup.dials_deg
        assert calibration.leak == pytest.approx(bench.rig.kernel.sharp_share, rel=0.2)
        assert [(one.code, one.status) for one in calibration.findings("obscured", "video")] == [("leak", "warning")]
    assert ensure(bench, "b")[0].dials_deg("obscured")["LP2"] == null_deg
    assert bench.operator.asked == [lc.TurnTo("LP2", (null_deg + 40) % 360), lc.TurnTo("LP2", null_deg)]


def test_a_turn_that_was_confirmed_but_not_made_is_a_finding(bench):
    bench.operator.idle = True
    assert ensure(bench, "b", LP2=30)[0].results["offset"].status == "unclear"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("design: example\nsamples: {a: }", "none for the bench"),
        ("samples: {a: , A: }", "letter case"),
        ("samples: {../a: }", "names a folder"),
        ("metasurface_fixed: true\nsamples: {a: , b: }", "only one sample"),
    ],
)
def test_a_wrong_list_of_samples_is_refused(text, cause):
    with pytest.raises(lc.InputError, match=cause):
        parse_settings(f"name: lab\n{text}", lc.BenchFile)
