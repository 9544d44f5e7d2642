"""Seeded images of the kinds that labs show besides photographs. Each function gives `count` uint8 squares."""

import cv2
import numpy as np
from scipy.linalg import hadamard
from skimage import data


def dots(count, size_px, random):
    """One dot of 1 to 10 pixels across, on black."""
    images = np.zeros((count, size_px, size_px), np.uint8)
    for image, (x, y), side in zip(
        images, random.integers(0, size_px - 10, (count, 2)), random.integers(1, 11, count), strict=True
    ):
        image[y : y + side, x : x + side] = 255
    return images


def digits(count, size_px, random):
    """With a black border, as in MNIST."""
    from sklearn.datasets import load_digits

    small = load_digits().images
    chosen = small[random.choice(len(small), count, replace=count > len(small))]
    return _enlarged(np.pad(chosen / 16, ((0, 0), (2, 2), (2, 2))), size_px)


def faces(count, size_px, random):
    chosen, corners = data.lfw_subset()[random.integers(0, 100, count)], random.integers(0, 4, (count, 2))
    crops = [face[y : y + 22, x : x + 22] for face, (x, y) in zip(chosen, corners, strict=True)]
    return _enlarged(crops, size_px)


def text(count, size_px, random):
    """Black lines of letters on white."""
    images = np.full((count, size_px, size_px), 255, np.uint8)
    for image in images:
        for line in range(2, 7):
            letters = "".join(map(chr, random.integers(97, 123, 14)))
            cv2.putText(
                image, letters, (size_px // 16, line * size_px // 8), cv2.FONT_HERSHEY_SIMPLEX, size_px / 300, 0, 2
            )
    return images


def hadamards(count, size_px, random):
    rows = hadamard(64)
    chosen = np.divmod(random.choice(64**2, count, replace=count > 64**2), 64)
    patterns = [np.outer(rows[y], rows[x]) > 0 for y, x in zip(*chosen, strict=True)]
    return _enlarged(patterns, size_px, cv2.INTER_NEAREST)


def video(count, size_px, random):
    """A slow pan that rests now and then, with a little noise."""
    scene = cv2.resize(data.camera(), (2 * size_px,) * 2)
    travelled = np.cumsum(np.sin(np.arange(count) / 40) > -0.3) / 400
    corners = (size_px / 2 * (1 + np.column_stack([np.sin(travelled), np.cos(1.7 * travelled)]))).astype(int)
    frames = (scene[y : y + size_px, x : x + size_px] + random.integers(-2, 3, (size_px,) * 2) for x, y in corners)
    return np.array([frame.clip(0, 255).astype(np.uint8) for frame in frames])


def _enlarged(images, size_px, interpolation=cv2.INTER_LINEAR):
    levels = (np.rint(255.0 * image).astype(np.uint8) for image in images)
    return np.array([cv2.resize(image, (size_px,) * 2, interpolation=interpolation) for image in levels])


KINDS = {kind.__name__: kind for kind in (digits, faces, video, text, hadamards, dots)}
