"""Telling from the light which state the bench is in, and having it brought into the other."""

from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.survey import Survey, checker_contrast, survey
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import Place, TurnBy
from labcapture_hardware.devices import BenchState

_DIM_PERIODS = 30
_DIM_SHARE = 0.5  # of the calibrated reference's light
_DEFOCUS_CONTRAST = 0.5  # of a coarse checkerboard, which a lens's blur leaves and a metasurface's does not


class NotSharp(BenchError):
    """The bench should be in the reference state, but its picture is blurred."""


def look(probe: Probe) -> Survey:
    """Within the ROI if there is one and it holds light, else over the whole sensor."""
    calibration = probe.calibration
    periods = min((light.exposure_periods for light in calibration.light.values()), default=1)
    if calibration.framing and (seen := survey(probe, calibration.roi, periods)).lit:
        return seen
    return survey(probe, probe.sensor, periods)


def state_of(probe: Probe, seen: Survey) -> BenchState | None:
    """None if it is dark, or sharp but so dim that it may be between the states.

    Crossed polarisers leak a sharp picture, and so does a metasurface that was put in before LP2 was turned.
    """
    if not seen.lit:
        return None
    if not seen.sharp:
        return "obscured"
    known = probe.calibration.light.get("reference")
    if known and not probe.bench.config.metasurface_fixed:
        return "reference" if seen.dn_per_period > _DIM_SHARE * known.white_dn_per_s * probe.period_s else None
    usual_periods = 10 * known.exposure_periods if known else _DIM_PERIODS
    return "reference" if seen.view.periods <= usual_periods else None


def bring_into(probe: Probe, seen: Survey, state: BenchState) -> Survey:
    """Ask the operator for `state`, and check the result."""
    polarisation = probe.calibration.polarisation
    if polarisation:
        probe.bench.mounts["LP2"].turn_to(polarisation.readings(state)["LP2"])
        place_metasurface(probe, state == "obscured")
        after = look(probe)
    else:
        after = _turn_by_sight(probe, seen, state)
    after.require_light()
    if state == "obscured" and after.sharp:
        raise BenchError(
            "The picture is sharp, but the obscured state is needed.",
            "Put the metasurface in the beam and LP2 at its null, or run `labcapture calibrate polarisation`.",
        )
    if state == "reference" and not after.sharp:
        # Much more light than before: the state did change, so the blur that is left is not the metasurface's.
        raise _not_sharp(probe, after, surely_defocus=after.dn_per_period > 1.5 * seen.dn_per_period > 0)
    return after


def _turn_by_sight(probe: Probe, seen: Survey, state: BenchState) -> Survey:
    """With no dial readings. While the metasurface is in, a sharp picture means that LP2 is at its reference."""
    if state_of(probe, seen) != "obscured" and place_metasurface(probe, True):
        seen = look(probe)
    seen.require_light()
    if state == "obscured":
        return _turn(probe, -90) if seen.sharp else seen
    if seen.sharp:
        return look(probe) if place_metasurface(probe, False) else seen
    place_metasurface(probe, False)
    after = _turn(probe, 90)
    if not after.sharp and (after.dn_per_period < seen.dn_per_period / 50 or after.contrast < seen.contrast / 2):
        # Darker or more blurred than before: LP2 had been at its reference, and the blur is the focus's.
        raise _not_sharp(probe, _turn(probe, -90), surely_defocus=True)
    return after


def _turn(probe: Probe, angle_deg: float) -> Survey:
    probe.bench.operator.ask(TurnBy("LP2", angle_deg))
    return look(probe)


def place_metasurface(probe: Probe, inserted: bool) -> bool:
    """Returns whether it can be moved."""
    if not probe.bench.config.metasurface_fixed:
        probe.bench.operator.ask(Place("metasurface", inserted))
    return not probe.bench.config.metasurface_fixed


def _not_sharp(probe: Probe, seen: Survey, surely_defocus: bool) -> NotSharp:
    contrast = f"a fine pattern has {seen.contrast:.0%} contrast"
    if surely_defocus or checker_contrast(probe, seen.view, 2 * probe.fine_px) > _DEFOCUS_CONTRAST:
        return NotSharp(f"The bench is out of focus: {contrast}.", "Run `labcapture calibrate focus`.")
    return NotSharp(
        f"The picture is blurred as in the obscured state, but a sharp one is needed: {contrast}.",
        "Turn LP2 90° from its null. If it is there, run `labcapture calibrate focus`.",
    )
