import cv2
import numpy as np
import pytest
from scipy.signal import fftconvolve
from skimage import data
from skimage.registration import phase_cross_correlation

from labcapture.bench import connect
from labcapture.calibrate import calibrate, predicted_psf
from labcapture_calibration.ensure import GateFailed, ensure_calibrated
from labcapture_calibration.fitting.registration import Pose
from labcapture_calibration.rectify import Rectifier
from labcapture_calibration.store import latest_calibration, latest_folder
from labcapture_hardware.base.errors import BenchError, Cancelled
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import open_bench
from labcapture_hardware.devices import CLIPPING_DN, CameraSettings
from toy_bench import lobes

PHOTO = cv2.resize(data.gravel(), (256, 256), interpolation=cv2.INTER_AREA)
SMALL = {"image_px": 128}  # for tests in which the size is not the point


def geometry_error_px(calibration, rig, shifted=False):
    grid = np.stack(np.meshgrid(*[np.linspace(0, calibration.geometry.image_px - 1, 16)] * 2), axis=-1)
    error = calibration.geometry.image_to_camera(grid) - rig.image_to_camera(grid, shifted)
    return np.sqrt((error**2).sum(axis=-1).mean()) / calibration.geometry.scale


def response_error(calibration, rig, mode):
    true = rig.response(mode)
    return np.abs(calibration.response[mode].light - (true - true[0]) / (true[-1] - true[0])).max()


def capture(bench, calibration, state, image):
    light = calibration.light[state]
    exposure_us = light.exposure_periods * 1e6 / bench.display.refresh_hz
    bench.camera.configure(CameraSettings(roi=calibration.roi, exposure_us=exposure_us))
    bench.camera.start()
    bench.display.show(calibration.response["video"].inverse[image])
    bench.clock.sleep(calibration.timing.settle_s)
    bench.camera.trigger()
    red = bench.camera.grab(20).red - light.dark[0::2, 0::2]
    return Rectifier(calibration.geometry, calibration.roi, calibration.hot_pixels, 256)(red)


@pytest.mark.parametrize(("mode", "truths"), [("video", {}), ("video_pattern", {"seed": 2, "refresh_hz": 59.94})])
def test_a_first_calibration_finds_the_ground_truth(bench_file, mode, truths):
    config = bench_file(**truths)
    with connect(config) as bench:
        calibration = ensure_calibrated(bench, "obscured", mode, predicted_psf=predicted_psf(config))
        rig, hidden, match = bench.rig, bench.rig.hidden, calibration.psf_match
        assert all(result.status == "ok" and result.values for result in calibration.results.values())
        assert not calibration.flat["obscured"].gain.size  # a clean sensor needs no correction
        assert geometry_error_px(calibration, rig) < 0.1
        assert response_error(calibration, rig, mode) < 0.01
        assert calibration.timing.delay_s == pytest.approx(hidden.delay_s, abs=2e-3)
        assert calibration.leak == pytest.approx(rig.kernel.sharp_share, abs=2e-3)
        assert (match.handedness, match.mirrored) == (1, hidden.psf_mirrored)
        assert match.turn_deg == pytest.approx(hidden.psf_turn_deg, abs=2)
        assert match.shift_px == pytest.approx(hidden.shift_px, abs=0.7)
        true_light = rig.imaging.illumination((256, 256))
        assert np.abs(calibration.illumination_map() - true_light / true_light.mean()).max() < 0.02
        assert rig.operator.turns == 2

        true_psf = Pose(1, 0, False, hidden.shift_px).apply(rig.kernel.taps / rig.kernel.throughput, 511)
        scene = data.camera()[::2, ::2] / 255
        assert np.std(fftconvolve(scene, calibration.psf - _middle(true_psf, calibration.psf), "same")) < 0.005
        beyond = fftconvolve(np.ones((256, 256)), true_psf)[255:-255, : 255 - calibration.halo_px]
        assert 0.002 < beyond.mean(axis=0).max() < 0.02  # the ROI covers the halo, and no more


def _middle(psf, like):
    cut = (len(psf) - len(like)) // 2
    return psf[cut:-cut, cut:-cut]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation_deg", [0, 45, 133])
def test_a_reference_capture_is_aligned_with_its_source(bench_file, rotation_deg, mirrored):
    with connect(bench_file(rotation_deg=rotation_deg, mirrored=mirrored, state="reference")) as bench:
        calibration = ensure_calibrated(bench, "reference", "video")
        captured = capture(bench, calibration, "reference", PHOTO)
        assert bench.rig.operator.turns == 0
    window = np.outer(*[np.hanning(64)] * 2)
    for y, x in [(0, 0), (0, 192), (192, 0), (192, 192), (96, 96)]:
        patches = [image[y : y + 64, x : x + 64].astype(float) for image in (PHOTO, captured)]
        patches = [(patch - patch.mean()) * window for patch in patches]
        shift = phase_cross_correlation(*patches, upsample_factor=50, normalization=None)[0]
        assert np.hypot(*shift) < 0.25


def test_a_difficult_bench_calibrates(bench_file):
    """No design, a hundredth of the light, a fixed metasurface, and a DMD with no USB."""
    file = {"design": None, "metasurface_fixed": True, "dmd": {"driver": "plain"}}
    with connect(bench_file(file, light=0.01)) as bench:
        calibration = ensure_calibrated(bench, "obscured", "video")
        assert geometry_error_px(calibration, bench.rig, shifted=True) < 0.1
        assert response_error(calibration, bench.rig, "video") < 0.01
        assert calibration.timing.delay_s == pytest.approx(bench.rig.hidden.delay_s, abs=2e-3)
        assert calibration.leak == pytest.approx(bench.rig.kernel.sharp_share, abs=2e-3)
        white = capture(bench, calibration, "obscured", np.full((256, 256), 255, np.uint8))
        assert 0.72 < np.percentile(white, 99) / 4095 < 0.86
    assert calibration.psf_match is None
    assert calibration.psf.sum() == pytest.approx(1)


@pytest.mark.parametrize("mirrors_per_pixel", [1, 2])
def test_a_small_image_on_the_sensor_is_located(bench_file, mirrors_per_pixel):
    with connect(bench_file({"mirrors_per_pixel": mirrors_per_pixel}, state="reference")) as bench:
        assert geometry_error_px(ensure_calibrated(bench, "reference", "video"), bench.rig) < 0.1


def test_light_that_saturates_only_the_reference_state_suits_the_obscured_one(bench_file):
    with connect(bench_file(SMALL, light=3)) as bench:
        calibration = ensure_calibrated(bench, "obscured", "video")
        assert geometry_error_px(calibration, bench.rig) < 0.1
        assert {state: light.exposure_periods for state, light in calibration.light.items()} == {"obscured": 1}


def test_a_stored_calibration_is_used_until_it_is_outdated(bench_file):
    with connect(bench_file()) as bench:
        rig = bench.rig
        first = ensure_calibrated(bench, "obscured", "video")
        folder = latest_folder(bench.folder)
        assert ensure_calibrated(bench, "obscured", "video").created == first.created
        assert (latest_folder(bench.folder), rig.operator.turns) == (folder, 2)

        changes = [
            ({"bump_px": (1.2, 0.0)}, r"moved by 1\.\d px", (0.5, "px")),
            ({"bump_px": (90.0, 40.0)}, "moved", (0.95, "")),
            ({"defocus_px": 3.0}, "focus", (0.88, "of the calibration's")),
            ({"led": 0.3}, "light is 30%", (50, "% of the calibration's")),
            ({"led": 1.6}, "saturated", (CLIPPING_DN, "DN")),
        ]
        for change, cause, limit in changes:
            rig.change(**change)
            with pytest.raises(GateFailed, match=f"outdated: .*{cause}") as caught:
                ensure_calibrated(bench, "obscured", "video")
            finding = caught.value.finding
            assert (finding.code, finding.status, (finding.limit, finding.unit)) == ("stale", "failed", limit)
            assert caught.value.command == "labcapture calibrate auto"
            rig.mend()
            rig.change(defocus_px=0.0)
        rig.change(bump_px=(3.0, 0.0))
        with pytest.raises(BenchError, match="outdated"):
            ensure_calibrated(bench, "reference", "video")
        assert ensure_calibrated(bench, "obscured", "video", accept=["stale"]).created == first.created
        rig.mend()

        reference = ensure_calibrated(bench, "reference", "video")
        assert reference.light["reference"].dark.shape == (first.roi.height, first.roi.width)
        assert "metasurface" not in rig.setup.inserted
        ensure_calibrated(bench, "obscured", "video")
        rig.turn("LP2", rig.setup.dials_deg["LP2"] + 20)
        with pytest.raises(BenchError, match="sharp"):
            ensure_calibrated(bench, "obscured", "video", accept=["stale"])

    for file, truths, cause in [({"camera": {"gain_db": 3}}, {}, "gain_db"), ({}, {"seed": 2}, "camera was")]:
        with connect(bench_file(file, **truths)) as bench, pytest.raises(BenchError, match=f"outdated: {cause}"):
            ensure_calibrated(bench, "obscured", "video")


def test_a_camera_that_was_rotated_is_detected_in_a_new_state(bench_file):
    with connect(bench_file(SMALL, state="reference", rotation_deg=10)) as bench:
        ensure_calibrated(bench, "reference", "video")
    rotated = bench_file(SMALL, rotation_deg=14)
    with connect(rotated) as bench, pytest.raises(BenchError, match=r"outdated: .*rotated by 4"):
        ensure_calibrated(bench, "obscured", "video")


def test_a_leak_stops_a_capture_unless_it_is_accepted(bench_file):
    with connect(bench_file({"design": None}, leak=0.03)) as bench:
        with pytest.raises(GateFailed, match="privacy") as caught:
            ensure_calibrated(bench, "obscured", "video")
        accepted = {}
        calibration = ensure_calibrated(bench, "obscured", "video", accept=["leak"], on_accepted=accepted.__setitem__)
    assert calibration.leak == pytest.approx(0.03, abs=0.006)
    assert list(accepted) == ["leak"]
    for finding in (caught.value.finding, accepted["leak"]):
        assert (finding.code, finding.status, finding.limit, finding.unit) == ("leak", "failed", 1, "% of the light")
        assert finding.value == pytest.approx(3, abs=0.6)
        assert 0 < finding.uncertainty < 0.6
        assert finding.command == "labcapture calibrate leak-source"


def test_a_speckle_of_a_design_that_matches_is_not_blamed_on_the_polarisers(bench_file):
    with connect(bench_file({"design": "lowpass", "image_px": 256}, seed=5)) as bench:
        leak = calibrate(bench, "leak").results[-1]
        assert leak.value > 3 * 100 * bench.rig.hidden.leak
    assert (leak.status, leak.command) == ("unclear", "labcapture calibrate leak-source")


def test_a_strong_leak_does_not_bias_the_match(bench_file):
    with connect(bench_file(leak=0.2)) as bench:
        found = calibrate(bench, "match").calibration
        assert found.psf_match.turn_deg == pytest.approx(bench.rig.hidden.psf_turn_deg, abs=2)


@pytest.mark.parametrize("state", ["reference", "obscured"])
@pytest.mark.parametrize(
    ("truths", "cause"),
    [
        ({"light": 0}, "beam is blocked"),
        ({"light": 12}, "saturated"),
        ({"light": 1000}, "saturated"),
        ({"centre_px": (10, 600)}, "off the sensor"),
        ({"defocus_px": 3}, "out of focus"),
    ],
)
def test_a_faulty_bench_is_reported_and_never_calibrated(bench_file, state, truths, cause):
    with connect(bench_file(state=state, **truths)) as bench:
        with pytest.raises(BenchError, match=cause):
            ensure_calibrated(bench, state, "video")
        assert latest_calibration(bench.folder) is None


def test_a_bench_that_stays_blurred_is_reported(bench_file):
    class Idle:
        def ask(self, request):
            pass

    with connect(bench_file(), operator=Idle(), rehearsal=True) as bench:
        with pytest.raises(BenchError, match="blurred as in the obscured state, but a sharp one is needed"):
            ensure_calibrated(bench, "reference", "video")
        assert latest_calibration(bench.folder) is None


def test_crossed_polarisers_with_no_metasurface_are_not_mistaken_for_the_reference(bench_file):
    with connect(bench_file(SMALL)) as bench:
        bench.rig.place("metasurface", False)
        assert ensure_calibrated(bench, "reference", "video").light["reference"].exposure_periods == 1


def test_lost_frames_and_devices_are_recovered_and_a_cancel_stores_nothing(bench_file):
    class CauseFaults(Progress):
        def start(self, stage, total=None, done=0):
            super().start(stage, total, done)
            if faults:
                bench.rig.cause(faults.pop(), 2.0)

    class CancelAtResponse(Progress):
        def changed(self):
            if "Response" in self.stage:
                self.cancel()

    faults = ["dropped_frame", "incomplete_frame", "lost_lock", "camera_unplugged", "dmd_unplugged", "ignored_trigger"]
    with connect(bench_file(SMALL, state="reference")) as bench:
        with pytest.raises(Cancelled):
            ensure_calibrated(bench, "reference", "video", progress=CancelAtResponse())
        assert latest_calibration(bench.folder) is None
        calibration = ensure_calibrated(bench, "reference", "video", progress=CauseFaults())
        assert not faults
        assert geometry_error_px(calibration, bench.rig) < 0.1
        assert calibration.timing.delay_s == pytest.approx(bench.rig.hidden.delay_s, abs=2e-3)


@pytest.mark.parametrize("state", ["obscured", "reference"])
def test_a_change_of_state_that_failed_halfway_is_not_mistaken_for_an_outdated_calibration(bench_file, state):
    with open_bench(bench_file(SMALL | {"design": None}), optics=lobes(1)) as bench:
        ensure_calibrated(bench, "reference", "video_pattern")
        bench.rig.cause("dead_led", duration_s=1e6)
        with pytest.raises(BenchError, match="No light"):
            ensure_calibrated(bench, "obscured", "video_pattern")
        bench.rig.mend()
        calibration = ensure_calibrated(bench, state, "video_pattern")
        assert state in calibration.light
        assert geometry_error_px(calibration, bench.rig) < 0.1
