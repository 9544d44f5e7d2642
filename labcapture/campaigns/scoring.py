"""Scoring one capture: process it, compare it with its simulation, and audit it."""

from pathlib import Path

from labcapture.audit.job import audit_set
from labcapture.audit.pairs import UnfitPairs
from labcapture.audit.summary import PAIRING, cannot_tell
from labcapture.campaigns.folder import Entry, Places
from labcapture.capture.process import process_run
from labcapture.capture.run import CALIBRATION, Run
from labcapture.compare.sets import compare_sets
from labcapture.optics.simulate import simulate_set
from labcapture_calibration.record import PSF_FILE
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress


def score_capture(places: Places, source: Path, design: str | None, entry: Entry, progress: Progress) -> None:
    """Fill `entry` step by step, so that it keeps what was found before a step failed.

    `design` is the run's, where its file is now.
    """
    with Run(places.run) as run:
        obscured, leak = run.sequence.state == "obscured", run.calibration.results.get("leak")
        created = run.record.created
    entry.scored = process_run(places.run, places.lab, overwrite=True, progress=progress).run.proved
    entry.scored_run, entry.scores, entry.uncertainties, entry.findings = created, {}, {}, ()
    if obscured and leak and leak.value is not None:
        entry.scores["leak_percent"], entry.uncertainties["leak_percent"] = max(leak.value, 0), leak.uncertainty or 0

    if obscured:
        psf = None if design else places.run / CALIBRATION / PSF_FILE
        simulate_set(
            source, places.simulated, design=design, psf=psf, like=places.lab, overwrite=True, progress=progress
        ).close()
    expected = places.simulated if obscured else source
    found = compare_sets(expected, places.lab, places.comparison, allow_partial=True, overwrite=True, progress=progress)
    summary = found.summary
    scores = {"ssim": summary.ssim_mean, "rmse": summary.rmse_mean, "noise_ceiling_ssim": summary.noise_ceiling_ssim}
    entry.scores |= {key: score for key, score in scores.items() if score is not None}
    entry.findings = carried(summary.findings)

    try:
        audit = audit_set(source, places.audit, lab=places.lab, allow_partial=True, overwrite=True, progress=progress)
    except UnfitPairs as error:  # as behind a very wide blur, which can still be compared
        entry.findings = carried([Finding(PAIRING, "unclear", "Pairs", error.cause, error.remedy)], entry.findings)
        return
    entry.findings = carried(audit.findings, entry.findings)
    if not cannot_tell(audit.findings):  # its low figure would look private in a plot
        entry.scores["effective_px"] = audit.effective_px
