"""Steps in which the operator works a knob or waits while a score runs live: focus, centring and warm-up."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from labcapture_calibration.probing.patterns import checkerboard
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.survey import SHARP_CONTRAST, Survey, smooth
from labcapture_calibration.results import Picture, Plot, Series, StepResult, Value
from labcapture_hardware.base.findings import status_of
from labcapture_hardware.base.operator import Adjust

_GOOD_FOCUS = 0.72
_NEAR_BEST = 0.97
_WARM_DRIFT = 0.002  # a minute
_WARM_STEP_S, _WARM_WINDOW, _WARM_MOST_S = 5.0, 13, 1800.0
_HISTORY = 400


def adjust_focus(probe: Probe, seen: Survey) -> StepResult:
    """The contrast of a fine checkerboard, in the middle and in the worst corner.

    Far from focus both are nil, so the main score adds that of a coarse one, which shows the way.
    """
    view = seen.view
    board, coarse = (checkerboard(probe.size_px, cell_px) for cell_px in (probe.fine_px // 2, 3 * probe.fine_px))
    black = probe.red(view, probe.black)
    white = smooth(probe.red(view, probe.white) - black)
    lit = cv2.erode((white > 0.5 * white.max()).astype(np.uint8), np.ones((7, 7), np.uint8))
    rectangle = cv2.minAreaRect(np.argwhere(lit)[:, ::-1].astype(np.float32))
    centre = np.array(rectangle[0])
    spots = np.vstack([centre, centre + 0.75 * (cv2.boxPoints(rectangle) - centre)]).round().astype(int)
    half = max(round(min(rectangle[1]) / 11), 3)
    zones = [np.s_[max(y - half, 0) : y + half, max(x - half, 0) : x + half] for x, y in spots]

    def read() -> dict[str, float]:
        shares, rough = ((probe.red(view, pattern) - black) / np.maximum(white, 1.0) for pattern in (board, coarse))
        middle, *corners = (2 * float(shares[zone].std()) for zone in zones)
        return {"overall": middle / 2 + float(rough[lit > 0].std()), "centre": middle, "corners": min(corners)}

    history = _follow(probe, "focus", "Focus the camera's lens until the scores are highest.", read)
    last = history[-1]
    if last["centre"] < _GOOD_FOCUS or last["centre"] < _NEAR_BEST * max(scores["centre"] for scores in history):
        verdict, remedy = "out of focus", "Move the camera or its lens along the beam, and run this step again."
    elif last["corners"] < SHARP_CONTRAST:
        verdict, remedy = "sharp in the middle only", "Square the camera to the beam: it is tilted."
    else:
        verdict, remedy = "in focus", ""
    return StepResult(
        "focus",
        status_of(not remedy),
        detail=f"The image is {verdict}: contrast {last['centre']:.2f} in the middle, {last['corners']:.2f} at worst.",
        remedy=remedy,
        values=_final_values(history),
        plots=(_plot("Focus", history), Picture.of("Checkerboard", probe.red(view, board) - black)),
    )


def adjust_centring(probe: Probe, seen: Survey) -> StepResult:
    """Light that misses the metasurface is not converted and LP2 stops it, so the centred place is the brightest."""
    view = replace(seen.view, periods=max(seen.view.periods // 3, 1))  # room for the light to rise
    black_dn = float(probe.red(view, probe.black).mean())
    start_dn = float(probe.red(view, probe.white).mean()) - black_dn

    def read() -> dict[str, float]:
        return {"light": (float(probe.red(view, probe.white).mean()) - black_dn) / start_dn}

    history = _follow(probe, "centring", "Move the metasurface in x, then in y, until the light is highest.", read)
    share = history[-1]["light"] / max(scores["light"] for scores in history)
    passed = share > _NEAR_BEST
    return StepResult(
        "centring",
        status_of(passed),
        detail=f"The metasurface passes {share:.1%} of the most light that was seen while it moved.",
        remedy="" if passed else "Run this step again, and stop at the highest score.",
        values=_final_values(history),
        plots=(_plot("Centring", history),),
    )


def wait_for_warm_up(probe: Probe, seen: Survey) -> StepResult:
    """Watches white until its drift over the last minute is small."""
    clock = probe.bench.clock
    view = replace(seen.view, periods=max(seen.view.periods // 2, 1))
    started_s = clock.now_s()
    minutes: list[float] = []
    light: list[float] = []
    drift, error = 1.0, 0.0
    while abs(drift) > _WARM_DRIFT and clock.now_s() - started_s < _WARM_MOST_S:
        light.append(float(probe.contrast(view, probe.white).mean()))
        minutes.append((clock.now_s() - started_s) / 60)
        series = (Series.of("white", minutes, np.divide(light, light[0])),)
        plot = Plot(title="LED warm-up", x_label="minutes", y_label="light", series=series)
        probe.progress.show(plot)
        if len(light) >= _WARM_WINDOW:
            recent = np.divide(light[-_WARM_WINDOW:], light[-1])
            (drift, _), covariance = np.polyfit(minutes[-_WARM_WINDOW:], recent, 1, cov=True)
            error = np.sqrt(covariance[0, 0])
        for _ in range(int(_WARM_STEP_S * 4)):
            probe.progress.check()
            clock.sleep(0.25)
    passed = bool(abs(drift) <= _WARM_DRIFT)
    return StepResult(
        "warmup",
        status_of(passed),
        detail=f"After {minutes[-1]:.0f} min the light drifts by {drift:+.2%} a minute.",
        remedy="" if passed else "Give the LED a heat sink and a constant-current driver.",
        values=(Value(name="drift", value=100 * drift, uncertainty=100 * error, unit="% a minute"),),
        plots=(plot,),
    )


def _follow(
    probe: Probe, knob: Literal["focus", "centring"], instruction: str, read: Callable[[], dict[str, float]]
) -> list[dict[str, float]]:
    """The scores that the operator saw, then three more of where the knob was left."""
    history: list[dict[str, float]] = []

    def watch() -> dict[str, float]:
        history.append(read())
        probe.progress.show(_plot(knob.capitalize(), history))
        return history[-1]

    watch()
    probe.bench.operator.ask(Adjust(knob, instruction, watch))
    for _ in range(3):
        watch()
    return history


def _final_values(history: list[dict[str, float]]) -> tuple[Value, ...]:
    last = {name: [scores[name] for scores in history[-3:]] for name in history[-1]}
    return tuple(
        Value(name=name, value=float(np.mean(scores)), uncertainty=float(np.std(scores, ddof=1) / np.sqrt(3)))
        for name, scores in last.items()
    )


def _plot(title: str, history: list[dict[str, float]]) -> Plot:
    readings = range(len(history))[-_HISTORY:]
    series = tuple(Series.of(name, readings, [history[i][name] for i in readings]) for name in history[-1])
    return Plot(title=title, x_label="reading", y_label="score", series=series)
