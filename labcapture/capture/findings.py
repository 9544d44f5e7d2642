"""The findings that a run does not store: they follow from its index or its version."""

import math
from collections.abc import Iterator

from labcapture.capture.storage.index import Index
from labcapture_hardware.base.findings import Finding

INCOMPLETE = "incomplete-run"
UNCHECKED_IMPORT = Finding(
    "import-unchecked",
    "unclear",
    "Import",
    "Release 0.1.0 imported the recording without checking its position, red sites or bit depth, or undoing sRGB.",
    "Import it again.",
    command="labcapture import",
)

# What a live capture corrects, and what an import leaves in its images.
_MAX_LIGHT_CHANGE = {True: 0.2, False: 0.05}
_MAX_DRIFT_PX = 2.0


def incomplete(proved: int, expected: int, live: bool) -> Iterator[Finding]:
    if proved < expected:
        detail = f"The run is incomplete: {expected - proved:,} of its {expected:,} images have no proved frame."
        remedy = "Start the same capture again to add them, then process the run again." if live else ""
        yield Finding(INCOMPLETE, "warning", "Missing images", detail, remedy, value=proved, limit=expected)


def drift(index: Index, live: bool) -> Iterator[Finding]:
    """Processing corrects a live run's drift, but not the noise, rotation or defocus that may come with it."""
    low, high = (index.value(f"SELECT {extreme}(light) FROM checks") or 1.0 for extreme in ("min", "max"))
    if live:
        low, high = min(low, 1.0), max(high, 1.0)
    change, limit = 1 - low / high, _MAX_LIGHT_CHANGE[live]
    if change > limit:
        effect = "The red recipe corrects it, but the dimmer captures are noisier." if live else "It is not corrected."
        detail = f"The light level varied by {change:.0%} during the run. {effect}"
        remedy = "Let the LED warm up, and check its supply."
        yield Finding(
            "light-drift", "warning", "Drift", detail, remedy, value=100 * change, limit=100 * limit, unit="%"
        )
    squared = index.value("SELECT max(shift_x_px * shift_x_px + shift_y_px * shift_y_px) FROM captures")
    drift_px = math.sqrt(squared or 0)
    if drift_px > _MAX_DRIFT_PX:
        detail = f"The image drifted by {drift_px:.1f} px. The red recipe corrects this, but no change of the blur."
        remedy = "Check that the camera and the lenses are clamped."
        yield Finding("image-drift", "warning", "Drift", detail, remedy, value=drift_px, limit=_MAX_DRIFT_PX, unit="px")
