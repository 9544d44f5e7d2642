"""Eq. 1 in torch: linear convolution with a dark surround, cropped to the source's frame."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from labcapture.optics.blur import fft_length, useful_part

_CHUNK_SAMPLES = 1 << 19  # on a CPU, the spectra of a chunk stay in the cache


def convolve(images: Tensor, psf: Tensor) -> Tensor:
    """Blur (..., H, W) images with a (h, w) PSF, whose centre is at index size // 2. Differentiable in both.

    A (C, C, h, w) PSF, indexed [output, input], mixes the channels of (..., C, H, W) images.
    """
    height, width = images.shape[-2:]
    dtype = torch.promote_types(torch.promote_types(images.dtype, psf.dtype), torch.float32)
    (rows, reach_y), (columns, reach_x) = useful_part(psf.shape[-2], height), useful_part(psf.shape[-1], width)
    size = (fft_length(height, reach_y), fft_length(width, reach_x))
    kernel = (psf if psf.ndim == 4 else psf[None, None])[..., rows, columns].to(dtype)
    padded = torch.nn.functional.pad(kernel, [0, size[1] - kernel.shape[-1], 0, size[0] - kernel.shape[-2]])
    stack = images.reshape(-1, images.shape[-3] if psf.ndim == 4 else 1, height, width).to(dtype)
    blurred: Tensor = _Convolve.apply(stack, padded.roll((-reach_y, -reach_x), (-2, -1)))
    return blurred.reshape(images.shape)


class _Transform:
    """Padded 2D transforms, one axis at a time, which skip the rows that are padding or cropped away.

    Spectra are stored transposed, [x, y], so that both passes run along contiguous memory.
    """

    def __init__(self, like: Tensor, size: torch.Size) -> None:
        count, channels, self.height, self.width = like.shape
        self.size = size
        self.chunk = max(_CHUNK_SAMPLES // (size.numel() * channels), 1) if like.is_cpu else max(count, 1)
        self._rows = like.new_zeros(self.chunk, channels, self.height, size[1])
        self._columns = like.new_zeros(self.chunk, channels, size[1] // 2 + 1, size[0], dtype=like.dtype.to_complex())

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = self._rows[: len(images)], self._columns[: len(images)]
        rows[..., : self.width] = images
        columns[..., : self.height] = torch.fft.rfft(rows).mT
        spectra: Tensor = torch.fft.fft(columns)
        return spectra

    def inverse(self, spectra: Tensor) -> Tensor:
        """Unnormalised: the factor is in the kernel's spectrum."""
        rows = torch.fft.ifft(spectra, norm="forward")[..., : self.height].mT
        images: Tensor = torch.fft.irfft(rows, self.size[1], norm="forward")
        return images[..., : self.width]


def _mix(spectra: Tensor, kernel: Tensor) -> Tensor:
    mixed = spectra[:, :1] * kernel[:, 0]
    for channel in range(1, kernel.shape[1]):
        mixed.addcmul_(spectra[:, channel, None], kernel[:, channel])
    return mixed


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, padded: Tensor) -> Tensor:
        transform = _Transform(images, padded.shape[-2:])
        kernel = torch.fft.rfft2(padded, norm="forward").mT.contiguous()
        blurred = images.new_empty(images.shape)
        ctx.transform, ctx.kernel, ctx.spectra = transform, kernel, []
        for chunk, out in zip(images.split(transform.chunk), blurred.split(transform.chunk), strict=True):
            spectra = transform.forward(chunk)
            out.copy_(transform.inverse(_mix(spectra, kernel)))
            if ctx.needs_input_grad[1]:
                ctx.spectra.append(spectra.conj_physical_())
        return blurred

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        transform, (for_images, for_psf) = ctx.transform, ctx.needs_input_grad
        adjoint = ctx.kernel.transpose(0, 1).conj_physical()
        image_gradients, kernel_gradient = [], torch.zeros_like(ctx.kernel)
        for index, chunk in enumerate(gradient.split(transform.chunk)):
            spectra = transform.forward(chunk)
            if for_images:
                image_gradients.append(transform.inverse(_mix(spectra, adjoint)))
            if for_psf and gradient.is_cpu:
                for of_gradient, of_image in zip(spectra, ctx.spectra[index], strict=True):
                    kernel_gradient.addcmul_(of_gradient[:, None], of_image)
            elif for_psf:
                kernel_gradient += (spectra[:, :, None] * ctx.spectra[index][:, None]).sum(0)
        return (
            torch.cat(image_gradients) if for_images else None,
            torch.fft.irfft2(kernel_gradient.mT, transform.size) if for_psf else None,
        )
