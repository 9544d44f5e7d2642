"""Learning how shown pictures appear to the camera, from probe pictures whose labels need no model.

Each probe is shown until two captures of it agree, in a different order every time. Two frames filed under the
wrong probe, or spoilt by a fault, do not agree, so not even a run that is off by one can teach a wrong map.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import minimize_scalar

from labcapture.capture.acquisition.recorder import Take
from labcapture.capture.proof.matching import SLIGHT, ProofModel, fit_gain, fit_map, rms
from labcapture.capture.proof.slots import Slot, Slots
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.progress import Progress

_PER_PLAYLIST = 64
_PER_WHITE = 6
_ROUNDS = 60
_WORST_ERROR = 0.04
_LEAST_LIGHT = 0.2
SCREEN_REMEDY = "Check that the DMD's screen shows only our window, the LED is steady, and no room light gets in."

Show = Callable[[list[Slot], bool], Take]  # the flag asks for steps rather than the run's own pace


def learn_model(
    show: Show, slots: Slots, trials: list[Slot], white: Floats, black: Floats, progress: Progress
) -> ProofModel:
    """Fit the map on the probes, and measure its error on `trials`: images of the set, which it is not fitted on.

    `white` and `black` are thumbnails in DN; the map is in units of the mean of `white`.
    """
    probes = slots.probes()
    survey = _Survey(show, slots, probes, [*probes, slots.test, *trials], white, black, progress)
    progress.start("Learning how images look on this bench", 2 * len(survey.pictures))
    for agreeing in (2, 3):  # the same fault may spoil a probe twice, which shows as a map that follows poorly
        model = _fit(survey.agree(agreeing), probes, trials, slots, white / white.mean(), survey.noise)
        if _follows_well(model):
            break
    if model.error > _WORST_ERROR:
        cause = f"Frames follow the pictures only to {model.error:.0%}, so no label can be proved."
        raise BenchError(cause, SCREEN_REMEDY)
    return model


def markers_hold(take: Take, white: Floats, black: Floats) -> bool:
    """False if most of the take's black or white frames are unlike these thumbnails, in whatever light."""
    seen = _central(take, black)
    blacks, whites = (np.array([seen[i] for i in seen if take.slots[i].role == role]) for role in ("black", "white"))
    if not len(blacks) or not len(whites):
        return True
    usual = np.median(whites, axis=0)
    light, noise = fit_gain(usual, white), np.median(rms(whites - usual))
    miss = np.abs([np.median(blacks, axis=0), usual - light * white]).max()
    return bool(light > _LEAST_LIGHT and miss <= SLIGHT * white.mean() + 5 * noise)


@dataclass
class _Survey:
    show: Show
    slots: Slots
    probes: list[Slot]
    pictures: list[Slot]
    white: Floats
    black: Floats
    progress: Progress
    noise: float = 0.0
    rounds: int = 0
    sightings: dict[Slot, list[Floats]] = field(default_factory=lambda: defaultdict(list))

    def agree(self, count: int) -> dict[Slot, list[Floats]]:
        """Show pictures until each has `count` sightings that agree, and return those."""
        while self.rounds < _ROUNDS:
            agreed = {slot: self._largest_group(self.sightings[slot]) for slot in self.pictures}
            wanted = [slot for slot in self.pictures if len(agreed[slot]) < count]
            if not wanted:
                return agreed
            self._show_once(wanted)
            self._measure_noise()
        raise BenchError(
            "Repeated captures of the same picture do not agree, so no label can be proved.", SCREEN_REMEDY
        )

    def _show_once(self, wanted: list[Slot]) -> None:
        order = [wanted[i] for i in np.random.default_rng(self.rounds).permutation(len(wanted))]
        for start in range(0, len(order), _PER_PLAYLIST):
            group = order[start : start + _PER_PLAYLIST]
            take = self.show(_playlist(group, self.slots), self.rounds >= 4)
            for slot, thumbnail in _sightings(take, self.white, self.black):
                # Two frames of a blank screen would agree too, so each must have about the light that was sent.
                if abs(thumbnail.mean() - slot.mean_light) < 0.05 + 0.3 * min(slot.mean_light, 1 - slot.mean_light):
                    self.sightings[slot].append(thumbnail)
            self.progress.advance(len(group) if self.rounds < 2 else 0)
        self.rounds += 1

    def _measure_noise(self) -> None:
        twice = [seen for slot in self.probes if len(seen := self.sightings[slot]) > 1]
        if len(twice) > len(self.probes) / 4:
            self.noise = 1.2 * float(np.quantile([_spread(seen[-1], seen[-2]) for seen in twice], 0.25))

    def _largest_group(self, seen: list[Floats]) -> list[Floats]:
        limit = min(max(2.5 * self.noise, 2e-4), _WORST_ERROR)
        return max(([other for other in seen if _spread(one, other) <= limit] for one in seen), key=len, default=[])


def _playlist(group: list[Slot], slots: Slots) -> list[Slot]:
    """Whites follow the light. Blacks at uneven places give the timeline a mark that cannot slip by a period."""
    playlist = [slots.black, slots.white, slots.white]
    for count, start in enumerate(range(0, len(group), _PER_WHITE), 1):
        playlist += [*group[start : start + _PER_WHITE], slots.white, *([slots.black] if count in (1, 3, 7) else [])]
    return [*playlist, slots.white, slots.black]


def _central(take: Take, black: Floats) -> dict[int, Floats]:
    """The thumbnail of the most central frame at each place of the playlist, less black."""
    central = {int(take.positions[i]): i for i in np.argsort(-np.abs(take.positions % 1 - 0.5))}
    return {place: take.thumbnails_dn[frame] - black for place, frame in sorted(central.items())}


def _sightings(take: Take, white: Floats, black: Floats) -> list[tuple[Slot, Floats]]:
    """One thumbnail of each probe, at the standard light."""
    seen = _central(take, black)
    gains = {place: float(fit_gain(seen[place], white)) for place in seen if take.slots[place].role == "white"}
    # Noise aside, a white frame that is off in shape or far off in level shows something else.
    misses = {place: float(rms(seen[place] - gain * white)) for place, gain in gains.items()}
    limit = 3 * np.median([*misses.values()]) if misses else 0.0
    whites = [place for place in gains if misses[place] <= limit and gains[place] > _LEAST_LIGHT]
    if len(whites) < 2:
        return []
    levels = median_filter([gains[place] for place in whites], 3, mode="nearest") * white.mean()
    return [
        (take.slots[place], thumbnail / np.interp(place, whites, levels))
        for place, thumbnail in seen.items()
        if take.slots[place].role not in ("white", "black")
    ]


def _spread(a: Floats, b: Floats) -> float:
    """The noise of one frame, if both show the same thing in nearly the same light."""
    return float(rms(a - np.clip(fit_gain(a, b), 0.995, 1.005) * b)) / 2**0.5


def _fit(
    agreed: dict[Slot, list[Floats]],
    probes: list[Slot],
    trials: list[Slot],
    slots: Slots,
    white: Floats,
    noise: float,
) -> ProofModel:
    seen = {slot: np.mean(group, axis=0) for slot, group in agreed.items()} | {slots.white: white}
    # The markers judge the bench, so they must be met exactly, even where light does not quite add up.
    weights = dict.fromkeys(probes, 1.0) | dict.fromkeys([slots.test, slots.white], 10.0)

    def fitted(coherence: float) -> ProofModel:
        matrix = fit_map(
            np.array([weight * slot.smooth_light(coherence) for slot, weight in weights.items()]),
            np.array([weight * seen[slot] for slot, weight in weights.items()]),
        )
        misses = [_spread(agreed[slot][0], slot.smooth_light(coherence) @ matrix) * 2**0.5 for slot in trials]
        return ProofModel(matrix, max(float(np.quantile(misses, 0.75)), 1.3 * noise), noise, coherence)

    model = fitted(0.0)
    if not _follows_well(model):
        best = minimize_scalar(lambda share: fitted(share).error, bounds=(0, 1.5), options={"xatol": 0.005})
        model = fitted(float(best.x)) if best.fun < 0.7 * model.error else model
    return model


def _follows_well(model: ProofModel) -> bool:
    return model.error < max(3 * model.noise, 0.001)
