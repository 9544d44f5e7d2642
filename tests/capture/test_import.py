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


@pytest.mark.parametrize("camera_gamma", [1.0, 2.2])
def test_a_red_video_of_a_rotated_image_with_a_given_roi(camera_gamma, working_folder):
    build_sample_set(working_folder / "set", 60, size_px=64)
    frames, shares = synthetic_recording(open_set("set"), camera_gamma=camera_gamma)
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
