"""An audit's `summary.json`, and its answer in words."""

from datetime import datetime
from typing import Literal

from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.settings import Settings, SettingsFile

PAIRING = "pairing"
_SAME_WITHIN = 0.1
_MATCHED = 0.15, 0.93


def identifies_blur(contrast: float) -> bool:
    """Near 0 and near 1, very different blurs share one coarse contrast, so a match by it is no fair comparison."""
    return _MATCHED[0] <= contrast <= _MATCHED[1]


def cannot_tell(findings: tuple[Finding, ...]) -> bool:
    return any(finding.code == PAIRING for finding in findings)


class Figures(Settings):
    """None means that the input cannot show it."""

    name: str
    effective_px: float
    averaged_effective_px: float | None = None  # from 100 frames
    bits: float | None = None  # for each image
    contrast: float  # at 4 cycles across the image
    light: float | None = None  # the share that passes


class Tolerance(Settings):
    """The effective pixels at each size of one error. `limit` adds a quarter to them; None if no tried size does."""

    errors: tuple[float, ...]
    effective_px: tuple[float, ...]
    limit: float | None


class AuditSummary(Figures, SettingsFile):
    """The figures of the audited optics, with those of plain optics of equal coarse contrast."""

    kind: Literal["audit"] = "audit"
    method: Literal["design", "psf", "twin", "pairs"]
    lower_bound: bool
    source: str
    images: int  # that were used
    image_shape: tuple[int, int]
    colour: bool
    camera: str  # the noise and the sampling of the computed figures, in words
    same_camera: bool = True  # whether the plain optics have the camera of the audited ones
    bench_effective_px: float | None = None  # of a twin, with its own noise and sampling
    unobscured: Figures
    defocus: Figures
    iris: Figures
    phase_error_rad: Tolerance | None = None
    leak: Tolerance | None = None
    created: datetime
    design: str
    sample: str
    note: str
    dials_deg: dict[str, float]
    simulated_bench: bool
    inputs: dict[str, str]
    findings: tuple[Finding, ...]

    @property
    def answer(self) -> str:
        side, size = f"{self.effective_px:.0f}", f"{self.image_shape[1]} × {self.image_shape[0]}"
        if cannot_tell(self.findings):
            return f"These pairs cannot tell: they show {side} effective pixels, but an attacker may recover far more."
        amount = f"as much as a sharp picture of {side} × {side} pixels, out of {size}"
        if self.lower_bound:
            return f"From one of these captures an attacker can recover at least {amount}."
        sentence = f"From one frame an attacker who knows the optics can recover {amount}"
        if not identifies_blur(self.contrast):
            return f"{sentence}."
        ratio = self.effective_px / self.defocus.effective_px
        than = "about the same as" if abs(ratio - 1) < _SAME_WITHIN else "more than" if ratio > 1 else "less than"
        plain = f"plain defocus of the same coarse contrast ({self.defocus.effective_px:.0f})"
        return f"{sentence}, which is {than} through {plain}."

    @property
    def rows(self) -> tuple[Figures, ...]:
        return self, self.defocus, self.iris, self.unobscured

    def __str__(self) -> str:
        width = max(len(row.name) for row in self.rows)
        lines = [self.answer, f"{'':{width}}  Effective px  100 frames  Contrast    Light"]
        for row in self.rows:
            averaged = "" if row.averaged_effective_px is None else f"{row.averaged_effective_px:.0f}"
            light = "" if row.light is None else f"{100 * row.light:.3g}%"
            lines.append(f"{row.name:{width}}{row.effective_px:14.0f}{averaged:>12}{row.contrast:10.2f}{light:>9}")
        lines += [self.camera, *self.remarks]
        lines.append("The figure compares optics, and does not prove privacy: a few values can identify a person.")
        lines += ["Simulated bench: these results did not come from real hardware."] * self.simulated_bench
        return "\n".join([*lines, *map(str, self.findings)])

    @property
    def remarks(self) -> list[str]:
        found = []
        if self.lower_bound:
            found.append(
                "From captures the figure is a lower bound, for this exposure and sampling. More light, a finer camera "
                "or averaged frames reveal more."
            )
        if not identifies_blur(self.contrast):
            found.append(
                f"Many blurs have a coarse contrast of {self.contrast:.2f}, so the plain optics are no close match."
            )
        if self.bench_effective_px is not None:
            found.append(
                f"With the twin's own noise and sampling, one frame leaves {self.bench_effective_px:.0f} px. A twin "
                "knows only the detail that its bench resolved, so a finer camera may recover more than either figure."
            )
        if self.colour and self.leak:
            found.append(f"The tolerances are for grey images, which leave {self.leak.effective_px[0]:.0f} px.")
        for name, tolerance, form in (
            ("phase error", self.phase_error_rad, "{:.2f} rad RMS"),
            ("sharp leak", self.leak, "{:.2%}"),
        ):
            if tolerance and tolerance.limit is None:
                largest = form.format(tolerance.errors[-1])
                found.append(f"A {name} of up to {largest} adds less than 25% to the effective pixels.")
            elif tolerance:
                limit = form.format(tolerance.limit)
                found.append(f"Keep the {name} below {limit}, which adds 25% to the effective pixels.")
        return found
