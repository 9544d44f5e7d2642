"""The findings of a result that was made with a shipped placeholder."""

from labcapture_hardware.base.findings import Finding

PLACEHOLDER_DESIGN = Finding(
    "placeholder-design", "warning", "Design", "The design is a placeholder, not that of a fabricated metasurface."
)
PLACEHOLDER_SPECTRA = Finding(
    "placeholder-spectra", "warning", "Spectra", "Some of the spectra are smooth placeholders, not measurements."
)
