"""Finding an operator's mistake in a sweep, and asking for as little as possible again."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from labcapture_calibration.failures import CurveError
from labcapture_calibration.polarisation.curve import Curve
from labcapture_calibration.polarisation.dials import Dials
from labcapture_calibration.polarisation.meter import Clipped
from labcapture_calibration.polarisation.sweep import Sweep
from labcapture_hardware.base.operator import DIALS

T = TypeVar("T")

_OUTLIER_SIGMAS = 4.5
_MAX_MISFIT_SIGMAS = 15.0  # of readings that repeat: real elements do not follow the curve exactly
_MAX_ROUNDS = 10


class Mistake(CurveError):
    """Most likely a request was not carried out as asked, so the element is worth measuring once more."""


class DialMoved(Mistake):
    """A dial that should have stood still was wrong, and is now right again."""


def attempted(dials: Dials, work: Callable[[bool], T]) -> T:
    """Run `work` again after a mistake. It is told whether this attempt is the last."""
    last, moved = False, 0
    while True:
        try:
            return work(last)
        except (Mistake, Clipped) as mistake:
            if isinstance(mistake, DialMoved) and moved < 3:
                moved += 1
            elif last:
                raise
            else:
                last = True
                dials.forget()
            dials.explain(f"{mistake.cause} That measurement is repeated.")


def complete(dials: Dials, sweep: Sweep, wanted_deg: Callable[[Curve], Iterable[float]], within_deg: float) -> Curve:
    """Measure until the readings agree and include the wanted ones, which move if a wrong reading is replaced."""
    for _ in range(_MAX_ROUNDS):
        missing = [angle for angle in wanted_deg(sweep.curve()) if not sweep.has_reading_near(angle, within_deg)]
        dials.measure(sweep, *missing)
        if not _retake_outlier(dials, sweep) and not missing:
            return sweep.curve()
    raise _no_curve(sweep)


def set_and_check(dials: Dials, sweep: Sweep, setting_deg: Callable[[Curve], float]) -> None:
    """Leave the dial at a setting, whose reading is then the sweep's last and agrees with the others."""
    for _ in range(_MAX_ROUNDS):
        dials.measure(sweep, setting_deg(sweep.curve()))
        if not _retake_outlier(dials, sweep):
            return
    raise _no_curve(sweep)


def confirm_others(dials: Dials, sweep: Sweep, reason: str) -> None:
    """Ask for the other dials in the beam again, right after a reading. The light changes if one was wrong."""
    others = [dial for dial in DIALS if dial != sweep.dial and dials.in_beam[dial]]
    if not others:
        return
    dials.explain(reason)
    dials.confirm(*others)
    curve = sweep.curve()
    # The operator may have set each dial again, and near a null every one of them has the same slope.
    slope = (abs(float(curve(sweep.angles_deg[-1], 1))) + 1e-4 * curve.swing().value) * len(others) ** 0.5
    if sweep.sigmas_apart(sweep.powers[-1], dials.read(), slope) > _OUTLIER_SIGMAS:
        cause = f"{' or '.join(others)} was not at its reading while {sweep.dial} was turned."
        raise DialMoved(cause, "Check that each mount holds its angle, and align again.", sweep.plot())


def _retake_outlier(dials: Dials, sweep: Sweep) -> bool:
    """Return whether a reading was taken again."""
    if sweep.misfit() < _OUTLIER_SIGMAS:
        return False
    suspects, tolerable = sweep.suspects(), sweep.misfit(with_floor=False) < _MAX_MISFIT_SIGMAS
    if tolerable and (len(sweep.repeated_deg) >= 2 or not suspects):
        return False
    if not suspects:
        raise _no_curve(sweep)
    slope = float(sweep.curve()(sweep.angles_deg[suspects[0]], 1))
    angle_deg, before = sweep.angles_deg.pop(suspects[0]), sweep.powers.pop(suspects[0])
    dials.explain("The reading at this angle does not fit the others, so it is taken again.")
    dials.measure(sweep, angle_deg, again=True)
    first = not sweep.repeated_deg
    repeats = sweep.sigmas_apart(before, sweep.powers[-1], slope) < 3
    if repeats:
        sweep.repeated_deg.add(sweep.angles_deg[-1])
    if first or not repeats:
        confirm_others(dials, sweep, f"It should be there already, unless it was turned instead of {sweep.dial}.")
    return True


def _no_curve(sweep: Sweep) -> Mistake:
    return Mistake(
        f"The readings of {sweep.dial} do not lie on one curve, although they were taken again.",
        "Check that its mount does not slip and that the light is steady, and align again.",
        sweep.plot(),
    )
