"""Whether intensities add, as they do in incoherent light."""

import math

import numpy as np

from labcapture_calibration.fitting.noise import blur, root
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.patterns import checkerboard
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import Plot, Series, StepResult, Value
from labcapture_hardware.base.arrays import Floats

_PASSES = (2, 5, 12)  # more are taken until the result is clear
_OF_THREE = 1.5  # the RMS of the largest of three errors, in that of one


def measure_superposition(probe: Probe, observed: Observation) -> StepResult:
    """With incoherent light, a checkerboard and its complement add up to white (Eq. 1)."""
    view, limit = observed.over(probe.calibration.roi), probe.limits.max_superposition_error_percent
    cells_px = [max(probe.fine_px // 4, 1), probe.fine_px, 2 * probe.fine_px]
    boards = [checkerboard(probe.size_px, cell_px) for cell_px in cells_px]

    def excess() -> Floats:
        black, white = probe.red(view, probe.black), probe.red(view, probe.white, 2)
        pairs = [(probe.red(view, one) - black, probe.red(view, 1 - one) - black) for one in boards]
        reds = [white - black] + [_without_shake(*pair, white - black) for pair in pairs]
        images = np.array([probe.upright(view, red, probe.size_px // 2) for red in reds])
        level = blur(images[0], 1.0)
        return np.asarray(images[1:] / np.maximum(level, np.median(level)))  # a hot spot must not outweigh the rest

    passes: list[Floats] = []
    for count in _PASSES:
        passes += [excess() for _ in range(count - len(passes))]
        # The noise of the mean is known from the passes, and subtracted from its square.
        noise = np.var(passes, axis=0, ddof=1).mean(axis=(1, 2)) / count
        squares = (np.mean(passes, axis=0) ** 2).mean(axis=(1, 2)) - noise
        error, scatter = root(squares.max(), 3 * noise.max() / probe.calibration.geometry.red_samples_across)
        uncertainty = math.hypot(scatter, _OF_THREE * (probe.calibration.led_noise or 0) / math.sqrt(count))
        check = Value(name="error", value=100 * error, uncertainty=100 * uncertainty, unit="% of white").check(
            "Put a diffuser between the LED and the DMD, so that the light fills the pupil.", high=limit
        )
        if abs(error - limit / 100) > (3 if error > limit / 100 else 2) * uncertainty:
            break
    probe.record(superposition_error=error)
    series = (
        Series.of("measured", cells_px, 100 * np.sqrt(np.maximum(squares, 0)), "points"),
        Series.of("limit", [0, cells_px[-1]], [limit] * 2),
    )
    conclusions = {"ok": ", so intensities add.", "failed": ": the light is partly coherent, so no convolution fits."}
    return StepResult.of(
        "superposition",
        f"The sum of complementary checkerboards differs from white by {error:.1%}{conclusions.get(check.status, '.')}",
        check,
        plots=(Plot(title="Superposition", x_label="cell (px)", y_label="RMS error (% of white)", series=series),),
    )


def _without_shake(first: Floats, second: Floats, white: Floats) -> Floats:
    """The excess of a pair over white, less the part that a movement between the three frames explains."""
    excess = first + second - white
    # The noise of the pair's difference is independent of its sum's, and a gradient leaves out the site itself.
    slopes = np.array([slope.ravel() for image in (first - second, white) for slope in np.gradient(image)], float)
    shifts = np.linalg.lstsq(slopes @ slopes.T, slopes @ excess.ravel(), rcond=1e-6)[0]
    return np.asarray(excess - (shifts @ slopes).reshape(excess.shape), np.float32)
