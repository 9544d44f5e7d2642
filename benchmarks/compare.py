"""Time the whole `compare` command, report and baselines included, against a scikit-image loop on 5,000 pairs."""

import tempfile
from pathlib import Path

import numpy as np
from skimage.metrics import mean_squared_error, structural_similarity

from _side_by_side import best_seconds, command, photographs, report, seconds
from labcapture.compare.result import open_comparison
from labcapture.compare.sets import compare_sets
from labcapture.optics.simulate import simulate_set

PAIRS = 5000


def skimage_loop(first, second, scores):
    for a, b in zip(*(np.load(path / "images.npy", mmap_mode="r") for path in (first, second)), strict=True):
        a, b = a / np.float32(a.max()), b / np.float32(b.max())
        ssim = structural_similarity(a, b, gaussian_weights=True, use_sample_covariance=False, data_range=1)
        scores.append((ssim, np.sqrt(mean_squared_error(a, b))))


def measure(folder):
    source, scores = photographs(folder, PAIRS), []
    simulated = simulate_set(source, folder / "simulated", design="example").path
    out = folder / "report"
    default_s, command_s, function_s = best_seconds(
        lambda: command("compare", source, simulated, "--out", out, "--overwrite"),
        lambda: command("compare", source, simulated, "--out", out, "--overwrite", "--normalize", "peak"),
        lambda: compare_sets(source, simulated, out, normalize="peak", overwrite=True),  # as the loop normalises
        rounds=3,
    )
    peer_s = seconds(lambda: skimage_loop(source, simulated, scores))
    for name, taken_s in (("compare_sets", function_s), ("command", command_s), ("command, robust", default_s)):
        report(f"{name}, {PAIRS:,} pairs", taken_s, "scikit-image loop", peer_s, 8)
    comparison = open_comparison(out)
    print(f"Largest difference in SSIM: {abs(comparison.ssim - np.array(scores)[:, 0]).max():.1e} (target 1e-5)")
    print(f"report.html: {comparison.report.stat().st_size / 1e6:.2f} MB (limit 10 MB)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        measure(Path(scratch))
