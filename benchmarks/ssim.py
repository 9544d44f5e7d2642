"""Time SSIM on 32 pairs of 256 x 256 against scikit-image and pytorch-msssim."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytorch_msssim
import torch
from skimage.metrics import structural_similarity

from _side_by_side import best_seconds, photographs, report
from labcapture.compare.metrics import ssim_rmse
from labcapture.compare.ssim_torch import ssim
from labcapture.data.imageset import open_set


def reference(a, b):
    return structural_similarity(a, b, gaussian_weights=True, use_sample_covariance=False, data_range=1)


def main():
    with tempfile.TemporaryDirectory() as folder:
        sharp = open_set(photographs(Path(folder), 32)).read(range(32))
    blurred = np.array([cv2.GaussianBlur(image, (0, 0), 4) for image in sharp])
    x, y = torch.tensor(sharp)[:, None], torch.tensor(blurred)[:, None]
    trained = y.clone().requires_grad_()
    worst = max(
        abs(ssim_rmse(a, b)[0] - reference(a.astype(float), b.astype(float)))
        for a, b in zip(sharp, blurred, strict=True)
    )
    print(f"Largest difference from scikit-image in float64: {worst:.1e} (target 1e-5)")

    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
        threads, alone, skimage_s = best_seconds(
            lambda: list(pool.map(ssim_rmse, sharp, blurred)),
            lambda: list(map(ssim_rmse, sharp, blurred)),
            lambda: list(map(reference, sharp, blurred)),
        )
    report("ssim_rmse on all cores, as `compare` runs it", threads, "scikit-image", skimage_s, 8)
    report("ssim_rmse in a plain loop", alone, "scikit-image", skimage_s, 8)
    ours, peer, ours_back, peer_back = best_seconds(
        lambda: ssim(x, y),
        lambda: pytorch_msssim.ssim(x, y, data_range=1),
        lambda: ssim(x, trained).mean().backward(),
        lambda: pytorch_msssim.ssim(x, trained, data_range=1).backward(),
        rounds=5,
    )
    report("ssim_rmse on all cores", threads, "pytorch-msssim", peer, 4)
    report("torch ssim", ours, "pytorch-msssim", peer, 4)
    report("torch ssim with its gradient", ours_back, "pytorch-msssim", peer_back, 3)


if __name__ == "__main__":
    main()
