"""The Design page: a metasurface's phase profiles, its PSF, and its effect on an image."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg

from labcapture.app.analysis import preview_design
from labcapture.runtime.shipped import shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.page import Page
from labcapture_gui.widgets.basic import LineLabel, Tile, button, card, checkbox, column, label, row, set_text
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import YAML, Picker, browse
from labcapture_gui.widgets.picture import PictureView
from labcapture_hardware.base.arrays import Bytes, Floats
from labcapture_hardware.base.errors import LabError

if TYPE_CHECKING:
    from labcapture.optics.preview import DesignPreview

_IMAGES = "Images (*.png *.jpg *.jpeg *.tif *.tiff *.bmp *.webp)"
_DECADES = 4


def _coloured(unit: Floats, colour_map: str) -> Bytes:
    """RGBA, and transparent where there is no value."""
    table = pg.colormap.get(colour_map).getLookupTable(nPts=256, alpha=True)
    pixels: Bytes = table[(np.clip(np.nan_to_num(unit), 0, 1) * 255).astype(np.uint8)]
    pixels[np.isnan(unit)] = 0
    return pixels


class DesignPage(Page):
    title = "Design"
    description = "See a metasurface's phase profiles, its PSF, and what it does to an image."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self.preview: DesignPreview | None = None
        self._image: Path | int = 0
        self.picker, self._about = Picker("Open a design", YAML), LineLabel(role="muted")
        self.picker.setFixedWidth(340)
        self._placeholder, self.logarithmic = label(role="warning"), checkbox("Logarithmic", key="L")
        self.phases = [PictureView() for _ in range(3)]
        self.psf, self.source = PictureView(pixelated=True), PictureView("Source", align=1)
        self.blurred = PictureView(align=0)
        self.tiles = [Tile(name) for name in ("Throughput", "Radius of 90% of the light", "SSIM with the source")]
        self.tiles[0].setFixedWidth(200)
        self.another = button("Another sample", self._next_sample, "chip", "N")
        self._phase_row = row(*self.phases)
        self._lay_out()
        shipped, remembered = shipped_files("design"), app.settings.value("design/file", "example", str)
        self.picker.set_options(shipped, choose_first=False)
        self.picker.choose(remembered if Path(remembered).is_file() else "example")
        self.picker.changed.connect(self._compute)
        self.logarithmic.toggled.connect(self._show_psf)
        app.inventory_changed.connect(lambda: self.picker.set_options([*shipped, *app.inventory.designs]))

    def status(self) -> tuple[Mark, str]:
        if self.app.analysis.activity is Activity.PREVIEW:
            return "busy", "Computing"
        return "skipped", Path(self.picker.value).stem if self.preview else "Optional"

    def showEvent(self, event: object) -> None:
        if self.preview is None and self.app.analysis.activity is not Activity.PREVIEW:
            self._compute()

    def _lay_out(self) -> None:
        reload = button("Reload", self._compute, key="F5", tip="Read the file again")
        choose = button("Your image…", self._choose_image, "chip")
        phases = card(row(label("Phase profiles", "strong"), label("0 to 2π", "small"), None), (self._phase_row, 1))
        psf = card(row(label("Point-spread function", "strong"), None, self.logarithmic), (self.psf, 1))
        images = row(self.source, self.blurred)
        effect = card(row(label("On an image", "strong"), None, self.another, choose, gap_px=4), (images, 1))
        top = row((phases, 1), column(*self.tiles), gap_px=10)
        header = row(self.picker, reload, (self._about, 1), self._placeholder, gap_px=10)
        self.setLayout(column(header, (top, 1), (row((psf, 1), (effect, 2), gap_px=10), 1)))

    def _next_sample(self) -> None:
        self._image = self._image + 1 if isinstance(self._image, int) else 0
        self._compute()

    def _choose_image(self) -> None:
        if path := browse(self, "Choose an image", _IMAGES):
            self._image = path
            self._compute()

    def _compute(self) -> None:
        self.app.settings.setValue("design/file", self.picker.value)
        work = self.app.analysis_call(preview_design, self.picker.value, self._image)
        self.app.analysis.submit(Task(work, Activity.PREVIEW, self._show, on_end=self._ended))

    def _ended(self, error: LabError | None) -> None:
        """The previous design must not be mistaken for the one that could not be opened."""
        if error is None:
            return
        self.preview, self._image = None, 0
        for picture in (*self.phases, self.psf, self.source, self.blurred):
            picture.set(None, "")
        for tile in self.tiles:
            tile.set("–")
        for line in (self._about, self._placeholder):
            line.clear()

    def _show(self, preview: "DesignPreview") -> None:
        self.preview, design = preview, preview.design
        size = f"{design.aperture_mm:g} mm across, f = {design.focal_length_mm:g} mm"
        self._about.setText(f"{design.wavelength_nm:g} nm, {size}")
        set_text(self._placeholder, "A placeholder, not a real metasurface" if design.stand_in else "")
        while len(self.phases) < len(design.profiles):
            self.phases.append(PictureView())
            self._phase_row.addWidget(self.phases[-1])
        for index, picture in enumerate(self.phases):
            picture.setVisible(index < len(design.profiles))
        for picture, profile, phase_rad in zip(self.phases, design.profiles, preview.phases_rad, strict=False):
            picture.set(_coloured(phase_rad / (2 * np.pi), "CET-C3"), f"Amplitude {profile.amplitude:.3g}")
        self.source.set(preview.source, "Source")
        self.blurred.set(preview.blurred, "Through the metasurface")
        values = f"{preview.throughput:.1%}", f"{preview.radius_px} px", f"{preview.ssim:.3f}"
        for tile, value in zip(self.tiles, values, strict=True):
            tile.set(value)
        self._show_psf()

    def _show_psf(self) -> None:
        if self.preview:
            unit = self.preview.psf / self.preview.psf.max()
            if self.logarithmic.isChecked():
                unit = 1 + np.log10(np.maximum(unit, 10.0**-_DECADES)) / _DECADES
            self.psf.set(_coloured(unit, "inferno"), f"{len(unit)} image pixels across")
