"""Aligning LP1, QWP1, QWP2 and LP2 with as few dial turns as possible.

Every angle is found from a null of its own dial and set 45° or 90° from it, so a dial's zero and direction do
not matter. Each plate is set alone between crossed polarisers. Through a fixed metasurface the meter
reads only the sharp light, which has the same nulls: total power would lead to the wrong setting there.
"""

from dataclasses import replace

import numpy as np

from labcapture_calibration.polarisation.curve import Curve, ratio
from labcapture_calibration.polarisation.evaluate import evaluate_alignment
from labcapture_calibration.polarisation.meter import Clipped
from labcapture_calibration.polarisation.plate import describe_plate
from labcapture_calibration.polarisation.record import Estimate, Plate, Polarisation
from labcapture_calibration.polarisation.sweep import Dials, Sweep
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import StepResult
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import DIALS, Dial

_BESIDE_NULL_DEG = 6.0
_BESIDE_FILLED_NULL_DEG = 22.5  # through a metasurface, whose blurred light hides the null
_MIN_TRIM_DEG = 0.4  # a smaller error leaks under 5e-5, and is as likely QWP1's as QWP2's
_MAX_TRIM_DEG = 5.0
_MIN_MODULATION = 0.05
_MAX_RESIDUAL_SIGMAS = 15.0


def align_polarisation(probe: Probe) -> tuple[Polarisation, StepResult]:
    """Align all four from any start. It ends with them in the beam, in the obscured setting.

    The metasurface ends out of the beam, unless the bench file says that it is fixed. Each sweep goes to
    `progress.show` as a `Plot`. The handedness may be either: see `swap_handedness`.
    """
    dials, fixed = Dials(probe), probe.bench.config.metasurface_fixed
    probe.progress.start("Aligning the polarisation", 34 if fixed else 32)
    if not fixed:
        dials.place("metasurface", False)
    for dial in DIALS:
        dials.place(dial, dial == "LP1")
    _brighten_lp1(dials)
    dials.place("LP2", True)
    polarisers = _sweep_to_null(dials, dials.start_sweep("LP2 behind LP1", "LP2", 2))
    dials.turn("LP2", polarisers.null().value)
    polariser_leakage = None if fixed else _leakage(dials, polarisers)
    dials.place("QWP2", True)
    qwp2 = _set_plate(dials, "QWP2", polarisers)
    dials.place("QWP2", False)
    dials.place("QWP1", True)
    qwp1 = _set_plate(dials, "QWP1", polarisers)
    dials.place("QWP2", True)
    if fixed:
        _block_sharp_light(dials)
    leakage = None if fixed else _darken_qwp2(dials)
    polarisation = Polarisation(
        lp1_deg=dials.readings_deg["LP1"],
        qwp1=qwp1,
        qwp2=qwp2.model_copy(update={"reading_deg": dials.readings_deg["QWP2"]}),
        lp2_deg=dials.readings_deg["LP2"],
        lp2_null_deg=polarisers.null(),
        polariser_leakage=polariser_leakage,
        leakage=leakage,
        turns=dials.turns,
    )
    return polarisation, evaluate_alignment(polarisation, dials.sweeps)


def swap_handedness(probe: Probe, polarisation: Polarisation) -> tuple[Polarisation, StepResult]:
    """Turn both plates by 90° and trim QWP2 again. It starts from the obscured state and ends as the alignment does."""
    fixed = probe.bench.config.metasurface_fixed
    probe.progress.start("Swapping the handedness", 2 if fixed else 4)
    dials = Dials(probe)
    dials.readings_deg = polarisation.readings("obscured")
    dials.turn("QWP1", polarisation.qwp1.reading_deg + 90)
    leakage = None
    if fixed:
        dials.turn("QWP2", polarisation.qwp2.reading_deg + 90)
    else:
        dials.place("metasurface", False)
        dials.meter.find_beam()  # with only one plate turned, this is the bright state
        sweep = dials.start_sweep("QWP2 after the swap", "QWP2", 2)
        dials.measure(sweep, polarisation.qwp2.reading_deg)
        leakage = _trim(dials, sweep, polarisation.qwp2.reading_deg + 90)
    swapped = polarisation.model_copy(
        update={
            "qwp1": polarisation.qwp1.model_copy(update={"reading_deg": dials.readings_deg["QWP1"]}),
            "qwp2": polarisation.qwp2.model_copy(update={"reading_deg": dials.readings_deg["QWP2"]}),
            "leakage": leakage,
            "turns": polarisation.turns + dials.turns,
            "handedness_swapped": not polarisation.handedness_swapped,
        }
    )
    result, earlier = evaluate_alignment(swapped, dials.sweeps), probe.calibration.results.get("polarisation")
    return swapped, replace(result, plots=(*(earlier.plots if earlier else ()), *result.plots))


def _brighten_lp1(dials: Dials) -> None:
    """Mirrors and the DMD partly polarise the LED. No later reading is brighter than this maximum."""
    dials.turn("LP1", 0)
    try:
        dials.meter.find_beam()
    except BenchError:  # a well polarised source may be crossed with LP1
        dials.turn("LP1", 90)
        dials.meter.find_beam()
    sweep = dials.start_sweep("LP1 alone", "LP1", 2)
    while len(sweep.powers) < 3:
        try:
            dials.measure(sweep, dials.readings_deg["LP1"] + (60 if sweep.powers else 0))
        except Clipped:
            if not sweep.powers:
                raise
            dials.meter.find_beam()
            sweep.angles_deg, sweep.powers = [], []
    dials.turn("LP1", round(sweep.curve().peak().value))
    dials.meter.find_beam()


def _sweep_to_null(dials: Dials, sweep: Sweep) -> Curve:
    """Three readings determine the curve. One on each side of its null then refines it, even if the LED drifts."""
    period_deg = 360 / sweep.harmonic
    dials.measure(sweep, 0, period_deg / 3, 2 * period_deg / 3)
    coarse = sweep.curve()
    swing = coarse.swing()
    if swing.value < max(_MIN_MODULATION * coarse.coefficients[0], 5 * swing.uncertainty):
        raise BenchError(
            f"Turning {sweep.dial} hardly changes the light.",
            f"Check that the elements asked for are in the beam, and that {sweep.dial} is the one that turned."
            + (" Through a fixed metasurface, the bench must be in focus too." if sweep.through_metasurface else ""),
        )
    null_deg = round(coarse.null().value)
    beside_deg = _BESIDE_FILLED_NULL_DEG if sweep.through_metasurface else _BESIDE_NULL_DEG
    if sweep.through_metasurface and sweep.harmonic == 4:  # the blurred light shifts the two nulls in opposite ways
        dials.measure(sweep, null_deg + 90 - beside_deg, null_deg + 90 + beside_deg)
    dials.measure(sweep, null_deg - beside_deg, null_deg + beside_deg)
    if sweep.max_residual() > _MAX_RESIDUAL_SIGMAS:
        raise BenchError(
            f"The readings of {sweep.dial} do not lie on one curve.",
            "A dial may have been misread, or the light changed. Let the LED warm up, and align again.",
        )
    return sweep.curve()


def _set_plate(dials: Dials, dial: Dial, polarisers: Curve) -> Plate:
    """Between crossed polarisers a null is an axis. Set 45° from it, then measure the circularity with LP2."""
    crossed_deg = dials.readings_deg["LP2"]
    plate = _sweep_to_null(dials, dials.start_sweep(f"{dial} between crossed polarisers", dial, 4))
    dials.turn("LP2", crossed_deg + 60)
    off_axis = dials.meter.read()
    dials.turn(dial, plate.null().value + 45)
    analysed = dials.start_sweep(f"LP2 behind {dial}: flat if the light is circular", "LP2", 2)
    dials.measure(analysed, crossed_deg + 60, crossed_deg + 120, crossed_deg)
    return describe_plate(dials.readings_deg[dial], plate, analysed.curve(), polarisers.null(), off_axis)


def _darken_qwp2(dials: Dials) -> Estimate:
    """A null cannot distinguish a fast axis from a slow one, so QWP2 is either right or 90° off."""
    sweep = dials.start_sweep("QWP2 in circular light", "QWP2", 2)
    dials.measure(sweep, dials.readings_deg["QWP2"], dials.readings_deg["QWP2"] + 90)
    return _trim(dials, sweep, sweep.angles_deg[np.argmin([power.value for power in sweep.powers])])


def _trim(dials: Dials, sweep: Sweep, expected_deg: float) -> Estimate:
    dials.measure(sweep, expected_deg - _BESIDE_NULL_DEG, expected_deg + _BESIDE_NULL_DEG)
    error_deg = (sweep.curve().null().value - expected_deg + 90) % 180 - 90
    if abs(error_deg) > _MAX_TRIM_DEG:
        raise BenchError(
            f"QWP2 is darkest {abs(error_deg):.0f}° from the angle that its axis predicts.",
            "Check that each plate faces the same way as before, with its dial unchanged. Then align again.",
        )
    dials.turn("QWP2", expected_deg + error_deg * (abs(error_deg) > _MIN_TRIM_DEG))
    return _leakage(dials, sweep.curve())


def _leakage(dials: Dials, curve: Curve) -> Estimate:
    return ratio(dials.meter.read(), curve.at(curve.peak().value))


def _block_sharp_light(dials: Dials) -> None:
    """As `_darken_qwp2`, but through a metasurface, whose blurred light hides the depth of the null."""
    first_deg, first = dials.readings_deg["QWP2"], dials.meter.read().value
    dials.turn("QWP2", first_deg + 90)
    second = dials.meter.read().value
    if max(first, second) < 2 * min(first, second):
        raise BenchError(
            "The two settings of QWP2 pass about the same amount of sharp light.",
            "Check that both plates are in the beam, facing the same way as before, and align again.",
        )
    if first < second:
        dials.turn("QWP2", first_deg)
