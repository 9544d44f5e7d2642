"""The results of a fit, as numbers and as text."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, computed_field

from labcapture.compare.findings import as_lines
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.findings import Finding

CAUSE_NAMES = {
    "placement": "Metasurface orientation",
    "psf": "Shape of the blur",
    "response": "Grey levels of the display",
    "illumination": "Uneven illumination",
    "leak": "Sharp leak",
    "black": "Black level and hot pixels",
    "noise": "Noise",
    "unexplained": "Unexplained",
}
NOT_MODELLED = ("noise", "unexplained")


class FitSummary(BaseModel):
    """`summary.json`. Scores are means over the tested pairs, after dividing each image by its own maximum."""

    model_config = ConfigDict(frozen=True)

    version: int = 1
    path: Path
    source: str
    lab: str
    design: str | None
    fitted_pairs: int
    tested_pairs: int
    held_out: bool  # False if the tested pairs are the fitted ones
    rmse: float
    ssim: float
    start_rmse: float  # of the plain simulation
    mean_capture_rmse: float
    gamma: float
    gamma_held: bool
    leak: float
    shift_px: tuple[float, float]
    gain: float
    gain_spread: float
    shares: dict[str, float]  # of the plain simulation's squared error, by the keys of CAUSE_NAMES
    findings: tuple[Finding, ...]
    simulated_bench: bool
    stand_in_design: bool

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> tuple[str, ...]:
        return as_lines(self.findings)

    def ranked_causes(self) -> list[str]:
        return sorted(self.shares, key=lambda cause: (cause in NOT_MODELLED, -self.shares[cause]))

    def __str__(self) -> str:
        tested = f"{self.tested_pairs:,} held-out pairs" if self.held_out else "the same pairs"
        change = "falls" if self.rmse < self.start_rmse else "goes"
        return "\n".join(
            [
                f"Fitted a twin on {self.fitted_pairs:,} pairs{' from a simulated bench' * self.simulated_bench}.",
                f"On {tested}, RMSE {change} from {self.start_rmse:.4f} to {self.rmse:.4f}; SSIM is {self.ssim:.3f}.",
                f"Gamma {self.gamma:.2f}{' (fixed)' * self.gamma_held}, sharp leak {self.leak:.1%}. Error by cause:",
                *(f"  {self.shares[cause]:6.1%}  {CAUSE_NAMES[cause]}" for cause in self.ranked_causes()),
                *self.warnings,
                f"Report: {self.path / REPORT_FILE}",
            ]
        )
