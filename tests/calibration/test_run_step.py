import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from labcapture.bench import connect
from labcapture.calibrate import calibrate, calibration_report
from labcapture.optics.psf_file import read_psf
from labcapture_calibration.ensure import ensure_calibrated
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.record import load_calibration
from labcapture_calibration.results import Picture, Plot, StepResult, StepStarted, Value
from labcapture_calibration.steps import STEPS
from labcapture_calibration.store import latest_calibration, latest_folder
from labcapture_hardware.base.errors import BenchError, InputError
from labcapture_hardware.base.progress import Progress

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "calibration"
GUIDED = [name for name in STEPS if name != "leak-source"]
CORNERS = np.array([(0, 0), (256, 0), (256, 256), (0, 256)]) - 0.5


class Watcher(Progress):
    def __init__(self):
        super().__init__()
        self.kinds = set()

    def show(self, view):
        self.kinds.add(type(view))


def test_the_guided_calibration_takes_an_unaligned_bench_to_a_checked_one(bench_file):
    watcher = Watcher()
    with connect(bench_file(seed=3, aligned=False, defocus_px=3, decentre=(0.3, 0.1), led_on_s=0)) as bench:
        outcome = calibrate(bench, progress=watcher)
        rig = bench.rig
        assert outcome.passed, str(outcome)
        assert outcome.results == tuple(outcome.calibration.results[name] for name in GUIDED)
        assert all(
            result.values and (result.plots or result.code.startswith(("trigger", "proof")))
            for result in outcome.results
        )
        assert all(any(value.uncertainty for value in result.values) for result in outcome.results)
        assert [result.code for result in outcome.results if None in (result.value, result.limit)] == ["handedness"]
        assert not any(result.remedy or result.command for result in outcome.results)
        assert outcome.calibration.polarisation.handedness_swapped
        assert rig.beams.as_designed > 100 * rig.beams.opposite
        assert rig.operator.turns <= 40
        assert abs(rig.setup.defocus_px) < 0.3
        assert np.hypot(*rig.setup.decentre) < 0.15
        assert watcher.kinds == {StepStarted, Plot, Picture, StepResult}

        turns = rig.operator.turns
        ensure_calibrated(bench, "obscured", "video_pattern")
        assert rig.operator.turns == turns
        ensure_calibrated(bench, "reference", "video")
        assert rig.setup.dials_deg == outcome.calibration.polarisation.readings("reference")
    page = calibration_report(bench.folder).read_text(encoding="utf-8")
    assert "Simulated bench" in page
    assert all(STEPS[name].title in page for name in GUIDED)
    assert "% of the light (limit: at most 1)" in page
    assert page.count("(limit: ") >= len(GUIDED)
    assert page.count("<img") == sum(len(result.plots) for result in outcome.results)
    assert read_psf(latest_folder(bench.folder) / "psf.npy") == pytest.approx(outcome.calibration.psf, abs=1e-6)


def test_the_first_failed_check_gives_a_result_its_number_and_remedy():
    def result(drift, noise):
        return StepResult.of(
            "warmup",
            "Measured.",
            Value(name="minutes", value=3),
            Value(name="drift", value=drift, uncertainty=0.1, unit="%").check("Wait.", "wait", low=-2, high=2),
            Value(name="noise", value=noise).check("Add light.", high=5),
        )

    def summary(found):
        return found.status, found.value, found.uncertainty, found.limit, found.unit, found.remedy, found.command

    assert summary(result(1, 5)) == ("ok", 1, 0.1, 2, "%", "", "")
    assert summary(result(1, 6)) == ("failed", 6, None, 5, "", "Add light.", "")
    assert summary(result(-3, 6)) == ("failed", -3, 0.1, -2, "%", "Wait.", "wait")
    assert [value.value for value in result(1, 6).values] == [3, 1, 6]


def test_the_wrong_handedness_is_reported_and_corrected_without_dial_readings(bench_file):
    with connect(bench_file()) as bench:
        for dial in ("QWP1", "QWP2"):
            bench.rig.turn(dial, bench.rig.setup.dials_deg[dial] + 90)
        outcome = calibrate(bench, "match")
        match = outcome.results[-1]
        assert (match.passed, match.command) == (False, "labcapture calibrate handedness")
        assert match.value > match.limit
        assert f"FAIL  Match to the design: {match.detail}\n" in str(outcome)
        assert f"(limit: at most {match.limit:.4g})\n      {match.advice}" in str(outcome)
        page = calibration_report(bench.folder).read_text(encoding="utf-8")
        assert "Needs attention:</b> Match to the design." in page
        assert match.command in page
        assert "Not run: warmup, " in page
        assert calibrate(bench, "handedness").calibration.psf_match.handedness == 1
        assert bench.rig.beams.as_designed > 100 * bench.rig.beams.opposite


def test_with_no_design_the_handedness_cannot_be_determined(bench_file):
    with connect(bench_file({"design": None})) as bench:
        assert "cannot be determined" in calibrate(bench, "handedness").results[-1].detail
        with pytest.raises(InputError, match="design"):
            calibrate(bench, "match")


@pytest.mark.parametrize(
    ("truths", "step", "named"),
    [
        ({"limited_range": True}, "response-video", "limited range"),
        ({"ripple": 0.2}, "response-video", "flickers"),
        ({"coherence": 0.2}, "superposition", "diffuser"),
    ],
)
def test_a_poor_measurement_fails_with_its_cause_and_remedy(bench_file, truths, step, named):
    with connect(bench_file({"image_px": 128}, state="reference", **truths)) as bench:
        result = calibrate(bench, step).results[-1]
    assert (result.code, result.passed) == (step, False)
    assert result.remedy
    assert "labcapture" not in result.remedy
    assert result.value > result.limit
    assert named in result.detail + result.remedy


@pytest.mark.parametrize("state", ["obscured", "reference"])
def test_a_bench_far_from_focus_is_reported_and_can_be_focused(bench_file, state):
    with connect(bench_file(defocus_px=-12, state=state)) as bench:
        with pytest.raises(BenchError, match="out of focus"):
            calibrate(bench, "geometry")
        assert calibrate(bench, "focus").passed
        assert abs(bench.rig.setup.defocus_px) < 0.3


def test_hot_pixels_are_found_on_the_whole_sensor(bench_file):
    with connect(bench_file()) as bench:
        found = calibrate(bench, "dark").calibration.hot_pixels
        assert set(map(tuple, found)) == set(map(tuple, bench.rig.sensor.hot_pixels))


def test_a_manual_roi_needs_no_sharp_state_and_cannot_hide_a_leak(bench_file):
    with connect(bench_file({"image_px": 128}, leak=0.05)) as bench:
        corners = bench.rig.image_to_camera((CORNERS + 0.5) / 2 - 0.5)
        assert not calibrate(bench, "roi", geometry=Geometry.from_corners(np.roll(corners, 1, axis=0), 128)).passed
        with pytest.raises(BenchError, match="leak cannot be measured"):
            ensure_calibrated(bench, "obscured", "video")
        assert calibrate(bench, "roi", geometry=Geometry.from_corners(corners.round(), 128)).passed
        calibration = ensure_calibrated(bench, "obscured", "video", accept=["leak"])
        assert calibration.leak == pytest.approx(0.05, abs=0.012)
        assert calibration.geometry.corners == pytest.approx(corners.round())
        assert bench.rig.operator.turns == 0


def test_one_step_measures_a_moved_geometry_again(bench_file):
    with connect(bench_file(state="reference")) as bench:
        calibrate(bench, "geometry")
        assert calibrate(bench, "check").passed
        bench.rig.change(bump_px=(5.0, 0.0))
        assert not calibrate(bench, "check").passed
        calibration = calibrate(bench, "exposure").calibration
        assert calibration.geometry.corners == pytest.approx(bench.rig.image_to_camera(CORNERS), abs=0.1)


def test_the_command_runs_steps_and_reports_mistakes(cli):
    status, printed = cli("calibrate", "state", "--bench", "simulated")
    assert (status, "obscured state" in printed, "Simulated bench" in printed) == (0, True, True)
    assert "pass  Bench state: " in printed
    status, printed = cli("calibrate", "timing", "--bench", "simulated", "--json")
    answer = json.loads(printed[printed.index("{") : printed.rindex("}") + 1])
    assert (status, answer["passed"]) == (0, True)
    assert "timing" in [step["step"] for step in answer["steps"]]
    keys = "step passed summary remedy values status title command value uncertainty limit unit"
    assert set(answer["steps"][-1]) == set(keys.split())
    assert Path(answer["report"]).is_file()
    assert cli("calibrate", "roi", "--box", 800, 500, 300, 300, "--bench", "simulated")[0] == 1

    for arguments, named in [
        (["fokus"], "Did you mean `focus`"),
        (["roi", "--bench", "simulated"], "--box or --corners"),
        (["roi", "--box", 1, 1, 0, 0, "--bench", "simulated"], "corners"),
        (["sweep"], "--element"),
        (["auto"], "bench.yaml"),
        (["report", "--bench", "simulated-faulty"], "no calibration"),
    ]:
        status, printed = cli("calibrate", *arguments)
        assert (status, named in printed) == (2, True), printed


def test_the_command_fits_a_sweep(cli):
    rows = [f"{angle},{1e-3 + np.sin(np.radians(angle - 31)) ** 2}" for angle in range(0, 180, 10)]
    Path("sweep.csv").write_text("\n".join(["angle_deg,power", *rows]), encoding="utf-8")
    status, printed = cli("calibrate", "sweep", "sweep.csv", "--element", "polarizer", "--json")
    assert (status, json.loads(printed)["null_deg"]) == (0, pytest.approx(31, abs=0.01))
    assert "Null at 31.00° ± 0.01°" in cli("calibrate", "sweep", "sweep.csv", "--element", "polarizer")[1]


def test_a_version_1_calibration_loads_completely():
    calibration = load_calibration(FIXTURE)
    assert (calibration.version, calibration.simulated, calibration.geometry.image_px) == (2, True, 64)
    assert len(calibration.results) == 19
    for light in calibration.light.values():
        assert light.dark.shape == (light.roi.height, light.roi.width)
        assert light.witness.std() > 0
    assert calibration.light["obscured"].roi == calibration.roi
    assert calibration.response["video"].light[128] == pytest.approx(0.22, abs=0.01)
    assert calibration.response["video_pattern"].levels_left > 200
    assert calibration.hot_pixels.shape == (400, 2)
    assert calibration.illumination_map().mean() == pytest.approx(1, abs=0.01)
    assert calibration.psf.sum() == pytest.approx(1)
    assert 0 < calibration.timing.delay_s < calibration.timing.settle_s
    assert calibration.psf_match.handedness == 1
    assert len(calibration.polarisation.readings("reference")) == 4
    assert calibration.results["psf"].plots[0].pixels().shape == calibration.psf.shape


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.parametrize("fixture", [FIXTURE, FIXTURE.with_name("run") / "calibration"])
def test_every_version_1_result_is_migrated_completely(fixture, failed):
    file = shutil.copytree(fixture, Path("copy")) / "calibration.yaml"
    stored = yaml.load(file.read_bytes(), yaml.CSafeLoader)
    if failed:  # every step of the fixtures passed
        stored["results"]["leak"].update(passed=False, remedy="Align the polarisers.")
        file.write_text(yaml.safe_dump(stored, sort_keys=False), encoding="utf-8")
    results = load_calibration("copy").results
    assert list(results) == list(stored["results"])
    for name, old in stored["results"].items():
        new = results[name]
        assert (new.code, new.title, new.status) == (name, STEPS[name].title, "ok" if old["passed"] else "failed")
        assert (new.detail, new.remedy) == (old["summary"], old["remedy"])
        assert [value.model_dump(exclude={"low", "high", "status"}) for value in new.values] == old["values"]
        plots = [{key: part for key, part in plot.items() if key != "log_y"} for plot in old["plots"]]
        assert [plot.model_dump(mode="json") for plot in new.plots] == plots


def test_a_step_on_a_version_1_calibration_stores_version_2():
    run = FIXTURE.with_name("run")
    old = load_calibration(run / "calibration")
    with connect(run / "bench.yaml") as bench:
        shutil.copytree(run / "calibration", bench.folder / "calibrations" / "0001_2027-01-01_120000")
        assert calibration_report(str(bench.folder)).is_file()
        stored = calibrate(bench, "linearity").calibration
    assert (latest_folder(bench.folder) / "calibration.yaml").read_text(encoding="utf-8").startswith("version: 2\n")
    loaded = latest_calibration(str(bench.folder))
    assert loaded.model_dump() == stored.model_dump()
    assert (
        loaded.results
        == stored.results
        == old.results | {name: stored.results[name] for name in ("led-noise", "linearity")}
    )
    assert loaded.results["linearity"].limit == 1
    np.testing.assert_array_equal(loaded.psf, old.psf)
    np.testing.assert_array_equal(loaded.light["obscured"].witness, old.light["obscured"].witness)


def test_a_newer_damaged_or_half_written_calibration_is_detected(working_folder):
    first = shutil.copytree(FIXTURE, working_folder / "calibrations" / "0001_2027-01-01_120000")
    second = shutil.copytree(FIXTURE, working_folder / "calibrations" / "0002_2020-01-01_120000")
    assert latest_folder(working_folder) == second
    (second / "arrays.npz").write_bytes((first / "arrays.npz").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        latest_calibration(working_folder)
    (second / "calibration.yaml").write_text("version: 3\nnew: 1", encoding="utf-8")
    with pytest.raises(InputError, match="format version 3"):
        latest_calibration(working_folder)
    (second / "calibration.yaml").unlink()
    assert latest_folder(working_folder) == first
