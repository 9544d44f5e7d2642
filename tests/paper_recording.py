"""A recording at the paper's timing, computed from formulas and not by the simulated bench."""

import cv2
import numpy as np


def synthetic_recording(images, camera_gamma=1.0, seed=0):
    """Red 8-bit frames of the rotated, blurred, unevenly illuminated images, and each image's share of each frame."""
    random = np.random.default_rng(seed)
    shading = np.linspace(0.8, 1, 128)

    def light(row):
        canvas = np.zeros((190, 210), np.float32)
        if 0 <= row < len(images):
            canvas[30:158, 40:168] = shading * np.rot90(cv2.resize(images.read([row])[0] ** 2.2, (128, 128)))
        return cv2.GaussianBlur(canvas, (0, 0), 5)

    frames, shares = [], []
    for start_s in np.delete(np.arange(-1.03, 0.2 * len(images) + 0.5, 0.1002), 41):
        rows, counts = np.unique(np.floor((start_s + np.linspace(0, 0.05, 50)) / 0.2).astype(int), return_counts=True)
        shares.append(dict(zip(rows, counts / 50, strict=True)))
        linear = 0.8 * sum(share * light(row) for row, share in shares[-1].items()) + 0.01
        red = 255 * np.clip(linear + random.normal(0, 0.004, linear.shape), 0, 1) ** (1 / camera_gamma)
        frames.append(np.round(red[..., None] * (1, 0.2, 0.05)).astype(np.uint8))
    return frames, shares
