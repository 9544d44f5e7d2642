"""The map from shown images to thumbnails, fitted to a recording's own pairs, which may be few.

A blur with uneven illumination has under two hundred unknowns, which twenty pairs determine. A general linear map is
then fitted only to the residual.
"""

import numpy as np

from labcapture_calibration.proof.model import fit_map, rms
from labcapture_calibration.proof.thumbnails import CELLS, cell_weights
from labcapture_hardware.base.arrays import Array, Floats

_SHIFTS = np.linspace(-0.2, 0.2, 7)  # of the image's side
_RIDGE = 2e-3


def orientations() -> list[tuple[Array, Array]]:
    """The eight grids to rotate and mirror a square: the new order of its corners, and of its cells."""
    corners, cells = np.array([[0, 1], [3, 2]]), np.arange(CELLS**2).reshape(CELLS, CELLS)
    grids = [
        [np.rot90(grid.T if mirror else grid, rotations) for grid in (corners, cells)]
        for mirror in (0, 1)
        for rotations in range(4)
    ]
    return [(one.ravel()[[0, 1, 3, 2]], other.ravel()) for one, other in grids]


class MapFitter:
    def __init__(self, image_px: int) -> None:
        rows = [cell_weights(image_px, shift) for shift in _SHIFTS]
        self._taps = np.array([np.kron(down, across).T for down in rows for across in rows])  # (tap, component, cell)

    def fit_blur(self, components: Floats, thumbnails: Floats) -> tuple[Floats, float]:
        """The best map of the form (gain of each cell) x (one blur), and its median residual."""
        shown, seen = components - components.mean(axis=0), thumbnails - thumbnails.mean(axis=0)
        shifted = shown[:150] @ self._taps
        gains = np.ones(CELLS**2, np.float32)
        for _ in range(3):
            columns = (shifted * gains).reshape(len(shifted), -1)
            normal = (columns @ columns.T).astype(np.float64)
            normal += (1e-6 * np.trace(normal) + 1e-12) * np.eye(len(normal))
            blur = np.tensordot(np.linalg.solve(normal, columns @ seen[:150].ravel()), self._taps, 1)
            plain = shown @ blur
            power = np.square(plain).sum(axis=0)
            prior = 0.01 * power.mean() + 1e-12
            gains = (((plain * seen).sum(axis=0) + prior) / (power + prior)).astype(np.float32)
        return blur * gains, float(np.median(np.abs(plain * gains - seen)))

    def consistent(self, components: Floats, thumbnails: Floats) -> Array:
        """The pairs that one blur explains. Among few pairs, two or three wrong ones would corrupt the whole map."""
        kept = np.ones(len(components), bool)
        for _ in range(4):
            residuals = thumbnails - components @ self.fit_blur(components[kept], thumbnails[kept])[0]
            sizes = rms(residuals - residuals[kept].mean(axis=0))
            kept = sizes <= 2 * np.median(sizes)
        return kept

    def fit(self, components: Floats, thumbnails: Floats) -> tuple[Floats, Floats]:
        """A matrix and an offset, such that components @ matrix + offset predicts the thumbnails."""
        matrix = self.fit_blur(components, thumbnails)[0]
        shown, seen = components - components.mean(axis=0), thumbnails - thumbnails.mean(axis=0)
        matrix = (matrix + fit_map(shown, seen - shown @ matrix, _RIDGE)).astype(np.float32)
        return matrix, thumbnails.mean(axis=0) - components.mean(axis=0) @ matrix

    def predict_unseen(self, components: Floats, images: Array, thumbnails: Floats, folds: int = 10) -> Floats:
        """Predict each of `images` by a map fitted without it, since a map can fit even a wrong pair."""
        predictions = np.empty_like(thumbnails)
        for fold in range(min(folds, len(images))):
            left_out = np.arange(len(images)) % folds == fold
            matrix, offset = self.fit(components[images[~left_out]], thumbnails[~left_out])
            predictions[left_out] = components[images[left_out]] @ matrix + offset
        return predictions
