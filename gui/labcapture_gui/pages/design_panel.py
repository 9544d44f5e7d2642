"""One design on the Design page: its phase profiles and PSF, and what an attacker restores of an image."""

from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg
from PyQt6.QtWidgets import QFrame

from labcapture_gui.widgets.basic import Action, Tile, button, column, fill, label, row
from labcapture_gui.widgets.picker import YAML, Picker
from labcapture_gui.widgets.picture import PictureView
from labcapture_hardware.base.arrays import Bytes, Floats

if TYPE_CHECKING:
    from labcapture.audit.preview import DesignPreview

_DECADES = 4


def _coloured(unit: Floats, colour_map: str) -> Bytes:
    """RGBA, and transparent where there is no value."""
    table = pg.colormap.get(colour_map).getLookupTable(nPts=256, alpha=True)
    pixels: Bytes = table[(np.clip(np.nan_to_num(unit), 0, 1) * 255).astype(np.uint8)]
    pixels[np.isnan(unit)] = 0
    return pixels


class DesignPanel(QFrame):
    def __init__(self, audit: Action) -> None:
        super().__init__()
        self.preview: DesignPreview | None = None
        self.picker, self._about = Picker("Open a design", YAML), label(role="muted", wrap=True)
        self.audit = button("Audit", audit, tip="Write the report, with tolerances, for the chosen data set")
        self.phases: list[PictureView] = []
        self.psf, self.blurred, self.restored = PictureView(pixelated=True), PictureView(), PictureView()
        self.side, self._defocus = self._tiles = Tile("Effective pixels"), Tile("With plain defocus")
        self._optics = row(self.psf)
        tiles = row(*((tile, 1) for tile in self._tiles), gap_px=6)
        header, images = row((self.picker, 1), self.audit), row(self.blurred, self.restored)
        fill(self, column(header, self._about, tiles, (images, 5), (self._optics, 3), gap_px=6), "card", (12, 10))

    def show_preview(self, preview: "DesignPreview | None", logarithmic: bool) -> None:
        self.preview = preview
        while self.phases:
            self.phases[-1].hide()
            self.phases.pop().deleteLater()
        if preview is None:
            self._about.clear()
            for picture in (self.psf, self.blurred, self.restored):
                picture.set(None, "")
            for tile in self._tiles:
                tile.set("–")
            return
        design, figures = preview.design, preview.figures
        size = f"{design.wavelength_nm:g} nm, {design.aperture_mm:g} mm across, f = {design.focal_length_mm:g} mm"
        light = f"It passes {figures.light:.0%} of the light; 90% of that is within {preview.radius_px} px."
        self._about.setText(f"{'A placeholder. ' * design.stand_in}{size}.\n{light}")
        self.side.set(f"{figures.effective_px:.0f} px", f"{figures.averaged_effective_px:.0f} from 100 frames")
        plain = "no close match" if preview.defocus_effective_px is None else f"{preview.defocus_effective_px:.0f} px"
        self._defocus.set(plain, f"of the same contrast, {figures.contrast:.2f}")
        self.blurred.set(preview.blurred, "As captured")
        self.restored.set(preview.restored, "Restored by a Wiener filter")
        unit = preview.psf / preview.psf.max()
        unit = 1 + np.log10(np.maximum(unit, 10.0**-_DECADES)) / _DECADES if logarithmic else unit
        self.psf.set(_coloured(unit, "inferno"), f"PSF, {len(unit)} px")
        for profile, phase_rad in zip(design.profiles, preview.phases_rad, strict=True):
            self.phases.append(PictureView())
            self.phases[-1].setMinimumWidth(10)
            self.phases[-1].set(_coloured(phase_rad / (2 * np.pi), "CET-C3"), f"Phase, × {profile.amplitude:.2g}")
            self._optics.addWidget(self.phases[-1])
