"""The SSIM of `metrics`, as a differentiable torch function for losses."""

from functools import lru_cache
from typing import Any

import cv2
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from labcapture.compare.metrics import C1, C2, SIGMA_PX, VALID, WINDOW_PX, check_shapes, window_mean

_CHUNK_PIXELS = 1 << 17  # on a CPU, the maps of a chunk stay in the cache


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Return the differentiable SSIM of each (H, W) plane of two (..., H, W) tensors with a range of 1."""
    check_shapes(tuple(a.shape), tuple(b.shape), tuple(a.shape[-2:]))
    dtype = torch.promote_types(torch.promote_types(a.dtype, b.dtype), torch.float32)
    planes = [images.reshape(-1, *a.shape[-2:]).to(dtype) for images in (a, b)]
    with torch.autocast(a.device.type, enabled=False):
        scores: Tensor = _Ssim.apply(*planes, torch.is_grad_enabled() and (a.requires_grad or b.requires_grad))
    return scores.reshape(a.shape[:-2])


class _Ssim(torch.autograd.Function):
    """Each score depends on one pair only, so its gradient is computed in the forward pass."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, with_gradient: bool) -> Tensor:
        chunk = max(_CHUNK_PIXELS // a.shape[1:].numel() if a.is_cpu else len(a), 1)
        scores = a.new_empty(len(a))
        ctx.gradients = [
            torch.empty_like(a) if with_gradient and needed else None for needed in ctx.needs_input_grad[:2]
        ]
        for start in range(0, len(a), chunk):
            part = slice(start, start + chunk)
            scores[part], gradients = _score(a[part], b[part], with_gradient)
            for out, combine in zip(ctx.gradients, (torch.add, torch.sub), strict=True):
                if out is not None and gradients is not None:
                    combine(gradients[0], gradients[1], out=out[part])
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if one is None else one * gradient[:, None, None] for one in ctx.gradients), None


def _score(a: Tensor, b: Tensor, with_gradient: bool) -> tuple[Tensor, Tensor | None]:
    """The scores, and their derivatives by a + b and by a - b."""
    values = a.new_empty(2, *a.shape)
    torch.add(a, b, out=values[0])
    torch.sub(a, b, out=values[1])
    level = values[..., ::16, ::16].mean((-2, -1), keepdim=True)
    centred_means = _window(values.sub_(level))
    means = centred_means + level
    luminance, luminance_scale = _factor(means.square(), C1)
    structure, structure_scale = _factor(_window(values.square()).addcmul_(centred_means, centred_means, value=-1), C2)
    similarity = luminance * structure
    scores = similarity[:, VALID, VALID].mean((-2, -1))
    if not with_gradient:
        return scores, None
    weights = _valid_weights(a.shape[1:], a.dtype, a.device)
    by_square = _factor_gradients(structure, similarity, luminance_scale, weights)
    by_variance = _factor_gradients(luminance, similarity, structure_scale, weights)
    by_mean = by_square.mul_(means).addcmul_(by_variance, centred_means, value=-1)
    return scores, _window(by_mean).addcmul_(_window(by_variance), values)


def _factor(powers: Tensor, constant: float) -> tuple[Tensor, Tensor]:
    """One factor of SSIM, and its denominator."""
    denominator = powers[0].add_(2 * constant) + powers[1]
    return (powers[0] - powers[1]).div_(denominator), denominator


def _factor_gradients(other_factor: Tensor, similarity: Tensor, denominator: Tensor, weights: Tensor) -> Tensor:
    """Twice the derivatives of the score by the two powers of one factor."""
    gradients = similarity.new_empty(2, *similarity.shape)
    torch.sub(other_factor, similarity, out=gradients[0])
    torch.add(other_factor, similarity, out=gradients[1]).neg_()
    return gradients.mul_(weights / denominator)


def _window(stack: Tensor) -> Tensor:
    """The Gaussian window, which is its own adjoint on maps that are 0 outside the valid region."""
    if stack.is_cpu:
        means = torch.empty_like(stack)
        window_mean(stack.flatten(0, 1).numpy(), means.flatten(0, 1).numpy())
        return means
    # In float64, since the variances would be lost in a GPU's reduced-precision products.
    rows, columns = (_band(size, stack.device) for size in stack.shape[-2:])
    return (rows @ stack.double() @ columns).to(stack.dtype)


@lru_cache(maxsize=4)
def _band(size: int, device: torch.device) -> Tensor:
    identity = torch.eye(size, dtype=torch.float64).numpy()
    band = cv2.GaussianBlur(identity, (WINDOW_PX, 1), SIGMA_PX, borderType=cv2.BORDER_CONSTANT)
    return torch.from_numpy(band).to(device)


@lru_cache(maxsize=4)
def _valid_weights(frame: torch.Size, dtype: torch.dtype, device: torch.device) -> Tensor:
    weights = torch.zeros(frame, dtype=dtype, device=device)
    weights[VALID, VALID] = 2 / weights[VALID, VALID].numel()
    return weights
