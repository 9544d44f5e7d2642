"""The Design page: two designs side by side, under the audit's attack."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from labcapture.app import analysis
from labcapture.app.inventory import unused_path
from labcapture.app.training import make_lowpass
from labcapture.learning.process import in_training_process
from labcapture.results.find import DESIGN
from labcapture.runtime.results import REPORT_FILE
from labcapture.runtime.shipped import shipped_files
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.design_panel import DesignPanel
from labcapture_gui.pages.page import Page
from labcapture_gui.widgets.basic import button, card, checkbox, column, label, number, row
from labcapture_gui.widgets.chart import Chart
from labcapture_gui.widgets.marks import Mark
from labcapture_gui.widgets.picker import Picker, browse
from labcapture_gui.widgets.picture import PictureView
from labcapture_hardware.base.errors import LabError

if TYPE_CHECKING:
    from labcapture.audit.preview import DesignPreview

_IMAGES = "Images (*.png *.jpg *.jpeg *.tif *.tiff *.bmp *.webp)"
_DEFAULTS = {"design/file": "example", "design/second": "lowpass"}


def submit_audit(app: AppState, source: str, optics: str = "", captured: str = "") -> None:
    def done(audit: analysis.Written) -> None:
        detail = "; ".join(finding.heading for finding in audit.findings)
        open_report = partial(app.open_file, audit.path / REPORT_FILE)
        app.notice_posted.emit(
            "The audit is done.", f"{audit.summary}\n{detail}".strip(), "Open its report", open_report
        )

    app.write_result(Task(app.analysis_call(analysis.audit, source, optics, captured), Activity.AUDIT, done))


class DesignPage(Page):
    title = "Design"
    description = "Compare what an attacker can recover through two designs, for typical photographs."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self._image: Path | int = 0
        self._shown = False
        self.panels = [DesignPanel(partial(self._audit, number)) for number in (0, 1)]
        self.dataset, self.source = Picker("Choose the images to audit"), PictureView()
        self.logarithmic = checkbox("Logarithmic PSF", key="L")
        self.mtf = Chart("MTF", "cycles across the image", long_names=True)
        self.mtf.set_logarithmic((1, 4, 16, 64, 128), (1e-4, 1e-3, 0.01, 0.1, 1))
        self.another = button("Another sample", self._next_sample, "chip", "N")
        self.blur_px = number(4, 128, 4, 0, " px")
        self.blur_px.setValue(32)
        self.make = button("Make a low-pass design", self._make, tip="With the coarse contrast of a defocus this wide")
        self._lay_out()
        for panel, (key, default) in zip(self.panels, _DEFAULTS.items(), strict=True):
            remembered = app.settings.value(key, default, str)
            panel.picker.choose(
                remembered if Path(remembered).is_file() or remembered in _DEFAULTS.values() else default
            )
            panel.picker.changed.connect(partial(self._compute, panel))
            panel.picker.changed.connect(lambda key=key, panel=panel: app.settings.setValue(key, panel.picker.value))
        self.logarithmic.toggled.connect(self._redraw)
        self.dataset.changed.connect(app.changed)
        app.inventory_changed.connect(self._list_options)

    def refresh(self) -> None:
        self.make.setEnabled(not self.app.training.activity)
        for panel in self.panels:
            panel.audit.setEnabled(bool(self.dataset.value and panel.preview) and not self.app.analysis.activity)

    def status(self) -> tuple[Mark, str]:
        if self.app.analysis.activity in (Activity.PREVIEW, Activity.AUDIT):
            return "busy", "Computing"
        return "skipped", "Optional"

    def showEvent(self, event: object) -> None:
        if not self._shown:
            self._shown = True
            self._compute(*self.panels)

    def _lay_out(self) -> None:
        reload = button("Reload", lambda: self._compute(*self.panels), key="F5", tip="Read the files again")
        make = row(label("Blur", "muted"), self.blur_px, self.make)
        header = row(label("Audit on", "muted"), (self.dataset, 1), None, self.logarithmic, reload, make, gap_px=10)
        choose = button("Your image…", self._choose_image, "chip")
        side = column((card((self.source, 1), row(self.another, choose, gap_px=4)), 1), (card(self.mtf), 1))
        self.setLayout(column(header, (row((side, 3), *((panel, 4) for panel in self.panels), gap_px=10), 1)))

    def _list_options(self) -> None:
        self.dataset.set_options(self.app.inventory.sets_of("source"))
        for panel in self.panels:
            panel.picker.set_options([*shipped_files("design"), *self.app.inventory.designs])

    def _next_sample(self) -> None:
        self._image = self._image + 1 if isinstance(self._image, int) else 0
        self._compute(*self.panels)

    def _choose_image(self) -> None:
        if path := browse(self, "Choose an image", _IMAGES):
            self._image = path
            self._compute(*self.panels)

    def _compute(self, *panels: DesignPanel) -> None:
        for panel in panels:
            work = self.app.analysis_call(analysis.preview_design, panel.picker.value, self._image)
            done, ended = partial(self._show, panel), partial(self._ended, panel)
            self.app.analysis.submit(Task(work, Activity.PREVIEW, done, on_end=ended))

    def _ended(self, panel: DesignPanel, error: LabError | None) -> None:
        """The previous design must not be mistaken for the one that could not be opened."""
        if error:
            self._image = 0
            self._show(panel, None)

    def _redraw(self) -> None:
        for panel in self.panels:
            self._show(panel, panel.preview)

    def _show(self, panel: DesignPanel, preview: "DesignPreview | None") -> None:
        panel.show_preview(preview, self.logarithmic.isChecked())
        self.mtf.clear()
        shown = [one.preview for one in self.panels if one.preview]
        paths = [Path(one.figures.name) for one in shown]
        names = [(path.stem == "design" and path.parent.name) or path.stem for path in paths]
        for name, one in zip(names if len(set(names)) == len(names) else ("left", "right"), shown, strict=True):
            self.mtf.draw(name, range(1, len(one.mtf)), one.mtf[1:])
        if shown:
            self.mtf.draw("noise floor", range(1, len(shown[0].mtf)), shown[0].noise_floor[1:])
        if preview:
            self.source.set(preview.source, "Source")

    def _audit(self, number: int) -> None:
        submit_audit(self.app, self.dataset.value, self.panels[number].picker.value)

    def _make(self) -> None:
        blur_px = self.blur_px.value()
        out = unused_path("models", f"lowpass-{blur_px:g}") / DESIGN

        def made(text: str) -> None:
            self.panels[1].picker.choose(out)
            self.app.notice_posted.emit(f"The design is in {out}.", text, "", None)
            self.app.take_inventory()

        self.app.training.submit(Task(in_training_process(make_lowpass, blur_px, out), Activity.TRAIN, made))
