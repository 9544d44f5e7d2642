"""Import recordings of random pose, mosaic, bit depth and camera curve, and compare each with its true images."""

import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import tifffile

import labcapture.api as lc
from labcapture.data.samples import build_sample_set

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from raw_recording import CURVES, raw_recording


def trial(seed):
    random = np.random.default_rng(seed)

    def one_of(*options):
        return options[random.integers(len(options))]

    settings = {
        "side_px": round(random.uniform(90, 130)),
        "angle_deg": round(random.uniform(0, 360)),
        "mirrored": one_of(False, True),
        "centre": tuple(random.uniform((100, 95), (120, 108)).round(1).tolist()),
        "red": one_of((0, 0), (1, 0), (0, 1), (1, 1), None),
        "bits": one_of(8, 10, 12, 14, 16),
        "curve": one_of("linear", *CURVES),
        "blur": one_of(0.4, 1.0, 2.0),
        "vignette": one_of(-0.1, -0.6),
        "display_gamma": one_of(1.0, 2.2),
    }
    build_sample_set(Path(f"set{seed}"), one_of(16, 24, 60), seed, size_px=64)
    images = lc.open_set(f"set{seed}")
    frames, truth, corners = raw_recording(images, seed=seed, **settings)
    tifffile.imwrite("frames.tif", frames)
    tifffile.imwrite("dark.tif", frames[0])
    start_s = time.process_time()
    try:
        summary = lc.import_frames("frames.tif", images.path, f"run{seed}", roi=[20, 20, 120, 120], dark="dark.tif")
    except lc.LabError as error:
        return f"refused: {error.cause} {len(images)} images, {settings}"
    seconds = time.process_time() - start_s
    lc.process_run(summary.path, f"lab{seed}")
    with lc.Run(summary.path) as run, lc.open_set(f"lab{seed}") as lab:
        found = run.calibration.geometry.corners + (settings["red"] or (0, 0))
        truth, made = truth[[images.ids.index(name) for name in lab.ids]], lab.read(range(len(lab)))
    corner_px = np.hypot(*(found - corners).T).max() * 64 / settings["side_px"]
    errors = f"corner {corner_px:.2f} px, light {made.mean() / truth.mean():.3f}, RMSE {np.std(made - truth):.4f}"
    return f"{summary.proved} of {len(images)}, {errors}, {seconds:.1f} s, {list(settings.values())}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for seed in map(int, sys.argv[1:] or range(30)):
            print(seed, trial(seed), flush=True)
