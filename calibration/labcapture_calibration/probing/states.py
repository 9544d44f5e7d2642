"""Detecting the bench's state from the camera's frames, and asking the operator to change it."""

from labcapture_calibration.probing.observation import Observation, checker_contrast, observe_roi
from labcapture_calibration.probing.probe import Probe
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import Place, TurnBy
from labcapture_hardware.devices import BenchState

_DIM_PERIODS = 30
_BLANK_SCREEN_S = 10.0
_DIM_SHARE = 0.5  # of the calibrated reference's light
_DEFOCUS_CONTRAST = 0.5  # of a coarse checkerboard: defocus keeps this much and a metasurface's blur does not


class NotSharp(BenchError):
    """The bench should be in the reference state, but its image is blurred."""


def observe(probe: Probe) -> Observation:
    """Observe the ROI if there is one and it has light, else the whole sensor."""
    calibration = probe.calibration
    periods = min((light.exposure_periods for light in calibration.light.values()), default=1)

    def look() -> Observation:
        probe.guard.reset()
        if calibration.framing and (observed := observe_roi(probe, calibration.roi, periods)).has_light:
            return observed
        return observe_roi(probe, probe.sensor, periods)

    observed = probe.guard.steadily(look)
    if not observed.has_light and probe.guard.on and probe.guard.careful:
        probe.bench.clock.sleep(_BLANK_SCREEN_S)  # the guard cannot notice what was there from its first frame
        return probe.guard.steadily(look)
    return observed


def state_of(probe: Probe, observed: Observation) -> BenchState | None:
    """None if it is dark, or sharp but so dim that it may be between the states.

    Crossed polarisers leak a sharp image, and so does a metasurface that was put in before LP2 was turned.
    """
    if not observed.has_light:
        return None
    if not observed.sharp:
        return "obscured"
    known = probe.calibration.light.get("reference")
    if known and not probe.bench.config.metasurface_fixed:
        return "reference" if observed.dn_per_period > _DIM_SHARE * known.white_dn_per_s * probe.period_s else None
    usual_periods = 10 * known.exposure_periods if known else _DIM_PERIODS
    return "reference" if observed.view.periods <= usual_periods else None


def bring_into(probe: Probe, observed: Observation, state: BenchState) -> Observation:
    """Ask the operator for `state`, and check the result."""
    polarisation = probe.calibration.polarisation
    if polarisation:
        probe.bench.mounts["LP2"].turn_to(polarisation.readings(state)["LP2"])
        place_metasurface(probe, state == "obscured")
        after = observe(probe)
    else:
        after = _change_state_by_light(probe, observed, state)
    after.require_light()
    if state == "obscured" and after.sharp:
        raise BenchError(
            "The image is sharp, but the obscured state is needed.",
            "Put the metasurface in the beam and LP2 at its null, or run the polarisation calibration step.",
            "labcapture calibrate polarisation",
        )
    if state == "reference" and not after.sharp:
        # Much more light than before: the state did change, so the blur that is left is not the metasurface's.
        raise _not_sharp(probe, after, surely_defocus=after.dn_per_period > 1.5 * observed.dn_per_period > 0)
    return after


def _change_state_by_light(probe: Probe, observed: Observation, state: BenchState) -> Observation:
    """With no dial readings. While the metasurface is in, a sharp image means that LP2 is at its reference."""
    if state_of(probe, observed) != "obscured" and place_metasurface(probe, True):
        observed = observe(probe)
    observed.require_light()
    if state == "obscured":
        return _turn(probe, -90) if observed.sharp else observed
    if observed.sharp:
        return observe(probe) if place_metasurface(probe, False) else observed
    place_metasurface(probe, False)
    after = _turn(probe, 90)
    if not after.sharp and (
        after.dn_per_period < observed.dn_per_period / 50 or after.contrast < observed.contrast / 2
    ):
        # Darker or more blurred than before: LP2 had been at its reference, and the blur is defocus.
        raise _not_sharp(probe, _turn(probe, -90), surely_defocus=True)
    return after


def _turn(probe: Probe, angle_deg: float) -> Observation:
    probe.bench.operator.ask(TurnBy("LP2", angle_deg))
    return observe(probe)


def place_metasurface(probe: Probe, inserted: bool) -> bool:
    """Ask the operator to insert or remove it. Return False if it is fixed."""
    if not probe.bench.config.metasurface_fixed:
        probe.bench.operator.ask(Place("metasurface", inserted, probe.bench.sample * inserted))
    return not probe.bench.config.metasurface_fixed


def _not_sharp(probe: Probe, observed: Observation, surely_defocus: bool) -> NotSharp:
    if surely_defocus or checker_contrast(probe, observed.view, 2 * probe.fine_px) > _DEFOCUS_CONTRAST:
        cause, remedy = "The bench is out of focus", "Run the focus calibration step."
    else:
        cause = "The image is blurred as in the obscured state, but a sharp one is needed"
        remedy = "Turn LP2 90° from its null. If it is already there, run the focus calibration step."
    return NotSharp(
        f"{cause}: a fine pattern has {observed.contrast:.0%} contrast.", remedy, "labcapture calibrate focus"
    )
