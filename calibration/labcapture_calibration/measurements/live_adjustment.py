"""Steps in which the operator adjusts something while a live score is shown: focus and centring."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from labcapture_calibration.measurements.squares import view_around
from labcapture_calibration.probing.observation import Observation, smooth
from labcapture_calibration.probing.patterns import checkerboard
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.results import Check, Picture, Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.operator import Adjust

_MIN_SHARE_OF_BEST = 0.97
_FINAL_READINGS = 6
_WANTED_NOISE = 0.002  # of a centring score
_MAX_FRAMES = 16  # in one
_MIN_DIP = 0.005
_HISTORY = 400
_EXPONENTS = (0.3, 0.9)  # of a camera whose gamma is undone


def adjust_focus(probe: Probe, observed: Observation) -> StepResult:
    """The contrast of a fine checkerboard, in the middle and in the worst corner.

    It is measured against a coarse checkerboard in the same place, which the beam and dust dim alike. Half of white
    is subtracted from both, and a hot spot with it. The main score adds the coarse one, which shows far from focus.
    """
    view, limits = view_around(probe, observed), probe.bench.config.limits
    fine_px, coarse_px = probe.fine_px // 2, probe.size_px // 4
    boards, edges = [checkerboard(probe.size_px, cell_px) for cell_px in (fine_px, coarse_px)], coarse_px / fine_px
    black, power = probe.red(view, probe.black), _straightening_power(probe, view)

    def light(pattern: Floats) -> Floats:
        signal = probe.red(view, pattern) - black
        return np.asarray(signal * np.abs(signal / observed.white_dn) ** (power - 1))

    first, second = light(probe.white), light(probe.white)
    level, zones = _zones(smooth(first))
    # Shot noise would pass for contrast. Neighbouring sites share a change of light or position, and not the noise.
    noise = np.array([3 * np.diff((first - second)[zone]).var() / 4 for zone in zones])
    floor = np.array([0.1 * np.percentile(first[zone], 20) for zone in zones]).clip(min=1e-3)

    def read() -> dict[str, float]:
        white, *frames = map(light, (probe.white, *boards))
        modulations = [frame * (white.sum() / max(frame.sum(), 1.0)) - white for frame in frames]
        squares = np.array([[np.mean(modulation[zone] ** 2) for zone in zones] for modulation in modulations])
        fine, coarse = np.sqrt(np.maximum(squares - noise, 0))
        ratio = np.minimum(fine / np.maximum(coarse, floor), 1)
        # The coarse board loses contrast too, in proportion to its number of edges.
        middle, *corners = map(float, (edges - 1) * ratio / (edges - ratio))
        return {"overall": (middle + float(coarse.mean()) / level) / 2, "centre": middle, "corners": min(corners)}

    history = _ask_to_adjust(probe, "focus", "Focus the camera's lens until the scores are highest.", read)
    refocus = "Move the camera or its lens along the beam, and run this step again."
    centre = _final(history, "centre").check(refocus, low=limits.min_focus_contrast)
    best = _share_of_best(history, "centre", refocus)
    tilted = "Make the camera and the DMD perpendicular to the beam." if centre.status == "ok" else refocus
    corners = _final(history, "corners").check(tilted, low=limits.min_corner_contrast)
    verdicts = ((centre, "out of focus"), (best, "less sharp than it was"), (corners, "sharp in the middle only"))
    unsure = any(check.status == "unclear" for check, _ in verdicts)
    verdict = next((words for check, words in verdicts if check.exceeded), "near focus" if unsure else "in focus")
    contrast = f"contrast {centre.measured.value:.2f} in the middle, {corners.measured.value:.2f} at worst"
    plots = (_plot("Focus", history), Picture.of("Checkerboard", probe.red(view, boards[0]) - black))
    return StepResult.of("focus", f"The image is {verdict}: {contrast}.", centre, best, corners, plots=plots)


def _straightening_power(probe: Probe, view: View) -> float:
    """A camera's gamma lowers the contrast, and focus comes before its curve is measured. This power undoes it."""
    periods = max(view.periods // 2, 1)
    short, long = (
        smooth(probe.red(one, probe.white / 2, 2) - probe.red(one, probe.black))
        for one in (replace(view, periods=periods), replace(view, periods=min(2 * periods, probe.max_periods)))
    )
    lit = long > long.max() / 2
    exponent = math.log2(max(float(long[lit].sum()), 1.0) / max(float(short[lit].sum()), 1.0))
    return 1 / exponent if _EXPONENTS[0] < exponent < _EXPONENTS[1] else 1.0


def _zones(white: Floats) -> tuple[float, list[tuple[slice, slice]]]:
    """The image's typical level, and an area of a quarter of its side in its middle and near each corner."""
    ordered = np.sort(np.maximum(white[::2, ::2], 0), axis=None)
    light = np.cumsum(ordered, dtype=float)
    level = float(ordered[np.searchsorted(light, light[-1] / 2)])  # a hot spot is bright, but has little of the light
    outlines = cv2.findContours((white >= 0.25 * level).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    rectangle = cv2.minAreaRect(max(outlines, key=cv2.contourArea))
    centre = np.array(rectangle[0])
    spots = np.vstack([centre, centre + 0.65 * (cv2.boxPoints(rectangle) - centre)]).round().astype(int)
    half = max(round(min(rectangle[1]) / 8), 3)
    spots = np.clip(spots, 0, np.array(white.shape[::-1]) - 1)
    return max(level, 1.0), [np.s_[max(y - half, 0) : y + half, max(x - half, 0) : x + half] for x, y in spots]


def adjust_centring(probe: Probe, observed: Observation) -> StepResult:
    """Light that misses the metasurface is not converted and LP2 stops it, so the centred position is brightest."""
    view = replace(observed.view, periods=max(observed.view.periods // 3, 1))  # the light level may still rise
    black_dn = float(probe.red(view, probe.black).mean())
    start_dn = np.array([red.mean() for red in probe.reds(view, probe.white, _FINAL_READINGS)]) - black_dn
    noise = float(start_dn.std(ddof=1) / start_dn.mean())
    frames = int(np.clip(min((noise / _WANTED_NOISE) ** 2, 1 / (view.periods * probe.period_s)), 1, _MAX_FRAMES))

    def read() -> dict[str, float]:
        return {"light": (float(probe.red(view, probe.white, frames).mean()) - black_dn) / float(start_dn.mean())}

    instruction = "Move the metasurface in x, then in y: past the highest score, and back to it."
    history = _ask_to_adjust(probe, "centring", instruction, read)
    last, plots = _final(history, "light"), (_plot("Centring", history),)
    best = _share_of_best(history, "light", "Run this step again, and stop at the highest score.")
    scores = np.array([one["light"] for one in history])
    # Only a score that fell and came back shows that there is no higher one further on.
    dip = float((np.minimum(np.maximum.accumulate(scores), last.value) - scores).max())
    reading_noise = max(noise / math.sqrt(frames), (last.uncertainty or 0.0) * math.sqrt(_FINAL_READINGS))
    if best.exceeded or dip > max(5 * reading_noise, _MIN_DIP):
        detail = f"The metasurface passes {best.measured.value:.1f}% of the most light that it passed while it moved."
        return StepResult.of("centring", detail, last, best, plots=plots)
    return StepResult(
        "centring",
        "unclear",
        detail="Whether the metasurface is centred is not known: the light was not seen to fall and rise again.",
        remedy="Run this step again. Along each axis, move the metasurface until the score falls, and then back.",
        command="labcapture calibrate centring",
        values=(last,),
        plots=plots,
    )


def _ask_to_adjust(
    probe: Probe, knob: Literal["focus", "centring"], instruction: str, read: Callable[[], dict[str, float]]
) -> list[dict[str, float]]:
    """The scores that the operator saw, then some more at the final position."""
    history: list[dict[str, float]] = []

    def watch() -> dict[str, float]:
        history.append(read())
        probe.progress.show(_plot(knob.capitalize(), history))
        return history[-1]

    watch()
    probe.bench.operator.ask(Adjust(knob, instruction, watch))
    for _ in range(_FINAL_READINGS):
        watch()
    return history


def _final(history: list[dict[str, float]], name: str) -> Value:
    scores = [one[name] for one in history[-_FINAL_READINGS:]]
    return Value(name=name, value=float(np.mean(scores)), uncertainty=np.std(scores, ddof=1) / len(scores) ** 0.5)


def _share_of_best(history: list[dict[str, float]], name: str, remedy: str) -> Check:
    """The highest of many noisy readings is too high, by about as much as is taken off here."""
    last = _final(history, name)
    noise = (last.uncertainty or 0.0) * math.sqrt(_FINAL_READINGS)
    highest = max(one[name] for one in history) - noise * math.sqrt(math.log(len(history)))
    best = max(highest, last.value, 1e-9)
    error = math.hypot(last.uncertainty or 0.0, noise / 2)  # the highest of many varies half as much as one
    share = Value(
        name="final score", value=100 * last.value / best, uncertainty=100 * error / best, unit="% of the highest"
    )
    return share.check(remedy, low=100 * _MIN_SHARE_OF_BEST)


def _plot(title: str, history: list[dict[str, float]]) -> Plot:
    readings = range(len(history))[-_HISTORY:]
    series = tuple(Series.of(name, readings, [history[i][name] for i in readings]) for name in history[-1])
    return Plot(title=title, x_label="reading", y_label="score", series=series)
