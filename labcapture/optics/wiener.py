"""Wiener deconvolution of a capture that was cropped to the source's frame."""

import numpy as np
from scipy import fft

from labcapture.optics.blur import Blur
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats

_NOISE_LEVELS = np.logspace(-5, 3, 17).tolist()
_FLAT_BELOW = 0.004  # cycles per pixel; below this a photograph's spectrum stops rising


class Wiener:
    """The filter conj(H) / (|H|² + k f²), which suits a photograph's 1/f spectrum, then a gain and an offset.

    Images are (..., channels, H, W). The light that fell outside the frame is missing, which would cause ringing. It
    is estimated by extending the frame's edge outward, with the fall-off of a blurred white frame.
    """

    def __init__(self, psf: Floats, shape: tuple[int, ...]) -> None:
        height, width = shape[:2]
        self._margins = [(height // 2, height - height // 2), (width // 2, width - width // 2)]
        self._frame = np.s_[..., height // 2 : height // 2 + height, width // 2 : width // 2 + width]
        # Each colour is deconvolved with its own PSF. The small crosstalk between colours is left in.
        kernels = np.einsum("ccyx->cyx", psf) if psf.ndim == 4 else psf[None]
        frame = np.pad(np.ones((height, width), np.float32), self._margins)
        point = np.zeros_like(frame)
        point[height, width] = 1
        to_grey = psf.reshape(len(kernels), -1).sum(1)  # each colour's response, which would tint the result
        blurs = [
            Blur(one / one.sum() * gain, frame.shape)
            for one, gain in zip(kernels, to_grey / to_grey.mean(), strict=True)
        ]
        spread, self._white = (np.stack([blur(scene) for blur in blurs]) for scene in (point, frame))
        squared = np.fft.fftfreq(2 * height)[:, None] ** 2 + np.fft.rfftfreq(2 * width) ** 2
        self._frequencies = (squared + _FLAT_BELOW**2).astype(np.float32)
        self.transfer: Array = np.ascontiguousarray(fft.rfft2(fft.ifftshift(spread, (-2, -1))))
        self.tuning = np.array([1, 1, 0], np.float32)  # k, gain, offset

    def __call__(self, captures: Floats) -> Floats:
        inverse = self._inverse(self.tuning[0])
        stack = captures.reshape(-1, *captures.shape[-3:])
        found = np.array(list(map_in_threads(lambda one: self._filtered(self._spectrum(one), inverse), stack)))
        return self.at_source_level(found.reshape(captures.shape))

    def at_source_level(self, images: Floats) -> Floats:
        return np.asarray(images * self.tuning[1] + self.tuning[2])

    def tune(self, captures: Floats, sources: Floats) -> None:
        """Choose k, gain and offset for the least squared error on these pairs."""
        spectra, target = [self._spectrum(one) for one in captures], sources - sources.mean()

        def trial(noise: float) -> tuple[float, ...]:
            inverse = self._inverse(noise)
            found = np.array([self._filtered(spectrum, inverse) for spectrum in spectra])
            centred = found - found.mean()
            gain = (centred * target).mean() / max(np.square(centred).mean(), 1e-30)
            return np.square(gain * centred - target).mean(), noise, gain, sources.mean() - gain * found.mean()

        coarse = {place: trial(_NOISE_LEVELS[place]) for place in range(1, len(_NOISE_LEVELS), 3)}
        best = min(coarse, key=coarse.__getitem__)
        neighbours = (trial(noise) for place, noise in enumerate(_NOISE_LEVELS) if abs(place - best) == 1)
        self.tuning[:] = min(coarse[best], *neighbours)[1:]

    def _spectrum(self, capture: Floats) -> Array:
        level = capture / np.maximum(self._white[self._frame], 0.02)
        extended = np.pad(level, [(0, 0), *self._margins], "edge") * self._white
        extended[self._frame] = capture
        return np.asarray(fft.rfft2(extended))

    def _inverse(self, noise: float) -> Array:
        return np.asarray(self.transfer.conj() / (abs(self.transfer) ** 2 + noise * self._frequencies))

    def _filtered(self, spectrum: Array, inverse: Array) -> Floats:
        """One axis at a time, which skips the rows that are cropped away."""
        _, rows, columns = self._frame
        return np.asarray(fft.irfft(fft.ifft(spectrum * inverse, axis=-2, overwrite_x=True)[:, rows])[..., columns])
