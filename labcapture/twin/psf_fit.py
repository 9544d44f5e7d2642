"""The second stage of a fit: the PSF at full size. With the rest fixed, this is linear least squares."""

import cv2
import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from labcapture.optics.convolve import convolve
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.progress import Progress

_RIDGE = 0.3
_BLURRED_SHARPNESS = 0.02  # the sum of squares, on thumbnails, of a PSF that obscures an image
_BATCH_PIXELS = 1 << 21
_MIN_IMPROVEMENT = 3e-4  # a step that removes less than this share of the error is the last


def ridge(variance: float, sharpness: float, captures: Tensor) -> float:
    """The weight of the PSF's squared correction relative to the mean squared error.

    It decreases with more pairs, and for a sharp PSF, whose sum of squares should be large.
    """
    return _RIDGE * variance * captures[0].numel() / len(captures) / max(sharpness / _BLURRED_SHARPNESS, 1)


def best_gains(predicted: Tensor, captures: Tensor) -> Tensor:
    """The gain that fits each image best, as (N, 1, 1). That of a black image stays 1."""
    return ((predicted * captures).mean((1, 2), True) + 1e-4) / (predicted.square().mean((1, 2), True) + 1e-4)


class Whitening:
    """A preconditioner: divides each frequency of a PSF by the images' power there, which spans ten decades."""

    def __init__(self, light: Tensor, ridge: float) -> None:
        self._size = [next_fast_len(2 * side, real=True) for side in light.shape[1:]]
        power = sum(torch.view_as_real(torch.fft.rfft2(one, self._size)).square().sum(-1) for one in light)
        self._power = torch.as_tensor(power) / light.numel() + ridge

    def filtered(self, kernel: Tensor, exponent: float) -> Tensor:
        spectrum = torch.fft.rfft2(kernel, self._size) * self._power**-exponent
        whitened: Tensor = torch.fft.irfft2(spectrum, self._size)
        return whitened[: kernel.shape[0], : kernel.shape[1]]


class PsfFit:
    """Minimises mean((gain * vignetting * (kernel convolved with light) - captures)²) + ridge * sum((kernel - prior)²).

    `light` and `captures` are (N, H, W) over one frame, with the black level subtracted.
    """

    def __init__(self, light: Floats, captures: Floats, vignetting: Floats, start: Floats, variance: float) -> None:
        self._light, self._captures = torch.from_numpy(light), torch.from_numpy(captures)
        self._vignetting = torch.from_numpy(vignetting)
        self._ridge = ridge(variance, float(np.square(start).sum()), self._captures)
        self._whitening = Whitening(self._light[:64], self._ridge)
        self._kernel = torch.from_numpy(_enlarged(start, light.shape[1:]))
        step = max(_BATCH_PIXELS // light[0].size, 1)
        self._batches = [slice(first, first + step) for first in range(0, len(light), step)]
        self.gains = torch.ones(len(light), 1, 1)

    def solve(self, prior: Floats | None, steps: int, progress: Progress) -> Floats:
        """At most `steps` of conjugate gradients from the latest kernel. SciPy's `cg` takes more CPU time here."""
        self._update_gains()
        gradient, mse = self._gradient(self._kernel, self._captures)
        residual = -gradient - self._ridge * (self._kernel if prior is None else self._kernel - torch.from_numpy(prior))
        direction, previous_norm = torch.zeros_like(residual), 1.0
        for _ in range(steps):
            whitened = self._whitening.filtered(residual, 1)
            norm = _dot(residual, whitened)
            direction = whitened + norm / previous_norm * direction
            curvature = self._gradient(direction, None)[0] + self._ridge * direction
            step, previous_norm = norm / max(_dot(direction, curvature), 1e-30), norm
            self._kernel = self._kernel + step * direction
            residual -= step * curvature
            mse -= step * norm
            progress.advance()
            if step * norm <= _MIN_IMPROVEMENT * mse or norm == 0:
                break
        return self._kernel.numpy()

    def _update_gains(self) -> None:
        def of_batch(batch: slice) -> Tensor:
            return best_gains(convolve(self._light[batch], self._kernel) * self._vignetting, self._captures[batch])

        gains = torch.cat(list(map_in_threads(of_batch, self._batches)))
        self.gains, self._kernel = gains / gains.median(), self._kernel * gains.median()

    def _gradient(self, kernel: Tensor, captures: Tensor | None) -> tuple[Tensor, float]:
        """Half the gradient of the mean squared error, and that error. None means black captures."""

        def of_batch(batch: slice) -> tuple[Tensor, float]:
            leaf = kernel.detach().requires_grad_()
            weights, blurred = self.gains[batch] * self._vignetting, convolve(self._light[batch], leaf)
            error = blurred.detach() * weights
            if captures is not None:
                error -= captures[batch]
            return torch.autograd.grad(blurred, leaf, error * weights)[0], float(error.norm()) ** 2

        gradient, mse = torch.zeros_like(kernel), 0.0
        for part, squares in map_in_threads(of_batch, self._batches):
            gradient += part
            mse += squares
        return gradient / self._light.numel(), mse / self._light.numel()


def _enlarged(kernel: Floats, frame_shape: tuple[int, ...]) -> Floats:
    """A thumbnail's centred kernel, enlarged for the full frame. The sum is kept."""
    centre_y, centre_x = (side // 2 for side in kernel.shape)
    step_y, step_x = (centre_y + 1) / frame_shape[0], (centre_x + 1) / frame_shape[1]
    to_thumbnail = np.array(
        [[step_x, 0, centre_x - step_x * (frame_shape[1] - 1)], [0, step_y, centre_y - step_y * (frame_shape[0] - 1)]]
    )
    size = (2 * frame_shape[1] - 1, 2 * frame_shape[0] - 1)
    enlarged = cv2.warpAffine(kernel, to_thumbnail, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    return np.asarray(enlarged * step_x * step_y, np.float32)


def _dot(a: Tensor, b: Tensor) -> float:
    return float((a.double() * b).sum())
