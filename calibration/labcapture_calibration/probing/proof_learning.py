"""Fitting the proof model to probe patterns, which are shown one at a time.

The probes are black and white, so one model serves every grey-level curve. If one capture of each gives a model with
a large error, each is shown until two captures agree, and then three: a fault does not corrupt two in the same way.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_calibration.probing.patterns import speckle
from labcapture_calibration.proof.model import MAX_ERROR, MIN_ERROR, ProofModel, Shown, fit_gain, fit_map, rms
from labcapture_calibration.proof.thumbnails import COMPONENTS, smooth_basis
from labcapture_hardware.base.arrays import Array, Bytes, Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress

SCREEN_REMEDY = "Check that no other window is on the DMD's screen, the LED is steady, and no room light gets in."
_PROBES = COMPONENTS**2 + 12
_UNSEEN_CELLS = (2, 3, 3, 4, 4, 6, 8, 8, 12, 16, 32, 64)  # across the image
_PROBES_PER_WHITE = 6
_MAX_ROUNDS = 40
_MIN_LIGHT = 0.2
_LINEAR = np.linspace(0, 1, 256, dtype=np.float32)

Measure = Callable[[Bytes], Floats]  # shows levels, and returns a thumbnail of them with black subtracted


def learn_model(measure: Measure, size_px: int, progress: Progress) -> ProofModel:
    """The model's error is measured on patterns that the fit does not use."""
    weights = np.linalg.qr(np.random.default_rng(0).normal(size=(_PROBES, COMPONENTS**2)))[0]
    basis = smooth_basis(size_px)
    probes = [_shown(basis.T @ one.reshape(COMPONENTS, -1).astype(np.float32) @ basis > 0) for one in weights]
    unseen = [_shown(speckle(size_px, max(size_px // cells, 1), seed)) for seed, cells in enumerate(_UNSEEN_CELLS)]
    progress.start("Fitting the proof model", len(probes) + 2 * len(unseen))
    collector = _Collector(measure, _shown(np.ones((size_px, size_px))), progress)
    for agreeing in (1, 2, 3):
        collector.collect(unseen, max(agreeing, 2))
        collector.collect(probes, agreeing)
        model = _fit(collector, probes, unseen)
        if model.error < (MIN_ERROR if agreeing == 1 else max(3 * collector.noise, MIN_ERROR)):
            break
    if model.error > MAX_ERROR:
        cause = f"The frames differ from their predictions by {model.error:.0%} of white, so no label can be proved."
        raise BenchError(cause, SCREEN_REMEDY)
    return model


def _shown(lit: Array) -> Shown:
    return Shown(255 * lit.astype(np.uint8), _LINEAR)


class _Collector:
    """Thumbnails in units of white. White frames between the patterns give the light level, and reveal faults."""

    def __init__(self, measure: Measure, white: Shown, progress: Progress) -> None:
        self.white, self._measure, self._progress = white, measure, progress
        self.noise = self.light_noise = 0.0
        self._seen: dict[Shown, list[Floats]] = defaultdict(list)
        self._whites: list[Floats] = []
        self._rounds = 0

    @property
    def white_thumbnail(self) -> Floats:
        shape: Floats = np.median([one / max(float(one.mean()), 1e-6) for one in self._whites], axis=0)
        return shape

    def agreed(self, pattern: Shown) -> list[Floats]:
        """The largest group of its thumbnails that agree."""
        limit, seen = min(max(2.5 * self.noise, 2e-4), MAX_ERROR), self._seen[pattern]
        return max(
            ([one for one in seen if self.pair_noise(one, other) <= limit] for other in seen), key=len, default=[]
        )

    def pair_noise(self, a: Floats, b: Floats) -> float:
        """The noise of one frame, if both show the same pattern at nearly the same light level."""
        spread = 0.005 + 4 * self.light_noise
        return float(rms(a - np.clip(fit_gain(a, b), 1 - spread, 1 + spread) * b)) / 2**0.5

    def collect(self, patterns: list[Shown], count: int) -> None:
        while wanted := [pattern for pattern in patterns if len(self.agreed(pattern)) < count]:
            if self._rounds == _MAX_ROUNDS:
                cause = "Repeated captures of one pattern do not agree, so no label can be proved."
                raise BenchError(cause, SCREEN_REMEDY)
            self._show([wanted[i] for i in np.random.default_rng(self._rounds).permutation(len(wanted))])
            self._rounds += 1
            if noises := [self.pair_noise(*seen[-2:]) for seen in self._seen.values() if len(seen) > 1]:
                self.noise = 1.5 * float(np.quantile(noises, 0.35))

    def _show(self, patterns: list[Shown]) -> None:
        groups = [patterns[start : start + _PROBES_PER_WHITE] for start in range(0, len(patterns), _PROBES_PER_WHITE)]
        whites, seen = [self._measure(self.white.levels)], []
        for group in groups:
            seen.append([self._measure(pattern.levels) for pattern in group])
            whites.append(self._measure(self.white.levels))
            self._progress.advance(min(len(group), (self._progress.total or 0) - self._progress.done))
        self._whites += whites
        white, every = self.white_thumbnail, np.array(self._whites)
        levels = fit_gain(every, white).clip(1e-6)
        self.light_noise = robust_sigma(np.diff(np.log(levels))) / 2**0.5
        # A white frame with the wrong shape, or much too dark, shows something else.
        misfits = rms(every / levels[:, None] - white)
        good = (misfits <= max(4 * float(np.median(misfits)), MIN_ERROR)) & (levels > _MIN_LIGHT * np.median(levels))
        good, levels = good[-len(whites) :], levels[-len(whites) :]
        for index, (group, thumbnails) in enumerate(zip(groups, seen, strict=True)):
            ends = levels[index : index + 2]
            if good[index] and good[index + 1] and np.ptp(ends) <= (0.005 + 6 * self.light_noise) * ends[0]:
                # A noisy LED needs more than two whites for its level.
                level = np.median(levels[max(index - 4, 0) : index + 6]) if self.light_noise > 0.002 else ends.mean()
                for pattern, thumbnail in zip(group, thumbnails, strict=True):
                    if thumbnail.mean() > 0.1 * pattern.levels.mean() / 255 * level:  # two blank frames would agree
                        self._seen[pattern].append(thumbnail / level)


def _fit(collector: _Collector, probes: list[Shown], unseen: list[Shown]) -> ProofModel:
    from scipy.optimize import minimize_scalar  # slow to import

    patterns = [*probes, collector.white]
    seen = np.array([*(np.mean(collector.agreed(probe), axis=0) for probe in probes), collector.white_thumbnail])
    weights = np.array([1.0] * len(probes) + [10.0])[:, None]  # white measures the light level, so it must fit exactly
    tests = [collector.agreed(pattern)[0] for pattern in unseen]

    def fitted(coherence: float) -> ProofModel:
        model = ProofModel(error=1.3 * collector.noise, coherence=coherence, light_noise=collector.light_noise)
        model = model.model_copy(update={"matrix": fit_map(weights * model.light(patterns), weights * seen)})
        errors = map(collector.pair_noise, tests, model.predict(unseen))
        return model.model_copy(update={"error": max(2**0.5 * float(np.quantile(list(errors), 0.75)), model.error)})

    model = fitted(0.0)
    if model.error > max(3 * collector.noise, MIN_ERROR):
        best = minimize_scalar(lambda share: fitted(share).error, bounds=(0, 1.5), options={"xatol": 0.005})
        model = fitted(float(best.x)) if best.fun < 0.7 * model.error else model
    return model
