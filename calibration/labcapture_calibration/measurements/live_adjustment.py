"""Steps in which the operator adjusts something or waits while a live score is shown: focus, centring and warm-up."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from labcapture_calibration.probing.observation import SHARP_CONTRAST, Observation, smooth
from labcapture_calibration.probing.patterns import checkerboard
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import Picture, Plot, Series, StepResult, Value
from labcapture_hardware.base.operator import Adjust

_MIN_FOCUS_CONTRAST = 0.72
_MIN_SHARE_OF_BEST = 0.97
_MAX_DRIFT = 0.002  # per minute
_WARM_STEP_S, _WARM_WINDOW, _WARM_TIMEOUT_S = 5.0, 13, 1800.0
_HISTORY = 400


def adjust_focus(probe: Probe, observed: Observation) -> StepResult:
    """The contrast of a fine checkerboard, in the middle and in the worst corner.

    Far from focus both are zero, so the main score adds the contrast of a coarse checkerboard.
    """
    view = observed.view
    board, coarse = (checkerboard(probe.size_px, cell_px) for cell_px in (probe.fine_px // 2, 3 * probe.fine_px))
    black = probe.red(view, probe.black)
    white = smooth(probe.red(view, probe.white) - black)
    bright = cv2.erode((white > 0.5 * white.max()).astype(np.uint8), np.ones((7, 7), np.uint8))
    rectangle = cv2.minAreaRect(np.argwhere(bright)[:, ::-1].astype(np.float32))
    centre = np.array(rectangle[0])
    spots = np.vstack([centre, centre + 0.75 * (cv2.boxPoints(rectangle) - centre)]).round().astype(int)
    half = max(round(min(rectangle[1]) / 11), 3)
    zones = [np.s_[max(y - half, 0) : y + half, max(x - half, 0) : x + half] for x, y in spots]

    def read() -> dict[str, float]:
        shares, rough = ((probe.red(view, pattern) - black) / np.maximum(white, 1.0) for pattern in (board, coarse))
        middle, *corners = (2 * float(shares[zone].std()) for zone in zones)
        return {"overall": middle / 2 + float(rough[bright > 0].std()), "centre": middle, "corners": min(corners)}

    history = _ask_to_adjust(probe, "focus", "Focus the camera's lens until the scores are highest.", read)
    last = history[-1]
    centre_check = Value(name="centre, last reading", value=last["centre"]).check(
        "Move the camera or its lens along the beam, and run this step again.",
        low=max(_MIN_FOCUS_CONTRAST, _MIN_SHARE_OF_BEST * max(scores["centre"] for scores in history)),
    )
    corner_check = Value(name="corners, last reading", value=last["corners"]).check(
        "The camera is tilted: make it perpendicular to the beam.", low=SHARP_CONTRAST
    )
    sharpness = "in focus" if corner_check.passed else "sharp in the middle only"
    verdict = sharpness if centre_check.passed else "out of focus"
    detail = f"The image is {verdict}: contrast {last['centre']:.2f} in the middle, {last['corners']:.2f} at worst."
    plots = (_plot("Focus", history), Picture.of("Checkerboard", probe.red(view, board) - black))
    return StepResult.of("focus", detail, *_final_values(history), centre_check, corner_check, plots=plots)


def adjust_centring(probe: Probe, observed: Observation) -> StepResult:
    """Light that misses the metasurface is not converted and LP2 stops it, so the centred position is brightest."""
    view = replace(observed.view, periods=max(observed.view.periods // 3, 1))  # the light level may still rise
    black_dn = float(probe.red(view, probe.black).mean())
    start_dn = float(probe.red(view, probe.white).mean()) - black_dn

    def read() -> dict[str, float]:
        return {"light": (float(probe.red(view, probe.white).mean()) - black_dn) / start_dn}

    instruction = "Move the metasurface in x, then in y, until the score is highest."
    history = _ask_to_adjust(probe, "centring", instruction, read)
    share = history[-1]["light"] / max(scores["light"] for scores in history)
    return StepResult.of(
        "centring",
        f"The metasurface passes {share:.1%} of the highest intensity that was measured while it moved.",
        *_final_values(history),
        Value(name="last reading", value=100 * share, unit="% of the highest").check(
            "Run this step again, and stop at the highest score.", low=100 * _MIN_SHARE_OF_BEST
        ),
        plots=(_plot("Centring", history),),
    )


def wait_for_warm_up(probe: Probe, observed: Observation) -> StepResult:
    """Measure a white pattern until its drift over the last minute is small."""
    clock = probe.bench.clock
    view = replace(observed.view, periods=max(observed.view.periods // 2, 1))
    started_s = clock.now_s()
    minutes: list[float] = []
    light: list[float] = []
    drift, error = 1.0, 0.0
    while abs(drift) > _MAX_DRIFT and clock.now_s() - started_s < _WARM_TIMEOUT_S:
        light.append(float(probe.difference(view, probe.white).mean()))
        minutes.append((clock.now_s() - started_s) / 60)
        series = (Series.of("white", minutes, np.divide(light, light[0])),)
        plot = Plot(title="LED warm-up", x_label="minutes", y_label="relative intensity", series=series)
        probe.progress.show(plot)
        if len(light) >= _WARM_WINDOW:
            recent = np.divide(light[-_WARM_WINDOW:], light[-1])
            (drift, _), covariance = np.polyfit(minutes[-_WARM_WINDOW:], recent, 1, cov=True)
            error = np.sqrt(covariance[0, 0])
        for _ in range(int(_WARM_STEP_S * 4)):
            probe.progress.check()
            clock.sleep(0.25)
    return StepResult.of(
        "warmup",
        f"After {minutes[-1]:.0f} min the intensity drifts by {drift:+.2%} per minute.",
        Value(name="drift", value=100 * drift, uncertainty=100 * error, unit="% per minute").check(
            "Give the LED a heat sink and a constant-current driver.", low=-100 * _MAX_DRIFT, high=100 * _MAX_DRIFT
        ),
        plots=(plot,),
    )


def _ask_to_adjust(
    probe: Probe, knob: Literal["focus", "centring"], instruction: str, read: Callable[[], dict[str, float]]
) -> list[dict[str, float]]:
    """The scores that the operator saw, then three more at the final position."""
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
