"""Time `process` and a plain OpenCV loop over uncompressed full-frame TIFFs."""

import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np

from _side_by_side import best_seconds, command, report
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.capture.run import Run
from labcapture.capture.storage.blocks import read_block
from varied_set import build_varied_set

IMAGES = 3_000
FILES = 100  # the loop cycles through these, which stay in the system's cache as the run's blocks do


def plain_loop(roi):
    out = np.lib.format.open_memmap("plain.npy", "w+", np.uint16, (IMAGES, 256, 256))
    for index in range(IMAGES):
        rgb = cv2.cvtColor(cv2.imread(f"full{index % FILES}.tif", cv2.IMREAD_UNCHANGED), cv2.COLOR_BayerRGGB2RGB)
        crop = rgb[roi.y : roi.y + roi.height, roi.x : roi.x + roi.width]
        out[index] = cv2.cvtColor(cv2.resize(crop, (256, 256)), cv2.COLOR_RGB2GRAY)
    out.flush()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        build_varied_set(Path("set"), IMAGES)
        capture("fast", "set", "simulated", "run")
        with Run("run") as run:
            roi, frame = run.record.roi, np.zeros((1200, 1920), np.uint16)
            for index, page in enumerate(read_block(run.path, run.index.blocks()[0])[:FILES]):
                frame[roi.y : roi.y + roi.height, roi.x : roi.x + roi.width] = page
                cv2.imwrite(f"full{index}.tif", frame, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
        function_s, command_s, plain_s = best_seconds(
            lambda: process_run("run", "lab", overwrite=True),
            lambda: command("process", "run", "--out", "lab", "--overwrite"),
            lambda: plain_loop(roi),
            rounds=3,
        )
    report(f"process_run, {IMAGES:,} frames", function_s, "OpenCV loop", plain_s, 7)
    report(f"labcapture process, {IMAGES:,} frames", command_s, "OpenCV loop", plain_s, 7)
