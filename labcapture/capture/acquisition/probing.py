"""Fitting the proof model to probe patterns, whose frames can be labelled without a model.

Each probe is shown until two captures of it agree, in a different order every time. Two frames that are assigned to
the wrong probe, or corrupted by a fault, do not agree. So even frames that are all one slot late give no wrong model.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from labcapture.capture.acquisition.recorder import FrameBatch
from labcapture.capture.proof.matching import MAX_SLIGHT_CHANGE, ProofModel, fit_gain, fit_map, follow_light, rms
from labcapture.capture.proof.slots import Slot, Slots
from labcapture_calibration.fitting.noise import robust_sigma
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress

_PROBES_PER_PLAYLIST = 64
_PROBES_PER_WHITE = 6
_MAX_ROUNDS = 60
_MAX_ERROR = 0.04
_MIN_LIGHT = 0.2
SCREEN_REMEDY = "Check that no other window is on the DMD's screen, the LED is steady, and no room light gets in."

Show = Callable[[list[Slot], bool], FrameBatch]  # True records step by step, False at the run's pace


def fit_to_probes(
    show: Show, slots: Slots, validation: list[Slot], white: Floats, black: Floats, progress: Progress
) -> ProofModel:
    """Fit the model to the probes, and measure its error on `validation`: images of the set that the fit does not use.

    `white` and `black` are thumbnails in DN; the model is in units of the mean of `white`.
    """
    probes = slots.probes()
    collector = _ProbeCollector(show, slots, probes, white, black, progress)
    patterns = [*probes, slots.test, *validation]
    progress.start("Fitting the proof model", 2 * len(patterns))
    for agreeing in (2, 3):  # the same fault may corrupt a probe twice, which gives a model with a large error
        agreed = collector.collect(patterns, agreeing)
        model = _fit(agreed, probes, validation, slots, white / white.mean(), collector.noise, collector.light_noise)
        if _is_accurate(model):
            break
    if model.error > _MAX_ERROR:
        cause = f"The frames differ from their predictions by {model.error:.0%} of white, so no label can be proved."
        raise BenchError(cause, SCREEN_REMEDY)
    return model


def markers_unchanged(batch: FrameBatch, white: Floats, black: Floats) -> bool:
    """False if most of the batch's black or white frames differ from these thumbnails, apart from the light level."""
    seen = _central_thumbnails(batch, black)
    blacks, whites = (np.array([seen[i] for i in seen if batch.slots[i].role == role]) for role in ("black", "white"))
    if not len(blacks) or not len(whites):
        return True
    median_white = np.median(whites, axis=0)
    light, noise = fit_gain(median_white, white), np.median(rms(whites - median_white))
    residual = np.abs([np.median(blacks, axis=0), median_white - light * white]).max()
    return bool(light > _MIN_LIGHT and residual <= MAX_SLIGHT_CHANGE * white.mean() + 5 * noise)


class _ProbeCollector:
    def __init__(self, show: Show, slots: Slots, probes: list[Slot], white: Floats, black: Floats, progress: Progress):
        self._show, self._slots, self._probes, self._progress = show, slots, probes, progress
        self._white, self._black = white, black
        self._thumbnails: dict[Slot, list[Floats]] = defaultdict(list)
        self._light_steps: list[float] = []  # from each white frame to the next
        self.noise, self.light_noise, self._rounds = 0.0, 0.0, 0

    def collect(self, patterns: list[Slot], count: int) -> dict[Slot, list[Floats]]:
        """Show the patterns until each has `count` thumbnails that agree, and return those."""
        while self._rounds < _MAX_ROUNDS:
            agreed = {slot: self._largest_group(self._thumbnails[slot]) for slot in patterns}
            wanted = [slot for slot in patterns if len(agreed[slot]) < count]
            if not wanted:
                return agreed
            self._show_once(wanted)
            twice = [seen for slot in self._probes if len(seen := self._thumbnails[slot]) > 1]
            if len(twice) > len(self._probes) / 4:
                noises = [_pair_noise(seen[-1], seen[-2], self.light_noise) for seen in twice]
                self.noise = 1.2 * float(np.quantile(noises, 0.25))
        raise BenchError("Repeated captures of one pattern do not agree, so no label can be proved.", SCREEN_REMEDY)

    def _show_once(self, wanted: list[Slot]) -> None:
        order = [wanted[i] for i in np.random.default_rng(self._rounds).permutation(len(wanted))]
        for start in range(0, len(order), _PROBES_PER_PLAYLIST):
            group = order[start : start + _PROBES_PER_PLAYLIST]
            batch = self._show(_playlist(group, self._slots), self._rounds >= 4)
            for slot, thumbnail in self._probe_thumbnails(batch):
                # Two frames of a blank screen would agree too, so each must have about the expected brightness.
                if abs(thumbnail.mean() - slot.mean_light) < 0.05 + 0.3 * min(slot.mean_light, 1 - slot.mean_light):
                    self._thumbnails[slot].append(thumbnail)
            self._progress.advance(len(group) if self._rounds < 2 else 0)
        self._rounds += 1

    def _largest_group(self, seen: list[Floats]) -> list[Floats]:
        limit = min(max(2.5 * self.noise, 2e-4), _MAX_ERROR)
        groups = ([other for other in seen if _pair_noise(one, other, self.light_noise) <= limit] for one in seen)
        return max(groups, key=len, default=[])

    def _probe_thumbnails(self, batch: FrameBatch) -> list[tuple[Slot, Floats]]:
        """One thumbnail of each probe, divided by the white level at that time."""
        seen, white = _central_thumbnails(batch, self._black), self._white
        gains = {place: float(fit_gain(seen[place], white)) for place in seen if batch.slots[place].role == "white"}
        # A white frame with the wrong shape, or much too dark, shows something else.
        residuals = {place: float(rms(seen[place] - gain * white)) for place, gain in gains.items()}
        limit = 3 * np.median([*residuals.values()]) if residuals else 0.0
        whites = [place for place in gains if residuals[place] <= limit and gains[place] > _MIN_LIGHT]
        if len(whites) < 2:
            return []
        levels = np.array([gains[place] for place in whites])
        self._light_steps += list(np.diff(np.log(levels)))
        self.light_noise = robust_sigma(np.array(self._light_steps)) / 2**0.5
        levels = follow_light(levels, self.light_noise, short_frames=3) * white.mean()
        probes = [place for place in seen if batch.slots[place].role not in ("white", "black")]
        return [(batch.slots[place], seen[place] / np.interp(place, whites, levels)) for place in probes]


def _playlist(group: list[Slot], slots: Slots) -> list[Slot]:
    """White slots measure the light level. Unevenly spaced black ones prevent a timeline error of a whole period."""
    playlist = [slots.black, slots.white, slots.white]
    for count, start in enumerate(range(0, len(group), _PROBES_PER_WHITE), 1):
        blacks = [slots.black] if count in (1, 3, 7) else []
        playlist += [*group[start : start + _PROBES_PER_WHITE], slots.white, *blacks]
    return [*playlist, slots.white, slots.black]


def _central_thumbnails(batch: FrameBatch, black: Floats) -> dict[int, Floats]:
    """The thumbnail of the most central frame at each place of the playlist, minus black."""
    central = {int(batch.positions[i]): i for i in np.argsort(-np.abs(batch.positions % 1 - 0.5))}
    return {place: batch.thumbnails_dn[frame] - black for place, frame in sorted(central.items())}


def _pair_noise(a: Floats, b: Floats, light_noise: float) -> float:
    """The noise of one frame, if both show the same pattern at nearly the same light level."""
    spread = 0.005 + 4 * light_noise
    return float(rms(a - np.clip(fit_gain(a, b), 1 - spread, 1 + spread) * b)) / 2**0.5


def _fit(
    agreed: dict[Slot, list[Floats]],
    probes: list[Slot],
    unseen: list[Slot],
    slots: Slots,
    white: Floats,
    noise: float,
    light_noise: float,
) -> ProofModel:
    seen = {slot: np.mean(group, axis=0) for slot, group in agreed.items()} | {slots.white: white}
    # The markers are used to check the bench, so they must fit exactly, even if the optics are not quite linear.
    weights = dict.fromkeys(probes, 1.0) | dict.fromkeys([slots.test, slots.white], 10.0)

    def fitted(coherence: float) -> ProofModel:
        matrix = fit_map(
            np.array([weight * slot.light_components(coherence) for slot, weight in weights.items()]),
            np.array([weight * seen[slot] for slot, weight in weights.items()]),
        )
        errors = [
            _pair_noise(agreed[slot][0], slot.light_components(coherence) @ matrix, light_noise) * 2**0.5
            for slot in unseen
        ]
        return ProofModel(matrix, max(float(np.quantile(errors, 0.75)), 1.3 * noise), noise, coherence, light_noise)

    model = fitted(0.0)
    if not _is_accurate(model):
        best = minimize_scalar(lambda share: fitted(share).error, bounds=(0, 1.5), options={"xatol": 0.005})
        model = fitted(float(best.x)) if best.fun < 0.7 * model.error else model
    return model


def _is_accurate(model: ProofModel) -> bool:
    return model.error < max(3 * model.noise, 0.001)
