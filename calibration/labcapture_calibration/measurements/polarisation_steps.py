"""The steps that turn the polarisation dials."""

from labcapture_calibration.polarisation.align import align_polarisation, swap_handedness
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import place_metasurface
from labcapture_calibration.results import StepResult
from labcapture_hardware.base.findings import status_of
from labcapture_hardware.base.operator import TurnBy


def align_dials(probe: Probe, _: Observation) -> StepResult:
    polarisation, result = align_polarisation(probe)
    probe.record(polarisation=polarisation)
    return result


def swap_plates(probe: Probe) -> None:
    """Turn both wave plates by 90°, which keeps the null and flips the sign of the geometric phase."""
    if probe.calibration.polarisation is None:
        for dial in ("QWP1", "QWP2"):
            probe.bench.operator.ask(TurnBy(dial, 90))
        return
    polarisation, result = swap_handedness(probe, probe.calibration.polarisation)
    probe.record(polarisation=polarisation, results=probe.calibration.results | {"polarisation": result})
    place_metasurface(probe, True)


def check_handedness(probe: Probe, _: Observation) -> StepResult:
    match = probe.calibration.psf_match
    if match is None:
        summary = "The handedness cannot be determined without a design. It does not matter for a measured PSF."
        return StepResult("handedness", "ok", detail=summary)
    verdicts = {
        1: "The handedness is as designed.",
        -1: "The handedness is the opposite of the design's, even after turning both wave plates.",
        None: "The handedness cannot be determined: neither PSF fits clearly better than the other.",
    }
    found = probe.calibration.results["match"]
    return StepResult(
        "handedness",
        status_of(match.handedness != -1),
        detail=verdicts[match.handedness],
        remedy="Check that both plates were turned by 90°, and run this step again." if match.handedness == -1 else "",
        values=found.values,
        plots=found.plots,
    )
