"""The results of a fit, as numbers and as text."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict, computed_field

from labcapture.compare.metrics import Normalize
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.findings import Finding

CAUSE_NAMES = {
    "placement": "Metasurface orientation",
    "psf": "Shape of the blur",
    "response": "Grey levels of the display",
    "illumination": "Uneven illumination",
    "hot_spot": "Hot spot",
    "pattern": "Dust and fringes",
    "leak": "Sharp leak",
    "black": "Black level and hot pixels",
    "noise": "Sensor noise",
    "shake": "Vibration and LED noise",
    "unexplained": "Unexplained",
}
NOT_MODELLED = ("noise", "shake", "unexplained")


class FitSummary(BaseModel):
    """`summary.json`. Scores are means over the tested pairs, after scaling each image as `normalize` says."""

    model_config = ConfigDict(frozen=True)

    version: int = 2
    path: Path
    created: datetime | None
    source: str
    lab: str
    design: str | None
    sample: str = ""
    note: str = ""
    dials_deg: dict[str, float] = {}
    inputs: dict[str, str]  # a fingerprint for each input, by its role
    fitted_pairs: int
    tested_pairs: int
    held_out: bool  # False if the tested pairs are the fitted ones
    normalize: Normalize
    start: str  # the simulation that the fit started from
    compared_pairs: int
    compared_rmse: float | None  # of that simulation on fitted pairs too, as `compare` gives it
    rmse: float
    ssim: float
    start_rmse: float  # of that simulation on the tested pairs
    mean_capture_rmse: float
    gamma: float
    gamma_uncertainty: float
    gamma_held: bool
    leak: float
    shift_px: tuple[float, float]
    gain: float
    gain_spread: float
    shares: dict[str, float]  # of that simulation's squared error, by the keys of CAUSE_NAMES
    verdicts: tuple[Finding, ...]  # on each cause, also those that are ok
    findings: tuple[Finding, ...]  # all that the twin carries: its own, and those of its sets
    simulated_bench: bool
    stand_in_design: bool

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(f"{finding.detail} {finding.advice}".strip() for finding in self.findings)

    def ranked_causes(self) -> list[str]:
        return sorted(self.shares, key=lambda cause: (cause in NOT_MODELLED, -self.shares[cause]))

    def __str__(self) -> str:
        tested = f"{self.tested_pairs:,} held-out pairs" if self.held_out else "the same pairs"
        change = "falls" if self.rmse < self.start_rmse else "goes"
        start = f"It starts from {self.start}"
        if self.compared_rmse is not None:
            start += f", which has an RMSE of {self.compared_rmse:.4f} on {self.compared_pairs:,} pairs"
        causes = [cause for cause in self.ranked_causes() if self.shares[cause] >= 0.0005]
        return "\n".join(
            [
                f"Fitted a twin on {self.fitted_pairs:,} pairs{' from a simulated bench' * self.simulated_bench}.",
                f"{start} (normalisation: {self.normalize}).",
                f"On {tested}, RMSE {change} from {self.start_rmse:.4f} to {self.rmse:.4f}; SSIM is {self.ssim:.3f}.",
                "Error by cause:",
                *(f"  {self.shares[cause]:6.1%}  {CAUSE_NAMES[cause]}" for cause in causes),
                *map(str, dict.fromkeys([*(one for one in self.verdicts if one not in self.findings), *self.findings])),
                f"Report: {self.path / REPORT_FILE}",
            ]
        )
