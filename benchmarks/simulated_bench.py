"""Time the simulated bench's frames through the real camera driver, and check that its memory use does not grow."""

import contextlib
import tempfile
import time

import cv2
import numpy as np
import psutil

from labcapture.bench import connect
from labcapture_hardware.devices import CameraSettings, Roi

BLOCK = 300
ROI_PX = 500


def stream(bench, images, roi):
    """Seconds per frame with a new image at each refresh, and the number of missed frames."""
    bench.camera.configure(CameraSettings(roi=roi, exposure_us=15_100, trigger="line"))
    bench.camera.start()
    bench.display.play(images, [1] * len(images))
    start_s = time.perf_counter()
    frames = (bench.camera.grab(1) for _ in images)
    missed = sum(frame.lost_before + frame.ignored_triggers for frame in frames)
    return (time.perf_counter() - start_s) / len(images), missed


def region(bench):
    x, y = (round((centre - ROI_PX / 2) / 4) * 4 for centre in bench.rig.hidden.centre_px)
    return Roi(x=x, y=y, width=ROI_PX, height=ROI_PX)


def main():
    cv2.setNumThreads(1)
    images = np.random.default_rng(0).integers(0, 256, (BLOCK, 256, 256), np.uint8)
    with connect("simulated") as bench:
        bench.dmd.set_mode("video_pattern")
        blocks = [(stream(bench, images, region(bench))[0], psutil.Process().memory_info().rss) for _ in range(16)]
        times_s, resident = np.array(blocks).T
        print(f"{ROI_PX} px region, one core: {np.median(times_s) * 1e3:.1f} ms per frame (target about 3)")
        print(f"growth over the last {10 * BLOCK} frames: {(resident[-1] - resident[5]) / 1e6:.0f} MB (target 0)")
        print(f"whole sensor: {stream(bench, images[:60], None)[0] * 1e3:.1f} ms per frame")
    with connect("simulated", realtime=True) as bench:
        bench.dmd.set_mode("video_pattern")
        period_s, missed = stream(bench, images, region(bench))
        print(f"in real time: {1 / period_s:.1f} frames per second, {missed} missed (target 60 and none)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
