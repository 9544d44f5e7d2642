"""The alignment of each element. Each asks for everything that it needs, so that it can be repeated by itself.

Every angle is found from a null of its own dial and set 45° or 90° from it, so a dial's zero and direction do
not matter. Each plate is set alone between crossed polarisers. Through a fixed metasurface the meter
reads only the sharp light, which has the same nulls: total power would lead to the wrong setting there.
"""

import numpy as np

from labcapture_calibration.polarisation.curve import Curve, ratio
from labcapture_calibration.polarisation.dials import Dials
from labcapture_calibration.polarisation.evaluate import plate_checks
from labcapture_calibration.polarisation.meter import Clipped
from labcapture_calibration.polarisation.plate import describe_plate
from labcapture_calibration.polarisation.record import Crossed, Estimate, Plate
from labcapture_calibration.polarisation.retake import Mistake, complete, confirm_others, set_and_check
from labcapture_calibration.polarisation.sweep import Sweep
from labcapture_calibration.results import Plot
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import Dial

Plots = tuple[Plot, ...]

_BESIDE_NULL_DEG = 6.0
_BESIDE_FILLED_NULL_DEG = 22.5  # through a metasurface, whose blurred light hides the null
_MIN_TRIM_DEG = 0.4  # a smaller error leaks under 5e-5, and is as likely QWP1's as QWP2's
_MAX_TRIM_DEG = 5.0
_MIN_MODULATION = 0.05
_DOUBTFUL_LEAKAGE = 3e-4  # of polarisers that are 1° from crossed
_MAX_CROSSED_LEAKAGE = 0.05
_ALREADY_THERE = "It should be there already: read its dial again."


class PlatesChanged(Mistake):
    """The two plates do not fit what was measured of each."""


def brighten_lp1(dials: Dials) -> tuple[float, Plots]:
    """Mirrors and the DMD partly polarise the LED. No later reading is brighter than this maximum."""
    dials.arrange("LP1")
    dials.turn("LP1", 0)
    try:
        dials.find_beam()
    except BenchError:  # a well polarised source may be crossed with LP1
        dials.turn("LP1", 90)
        dials.find_beam()

    def brightest_deg(curve: Curve) -> float:
        """A weakly polarised source has no clear peak, which must not keep the operator turning."""
        peak_deg, now_deg = round(curve.peak().value), dials.readings_deg["LP1"]
        return now_deg if len(sweep.powers) > 3 and curve(now_deg) > 0.99 * curve(peak_deg) else peak_deg

    while True:
        sweep = Sweep("LP1 alone", "LP1", 2, dials.fixed)
        try:
            dials.measure(sweep, *(dials.readings_deg["LP1"] + step_deg for step_deg in (0, 60, 120)))
            set_and_check(dials, sweep, brightest_deg)
            return dials.readings_deg["LP1"], (sweep.plot(),)
        except Clipped:
            if not sweep.powers:
                raise
            dials.find_beam()


def cross_polarisers(dials: Dials, lp1_deg: float) -> tuple[Crossed, Plots]:
    _start_with_polarisers(dials, lp1_deg)
    sweep = Sweep("LP2 behind LP1", "LP2", 2, dials.fixed, Estimate(value=0, uncertainty=0.01))
    _sweep_to_null(dials, sweep)
    confirm_others(dials, sweep, _ALREADY_THERE)  # at its peak, the light does not show that LP1 was misread
    set_and_check(dials, sweep, lambda curve: curve.null().value)
    null, leakage = sweep.curve().null(), None
    if not dials.fixed:
        leakage = _leakage(sweep.powers[-1], sweep)
        if leakage.value > _MAX_CROSSED_LEAKAGE:
            remedy = "Check that LP1 and LP2 are linear polarisers, and that nothing else is in the beam."
            raise Mistake(f"LP2 passes {leakage.value:.0%} of the light at its darkest.", remedy, sweep.plot())
        if leakage.value - 3 * leakage.uncertainty > _DOUBTFUL_LEAKAGE:
            dials.explain(_ALREADY_THERE)
            dials.confirm("LP2")
            leakage = _leakage(dials.read(), sweep)
    return Crossed(lp1_deg=lp1_deg, lp2_deg=dials.readings_deg["LP2"], null_deg=null, leakage=leakage), (sweep.plot(),)


def check_crossed(dials: Dials, crossed: Crossed) -> None:
    """Raise `Mistake` if the polarisers no longer cross at the readings that were found earlier."""
    _start_with_polarisers(dials, crossed.lp1_deg)
    sweep, beside_deg = Sweep("LP2 behind LP1", "LP2", 2, dials.fixed), _beside_deg(dials)
    dials.measure(sweep, *(crossed.lp2_deg + step_deg for step_deg in (90, beside_deg, -beside_deg)))
    null = sweep.curve().null()
    if abs(_apart_deg(null.value, crossed.null_deg.value)) > _MIN_TRIM_DEG + min(4 * null.uncertainty, _MAX_TRIM_DEG):
        raise Mistake("LP1 and LP2 do not cross where they did before.", "", sweep.plot())


def set_plate(dials: Dials, dial: Dial, crossed: Crossed, last: bool) -> tuple[Plate, Plots]:
    """Between crossed polarisers a null is an axis. Set 45° from it, then measure the circularity with LP2."""
    _return_to_crossed(dials, crossed, doubtful=dial == "QWP1")
    dials.place(dial, True)
    floor = 2 * max(crossed.leakage.value, 0) if crossed.leakage else 0.0
    title = f"{dial} between crossed polarisers"
    sweep = Sweep(title, dial, 4, dials.fixed, Estimate(value=floor, uncertainty=floor + 1e-3))
    curve = _sweep_to_null(dials, sweep)
    dials.turn("LP2", crossed.lp2_deg + 60)
    off_axis = dials.read()
    if off_axis.value < curve.swing().value / 2:  # it is at least 0.8 of that
        dials.explain("Too little light passes for this angle, so the reading is taken again.")
        dials.confirm("LP2", dial, "LP1")
        off_axis = dials.read()
    for again in (False, True):
        reading_deg = dials.turn(dial, curve.null().value + 45, again)
        if again:
            dials.confirm("LP1")
        analysed = Sweep(f"LP2 behind {dial}: flat if the light is circular", "LP2", 2, dials.fixed)
        dials.measure(analysed, *(crossed.lp2_deg + step_deg for step_deg in (60, 120, 0)))
        plate = describe_plate(reading_deg, curve, analysed.curve(), crossed.null_deg, off_axis)
        angle, circularity = plate_checks(dial, plate, dials.limits)
        if angle.status == "ok" and circularity.passed:
            break
        if not again:
            dials.explain(f"The light behind {dial} is not circular, so that is measured again.")
    if not (angle.passed or last):
        raise Mistake(f"{dial} is {plate.miss_deg.value:.1f}° from its correct angle.", "")
    return plate, (sweep.plot(), analysed.plot())


def darken_qwp2(dials: Dials, qwp1: Plate, qwp2: Plate) -> tuple[Estimate | None, Plots]:
    """A null cannot distinguish a fast axis from a slow one, so QWP2 is either right or 90° off."""
    reading_deg = qwp2.reading_deg
    if dials.fixed:
        _block_sharp_light(dials, reading_deg)
        return None, ()
    sweep = null_sweep("QWP2 in circular light", qwp1, qwp2)
    dials.measure(sweep, reading_deg, reading_deg + 90)
    return trim_qwp2(dials, sweep, reading_deg, reading_deg + 90)


def null_sweep(title: str, *plates: Plate) -> Sweep:
    """Plates that retard by δ make the null of QWP2 tan²(δ/2) times as steep as quarter-wave plates do."""
    half_rad = np.radians(np.mean([plate.retardance_deg.value for plate in plates])) / 2
    return Sweep(title, "QWP2", 2, False, shape_error=0.01 + abs(np.log(np.tan(half_rad))))


def trim_qwp2(dials: Dials, sweep: Sweep, *candidates_deg: float) -> tuple[Estimate, Plots]:
    """Set QWP2 to its null, which should be at one of the candidates. Return the leakage there."""

    def expected_deg(curve: Curve) -> float:
        return min(candidates_deg, key=lambda angle_deg: float(curve(angle_deg)))

    def error_deg(curve: Curve) -> float:
        return _apart_deg(curve.null().value, expected_deg(curve))

    sweep.floor = Estimate(value=0, uncertainty=2 * dials.limits.max_null_leakage)
    curve = complete(dials, sweep, lambda curve: _beside(expected_deg(curve), _BESIDE_NULL_DEG), 1.0)
    if abs(error_deg(curve)) > _MIN_TRIM_DEG:
        confirm_others(dials, sweep, f"QWP2 is not darkest where it should be. {_ALREADY_THERE}")
    if abs(error_deg(curve)) > _MAX_TRIM_DEG or curve.swing().value < curve.coefficients[0]:
        raise PlatesChanged(
            "QWP2 does not darken the light at the angle that its axis predicts.",
            "Check that both plates are in the beam, facing the same way as before. Then align again.",
            sweep.plot(),
        )
    setting_deg = expected_deg(curve) + error_deg(curve) * (abs(error_deg(curve)) > _MIN_TRIM_DEG)
    set_and_check(dials, sweep, lambda _: setting_deg)
    leakage = _leakage(sweep.powers[-1], sweep)
    if leakage.value > dials.limits.max_null_leakage:
        dials.explain(f"The null is not deep enough. {_ALREADY_THERE}")
        dials.confirm("QWP2", "LP2", "QWP1", "LP1")
        leakage = _leakage(dials.read(), sweep)
    return leakage, (sweep.plot(),)


def _block_sharp_light(dials: Dials, reading_deg: float) -> None:
    """Blurred light hides the depth of the null, and a design's own core may pass more sharp light than the other
    setting does. That setting has no blurred light, so the sharp share of all the light tells them apart."""
    dials.explain(_ALREADY_THERE)
    dials.confirm("LP2")
    shares = {}
    for angle_deg in (reading_deg, reading_deg + 90):
        dials.turn("QWP2", angle_deg)
        shares[angle_deg] = dials.read().value / max(dials.read(all_light=True).value, 1e-9)
    best_deg = min(shares, key=shares.__getitem__)
    if max(shares.values()) < 1.5 * shares[best_deg]:
        raise PlatesChanged(
            "The image is about as sharp at both settings of QWP2.",
            "Check that both plates are in the beam, facing the same way as before, and align again.",
        )
    dials.turn("QWP2", best_deg, again=True)


def _start_with_polarisers(dials: Dials, lp1_deg: float) -> None:
    dials.arrange("LP1")
    dials.turn("LP1", lp1_deg)
    dials.find_beam()
    dials.place("LP2", True)


def _return_to_crossed(dials: Dials, crossed: Crossed, doubtful: bool) -> None:
    """`doubtful` is for an LP2 that was last turned in circular light, which does not show a wrong reading."""
    dials.arrange("LP1", "LP2")
    dials.turn("LP1", crossed.lp1_deg)
    dials.turn("LP2", crossed.lp2_deg)
    if crossed.leakage:
        now, before = ratio(dials.read(), dials.meter.bright), crossed.leakage
        if now.value > 1.5 * before.value + _DOUBTFUL_LEAKAGE / 4 + 4 * np.hypot(now.uncertainty, before.uncertainty):
            dials.explain("The crossed polarisers pass more light than before.")
            dials.confirm("LP2", "LP1")
    elif doubtful:
        dials.explain(_ALREADY_THERE)
        dials.confirm("LP2")


def _sweep_to_null(dials: Dials, sweep: Sweep) -> Curve:
    """Three readings determine the curve. One on each side of its null then refines it, even if the LED drifts."""
    dials.measure(sweep, 0, sweep.period_deg / 3, 2 * sweep.period_deg / 3)
    coarse, beside_deg = sweep.curve(), _beside_deg(dials)
    swing = coarse.swing()
    least = max(_MIN_MODULATION * coarse.coefficients[0], 5 * swing.uncertainty, 0.01 * dials.meter.bright.value)
    if swing.value < least:
        raise Mistake(
            f"Turning {sweep.dial} hardly changes the light.",
            f"Check that the elements asked for are in the beam, and that {sweep.dial} is the one that turned."
            + (" Through a fixed metasurface, the bench must be in focus too." if dials.fixed else ""),
            sweep.plot(),
        )
    # The blurred light of a metasurface shifts a plate's two nulls in opposite ways.
    nulls_deg = (90, 0) if dials.fixed and sweep.harmonic == 4 else (0,)

    def wanted_deg(curve: Curve) -> list[float]:
        return [angle for step in nulls_deg for angle in _beside(round(curve.null().value) + step, beside_deg)]

    dials.measure(sweep, *wanted_deg(coarse))
    return complete(dials, sweep, wanted_deg, 0.6 * beside_deg)


def _beside_deg(dials: Dials) -> float:
    return _BESIDE_FILLED_NULL_DEG if dials.fixed else _BESIDE_NULL_DEG


def _beside(null_deg: float, beside_deg: float) -> tuple[float, float]:
    return null_deg - beside_deg, null_deg + beside_deg


def _apart_deg(first_deg: float, second_deg: float) -> float:
    return (first_deg - second_deg + 90) % 180 - 90


def _leakage(power: Estimate, sweep: Sweep) -> Estimate:
    curve = sweep.curve()
    return ratio(power, curve.at(curve.peak().value))
