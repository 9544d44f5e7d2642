"""Guiding the operator back to the stored dial settings."""

from labcapture_calibration.failures import set_failure
from labcapture_calibration.polarisation.curve import ratio
from labcapture_calibration.polarisation.dials import Dials
from labcapture_calibration.polarisation.record import Polarisation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import StepResult, Value
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import DIALS

_ALIGN = "Run the polarisation calibration step.", "labcapture calibrate polarisation"


def restore_dials(probe: Probe) -> StepResult:
    """Ask for every element and stored reading, and check their null. It ends in the obscured state."""
    polarisation, dials = probe.calibration.polarisation, Dials(probe)
    if polarisation is None:
        raise BenchError("This bench has no stored dial settings.", *_ALIGN)
    probe.progress.start("Going back to the stored dial settings", 4 if dials.fixed else 5)
    result = dials.run(lambda: _restore(dials, polarisation))
    if result.passed:
        set_failure(probe.bench.folder, "polarisation", None)
    return result


def _restore(dials: Dials, polarisation: Polarisation) -> StepResult:
    settings = ", ".join(f"{dial} {angle:.2f}°" for dial, angle in polarisation.readings("obscured").items())
    dials.arrange(*DIALS)
    if dials.fixed:
        for dial, reading_deg in polarisation.readings("obscured").items():
            dials.turn(dial, reading_deg)
        detail = f"The dials are at {settings}. A fixed metasurface hides their null, so it was not checked."
        return StepResult("dials", "unclear", "", detail, "Run the leak step.", command="labcapture calibrate leak")
    # An alignment that failed for its leakage is still the stored one.
    limit = max(dials.limits.max_null_leakage, 1.5 * polarisation.leakage.value if polarisation.leakage else 0.0)
    for again in (False, True):
        for dial, reading_deg in polarisation.readings("reference").items():
            dials.turn(dial, reading_deg, again)
        dials.find_beam()
        dials.turn("LP2", polarisation.lp2_deg)
        leakage = ratio(dials.read(), dials.meter.bright)
        check = Value(name="leakage", value=leakage.value, uncertainty=leakage.uncertainty).check(*_ALIGN, high=limit)
        if check.passed or again:
            break
        dials.explain("These settings do not give the stored null, so each is asked for again.")
    dials.place("metasurface", True)
    verdict = "they still give a null" if check.passed else "they no longer give a null, so an element has changed"
    return StepResult.of("dials", f"The dials are at {settings}, and {verdict}.", check)
