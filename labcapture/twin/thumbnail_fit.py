"""The first stage of a fit: all parts together, on thumbnails.

Response, illumination, vignetting, black level and PSF trade off against each other, so fitting them one at a
time is slow. On thumbnails a joint fit is cheap. Each image has its own gain, so LED drift does not bias the fit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import curve_fit
from torch import Tensor

from labcapture.data.images import resize
from labcapture.optics.convolve import convolve
from labcapture.runtime.parallel import map_in_threads
from labcapture.twin.model import LEVELS
from labcapture.twin.psf_fit import Whitening, best_gains, ridge
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.progress import Progress

MAX_PAIRS = 128

_THUMBNAIL_PX = 64
_KNOTS = np.linspace(0, 1, 17) ** 1.5  # closer near black, where a gamma below 1 curves most
_FIELD_DEGREE, _BLACK_DEGREE = 4, 2
_ROUNDS, _STEPS_PER_ROUND = 4, 50
# Standard deviations of the priors, for captures scaled to a mean of 1. They matter when there are few pairs.
_PRIOR_SIGMAS = {"gamma": 1.5, "knots": 0.45, "illumination": 0.25, "vignetting": 0.5, "offset": 0.3, "black": 0.015}
_FLOOR_SIGMA = 0.02  # of the light at level 0
_CURVATURE_SIGMA = 0.15  # from knot to knot, so that rarely used levels follow their neighbours
_INDEPENDENT_PAIRS = 16  # model errors repeat in every pair, so more pairs than this do not weaken the priors
_FIRST_VARIANCE, _MIN_VARIANCE = 2e-4, 1e-6


@dataclass(frozen=True)
class ThumbnailFit:
    """The smooth parts of a twin at full size, and an initial PSF. Captures are in units of their mean."""

    response: Floats
    gamma: float
    illumination: Floats
    vignetting: Floats
    black: Floats
    kernel: Floats  # on the thumbnails' grid
    variance: float  # of the residual


def fit_thumbnails(sources: Floats, captures: Floats, fixed_gamma: float | None, progress: Progress) -> ThumbnailFit:
    """`captures` have a mean of 1 and may cover a halo. With `fixed_gamma`, the response is not fitted."""
    progress.start("Fitting response, illumination and black level", _ROUNDS * _STEPS_PER_ROUND)
    model = _ThumbnailModel(sources[:MAX_PAIRS], captures[:MAX_PAIRS], fixed_gamma)
    variance = _FIRST_VARIANCE
    for finished in range(_ROUNDS):
        model.set_free_parameters(finished > 0)
        _minimise(model, variance, progress)
        variance = max(model.error().item(), _MIN_VARIANCE)
    with torch.no_grad():
        return model.at_full_size(variance)


class _ThumbnailModel(torch.nn.Module):
    def __init__(self, sources: Floats, captures: Floats, fixed_gamma: float | None) -> None:
        super().__init__()
        self.source_shape, self.frame_shape = sources.shape[1:], captures.shape[1:]
        scale = min(_THUMBNAIL_PX / math.sqrt(captures[0].size), 1)
        self.shape = (max(round(self.frame_shape[0] * scale), 4), max(round(self.frame_shape[1] * scale), 4))
        self.captures = torch.from_numpy(np.stack([resize(capture, *self.shape) for capture in captures]))
        self.at_knots = torch.from_numpy(np.stack(list(map_in_threads(self._share_at_knots, sources)), axis=1))
        self.knot_means = self.at_knots.mean((1, 2, 3))
        self.per_image_gains = False
        self.bases = self._bases(self.shape)
        self.smooth = torch.nn.ParameterDict({name: torch.zeros(len(basis)) for name, basis in self.bases.items()})
        self.smooth["gamma"] = torch.nn.Parameter(torch.tensor([math.log(fixed_gamma or 1)]), fixed_gamma is None)
        self.smooth["knots"] = torch.nn.Parameter(torch.zeros(len(_KNOTS)))
        with torch.no_grad():
            self.whitening = Whitening(self.light(), ridge(_FIRST_VARIANCE, 0, self.captures))
        self.whitened_kernel = torch.nn.Parameter(torch.zeros(2 * self.shape[0] - 1, 2 * self.shape[1] - 1))

    def set_free_parameters(self, all_free: bool) -> None:
        """The first round fits fewer parameters: it finds the right minimum, and rarely used levels follow gamma."""
        self.per_image_gains = all_free
        self.smooth["offset"].requires_grad_(all_free)
        self.smooth["knots"].requires_grad_(all_free and self.smooth["gamma"].requires_grad)

    def response(self) -> Tensor:
        """At the knots, scaled so that the sources' mean light is 1."""
        curve = torch.tensor(_KNOTS, dtype=torch.float32).clamp_min(1e-12) ** self.smooth["gamma"].exp()
        curve = curve + self.smooth["knots"]  # corrections to the power law
        scaled: Tensor = curve / (curve @ self.knot_means)
        return scaled

    def light(self) -> Tensor:
        displayed: Tensor = torch.tensordot(self.response(), self.at_knots, 1)
        return displayed * self._field("illumination", self.bases).exp()

    def kernel(self) -> Tensor:
        return self.whitening.filtered(self.whitened_kernel, 0.5)

    def error(self) -> Tensor:
        predicted = convolve(self.light(), self.kernel()) * self._field("vignetting", self.bases).exp()
        above_black = self.captures - self._black(self.bases)
        gains = best_gains(predicted, above_black) if self.per_image_gains else torch.ones(1)
        # In the outermost cells a thumbnail of the blur is not the blur of the thumbnail.
        return (predicted * (gains / gains.mean()) - above_black)[:, 1:-1, 1:-1].square().mean()

    def loss(self, variance: float, sharpness: float) -> Tensor:
        prior = sum((self.smooth[name] / sigma).square().sum() for name, sigma in _PRIOR_SIGMAS.items())
        floor, curvature = self.smooth["knots"][0], self.smooth["knots"].diff(n=2)
        prior = prior + (floor / _FLOOR_SIGMA).square() + (curvature / _CURVATURE_SIGMA).square().sum()
        roughness = ridge(variance, sharpness, self.captures) * self.kernel().square().sum()
        loss: Tensor = self.error() + roughness + variance * prior / min(len(self.captures), _INDEPENDENT_PAIRS)
        return loss

    def at_full_size(self, variance: float) -> ThumbnailFit:
        bases, knots = self._bases(self.frame_shape), self.response().numpy()
        halo_px = (self.frame_shape[0] - self.source_shape[0]) // 2
        inside = tuple(slice(halo_px, halo_px + side) for side in self.source_shape)
        return ThumbnailFit(
            response=np.interp(np.linspace(0, 1, LEVELS), _KNOTS, knots).astype(np.float32),
            gamma=self._gamma(knots),
            illumination=self._field("illumination", bases).exp().numpy()[inside],
            vignetting=self._field("vignetting", bases).exp().numpy(),
            black=self._black(bases).numpy(),
            kernel=self.kernel().numpy(),
            variance=variance,
        )

    def _gamma(self, knots: Floats) -> float:
        """Of the power law that is nearest to the response, over the levels that the sources use."""
        start = (float(self.smooth["gamma"].exp()), float(knots[-1]), 0.0)
        if not self.smooth["gamma"].requires_grad:
            return start[0]
        sigma = (self.knot_means.numpy() + 1e-4) ** -0.5
        bounds = ([0.02, -np.inf, -np.inf], [50, np.inf, np.inf])
        return float(curve_fit(lambda x, g, a, b: a * x**g + b, _KNOTS, knots, start, sigma, bounds=bounds)[0][0])

    def _black(self, bases: dict[str, Tensor]) -> Tensor:
        return self._field("offset", bases) + self._field("black", bases)

    def _field(self, name: str, bases: dict[str, Tensor]) -> Tensor:
        field: Tensor = torch.tensordot(self.smooth[name], bases[name], 1)
        return field

    def _bases(self, shape: tuple[int, ...]) -> dict[str, Tensor]:
        frame = [(np.arange(side) + 0.5) * 2 / side - 1 for side in shape]
        widths = zip(frame, self.frame_shape, self.source_shape, strict=True)
        source = [np.clip(axis * outer / inner, -1, 1) for axis, outer, inner in widths]
        return {
            "illumination": _legendre(source, _FIELD_DEGREE)[1:],  # the constant term is the PSF's scale
            "vignetting": _legendre(frame, _FIELD_DEGREE)[1:],
            "offset": _legendre(frame, 0),
            "black": _legendre(frame, _BLACK_DEGREE)[1:],
        }

    def _share_at_knots(self, source: Floats) -> Floats:
        """The response acts before shrinking. It is linear in its knots, so each knot's share is shrunk once."""
        position = np.interp(source, _KNOTS, np.arange(len(_KNOTS))).astype(np.float32)
        halo_px = (self.frame_shape[0] - self.source_shape[0]) // 2
        position = np.pad(position, halo_px, constant_values=-1)
        return np.stack([resize((1 - abs(position - knot)).clip(0), *self.shape) for knot in range(len(_KNOTS))])


def _legendre(axes: Sequence[Floats], degree: int) -> Tensor:
    """Polynomials over the frame, each with a root mean square of 1."""
    rows, columns = (np.polynomial.legendre.legvander(a, degree) * np.sqrt(2 * np.arange(degree + 1) + 1) for a in axes)
    orders = [(i, j) for i in range(degree + 1) for j in range(degree + 1 - i)]
    return torch.from_numpy(np.stack([np.outer(rows[:, i], columns[:, j]).astype(np.float32) for i, j in orders]))


def _minimise(model: _ThumbnailModel, variance: float, progress: Progress) -> None:
    optimizer = torch.optim.LBFGS(
        [parameter for parameter in model.parameters() if parameter.requires_grad],
        max_iter=_STEPS_PER_ROUND,
        max_eval=_STEPS_PER_ROUND,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    sharpness = model.kernel().square().sum().item()

    def evaluate() -> Tensor:
        progress.advance(progress.done < (progress.total or 0))
        optimizer.zero_grad()
        loss = model.loss(variance, sharpness)
        loss.backward()
        return loss

    optimizer.step(evaluate)
