"""The steps that turn the polarisation dials."""

from labcapture_calibration.polarisation.align import align_polarisation, swap_handedness
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import place_metasurface
from labcapture_calibration.results import StepResult
from labcapture_hardware.base.findings import Status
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
    found = probe.calibration.results["match"]
    status: Status = "ok"
    detail, remedy = "The handedness is as designed.", ""
    if match.handedness == -1:
        status, detail = (
            "failed",
            "The handedness is the opposite of the design's, even after turning both wave plates.",
        )
        remedy = "Check that both plates were turned by 90°, and run this step again."
    elif match.handedness is None and found.status == "ok":
        detail = "The handedness cannot be determined, and does not matter: the PSFs of both fit about equally well."
    elif match.handedness is None:
        status, detail = "unclear", "The handedness cannot be determined: the PSF clearly fits neither."
        remedy = "See the match to the design."
    return StepResult("handedness", status, "", detail, remedy, values=found.values, plots=found.plots)
