"""Recordings as other software would make them: no markers, a lead-in, drifting clocks and a lost frame."""

import zlib

import cv2
import numpy as np
import pytest
import tifffile

from capture_tools import make_set
from labcapture.bench import connect
from labcapture.capture.importing.job import import_frames
from labcapture.capture.process import process_run
from labcapture.capture.run import Run
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.devices import CameraSettings
from paper_recording import synthetic_recording
from raw_recording import BLACK, lobed_psf, raw_recording


def audit(run_path, shares):
    with Run(run_path) as run:
        captures = [capture for block in run.index.blocks() for capture in run.index.captures(block.number)]
    assert min(shares[capture.frame_id].get(capture.image, 0) for capture in captures) > 0.8
    return len(captures)


def test_frames_from_the_simulated_bench_with_its_calibration(photos, calibrated, cli, working_folder):
    images = open_set(photos)
    rows = {zlib.crc32(images.raw(row).tobytes()): row for row in range(len(images))}
    (working_folder / "frames").mkdir()
    shares = []
    with connect("simulated") as bench:
        roi, log = latest_calibration(bench.folder).roi, bench.rig.record_truth()
        bench.camera.configure(CameraSettings(roi=roi, exposure_us=50_000, trigger="free", frame_rate_hz=10))
        bench.camera.start()
        bench.display.play(np.concatenate([np.zeros((1, 256, 256), np.uint8), images.images]), [80] + [12] * 24)
        for number in range(70):
            frame = bench.camera.grab(1.0)
            tifffile.imwrite(f"frames/Image_{number}.TIFF", frame.pixels << 4)
            shares.append({rows.get(key): share for key, share in log.by_frame_id[frame.frame_id].shares.items()})
    status, printed = cli("import", "frames", "--dataset", photos, "--bench", "simulated", "--out", "run")
    assert status == 0, printed
    assert audit("run", shares) == 24
    process_run("run", "lab")
    assert open_set("lab").ids == images.ids
    assert open_set("lab").provenance.lab.inverse_curve is False
    assert not [finding for finding in open_set("lab").provenance.findings if finding.code.startswith("import")]

    stack = np.array([tifffile.imread(f"frames/Image_{number}.TIFF") for number in range(70)])
    tifffile.imwrite("changed.tif", np.rot90(stack[:, 9:, :-22], 3, (1, 2))[:, ::-1] >> 6)
    summary = import_frames("changed.tif", photos, "changed", bench="simulated")
    assert [finding.code for finding in summary.findings if finding.code.startswith("import")] == ["import-geometry"]
    process_run("changed", "changed-lab")
    first, second = (open_set(name).read(range(24)) for name in ("lab", "changed-lab"))
    assert second.mean() == pytest.approx(first.mean(), rel=0.01)
    assert np.std(second - first) < 0.02 * first.std()


def test_a_gamma_encoded_red_video_of_a_rotated_image_with_a_given_roi(working_folder):
    build_sample_set(working_folder / "set", 60, size_px=64)
    frames, shares = synthetic_recording(open_set("set"), camera_gamma=2.2)
    video = cv2.VideoWriter("recording.avi", cv2.VideoWriter_fourcc(*"FFV1"), 10, frames[0].shape[1::-1])
    for frame in frames:
        video.write(frame[..., ::-1].copy())
    video.release()
    cv2.imwrite("dark.png", frames[0][..., ::-1])
    summary = import_frames("recording.avi", "set", "run", roi=[40, 30, 128, 128], dark=working_folder / "dark.png")
    assert audit("run", shares) == summary.proved >= 57
    process_run("run", "lab")
    source, lab = open_set("set"), open_set("lab")
    shown = source.read([source.ids.index(name) for name in lab.ids]) ** 2.2
    centred = [(stack - stack.mean(axis=(1, 2), keepdims=True)).ravel() for stack in (shown, lab.read(range(len(lab))))]
    assert np.corrcoef(*centred)[0, 1] > 0.6  # upright
    (curve,) = (finding for finding in lab.provenance.findings if finding.code == "import-curve")
    assert curve.value == pytest.approx(1 / 2.2, abs=0.02)


def test_a_stack_that_begins_at_the_desktop_and_late_in_a_set_with_duplicates(working_folder):
    build_sample_set(working_folder / "sample", 60, size_px=64)
    rows = [*range(40), 40, 40, *range(40, 58)]
    make_set(working_folder / "set", [open_set("sample").raw(row) for row in rows])
    frames, shares = synthetic_recording(open_set("set"))
    desktop = [frames[20 + number // 30 * 7][::-1] for number in range(420)]
    tifffile.imwrite("stack.tif", np.array(desktop + frames[40:])[..., 0])
    tifffile.imwrite("dark.tif", frames[0][..., 0])
    summary = import_frames("stack.tif", "set", "run", roi=[40, 30, 128, 128], dark="dark.tif")
    for share in shares:  # for identical images either label is correct
        share |= dict.fromkeys((40, 41, 42), sum(share.get(row, 0) for row in (40, 41, 42)))
    assert audit("run", [{}] * 420 + shares[40:]) == summary.proved >= 42
    with Run("run") as run:
        assert {40, 41, 42} <= set(run.index.proved_images())


def test_every_path_may_be_text(working_folder):
    build_sample_set(working_folder / "set", 30, size_px=64)
    frames, _ = synthetic_recording(open_set("set"))
    tifffile.imwrite("stack.tif", np.array(frames)[..., 0])
    tifffile.imwrite("dark.tif", frames[0][..., 0])
    assert import_frames("stack.tif", "set", "run", roi=[40, 30, 128, 128], dark="dark.tif").proved > 20
    with pytest.raises(InputError, match=r"absent\.tif"):
        import_frames("stack.tif", "set", "other", roi=[40, 30, 128, 128], dark="absent.tif")


def test_frames_of_another_set_are_refused(working_folder):
    build_sample_set(working_folder / "set", 30, size_px=64)
    build_sample_set(working_folder / "other", 30, 1, size_px=64)
    frames, _ = synthetic_recording(open_set("other"))
    tifffile.imwrite("stack.tif", np.array(frames)[..., 0])
    tifffile.imwrite("dark.tif", frames[0][..., 0])
    with pytest.raises(LabError, match="do not match"):
        import_frames("stack.tif", "set", "run", roi=[40, 30, 128, 128], dark=working_folder / "dark.tif")
    with pytest.raises(InputError, match="--dark"):
        import_frames("stack.tif", "set", "run", roi=[40, 30, 128, 128])
    with pytest.raises(InputError, match="outside"):
        import_frames("stack.tif", "set", "run", roi=[400, 30, 128, 128], dark=working_folder / "dark.tif")
    assert not (working_folder / "run").exists()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "set"
    build_sample_set(path, 16, size_px=64)
    return open_set(path)


def import_stack(frames, images, roi=(20, 20, 120, 120), **options):
    tifffile.imwrite("stack.tif", frames)
    tifffile.imwrite("dark.tif", frames[0])
    return import_frames("stack.tif", images.path, "run", roi=list(roi), dark="dark.tif", **options)


def test_the_test_psf_is_centred():
    psf = lobed_psf(64)
    assert np.array([psf.sum(axis) @ np.arange(65) for axis in (0, 1)]) == pytest.approx(32, abs=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"angle_deg": 143, "mirrored": True, "red": (1, 0), "bits": 10},
        {"angle_deg": 31, "side_px": 97, "red": (1, 1), "bits": 8, "curve": "srgb", "vignette": -0.6},
        {"angle_deg": 262, "red": None, "bits": 14, "curve": "gamma", "display_gamma": 1.0, "blur": 2.0},
    ],
)
def test_pose_red_sites_depth_and_curve_are_measured_from_the_content(settings, small):
    frames, truth, _ = raw_recording(small, **settings)
    summary = import_stack(frames, small)
    assert summary.complete
    process_run("run", "lab")
    lab = open_set("lab")
    assert lab.read(range(16)).mean() == pytest.approx(truth.mean(), rel=0.02)
    assert np.std(lab.read(range(16)) - truth) < 0.006
    found = {finding.code for finding in lab.provenance.findings}
    assert "import-geometry" in found
    assert ("import-curve" in found) == ("curve" in settings)
    sites_across = settings.get("side_px", 120) / (2 if settings["red"] else 1)  # monochrome frames give every pixel
    assert lab.provenance.lab.red_samples_across == pytest.approx(sites_across, rel=0.02)


def test_dim_12_bit_frames_keep_their_scale_and_a_right_roi_is_kept(small):
    frames, truth, corners = raw_recording(small, angle_deg=12, white=0.15)
    assert frames.max() < 1024
    found = {finding.code: finding for finding in import_stack(frames, small, corners.ravel()).findings}
    assert (found["import-depth"].value, "import-geometry" in found) == (12, False)
    process_run("run", "lab")
    lab = open_set("lab")
    assert lab.read(range(16)).mean() == pytest.approx(truth.mean(), rel=0.02)
    # Bilinear interpolation keeps 4/9 of a site's variance, and the full well is 10,000 electrons.
    assert lab.provenance.lab.shot_variance == pytest.approx(4 / 9 / 10_000, rel=0.25)


def test_a_wrong_state_a_wrong_dark_frame_and_saturation_are_findings(small):
    frames, _, corners = raw_recording(small, white=1.8)
    tifffile.imwrite("stack.tif", frames)
    tifffile.imwrite("dark.tif", frames[0] + np.uint16(4 * BLACK * 4096))
    summary = import_frames("stack.tif", small.path, "run", roi=list(corners.flat), dark="dark.tif", state="reference")
    assert {finding.code for finding in summary.findings if not finding.passed} == {
        "import-blur",
        "import-dark",
        "saturation",
    }


def test_an_image_that_is_partly_outside_the_frames_is_refused(small):
    with pytest.raises(InputError, match=r"cropped: 1\d\.\d% of the image"):
        import_stack(raw_recording(small, centre=(44, 100))[0], small)


def test_frames_without_a_header_are_refused_with_the_cause(small, working_folder):
    (working_folder / "frames").mkdir()
    (working_folder / "frames/frame_0.raw").write_bytes(bytes(2000))
    for path in ("frames", "frames/frame_0.raw"):
        with pytest.raises(InputError, match=r"size and bit depth are unknown.*TIFF"):
            import_frames(path, small.path, "run", bench="simulated")
