"""The live view with its instruments: crosshair, line profile, raw histogram, and the camera's controls."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QSignalBlocker
from PyQt6.QtWidgets import QGridLayout, QWidget

from labcapture.app.controller import NO_LIVE_VIEW, BenchController
from labcapture.app.live import HISTOGRAM_BINS, HOT_SHARE, PATTERNS, LiveFault, LiveFrame
from labcapture_gui import theme
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Task
from labcapture_gui.widgets.basic import LineLabel, button, card, checkbox, column, form, label, number, row, scrolling
from labcapture_gui.widgets.chart import Chart
from labcapture_gui.widgets.sensor_view import SensorView
from labcapture_hardware.devices import FULL_SCALE_DN

_INSTRUMENTS_S = 0.2  # numbers that change faster cannot be read
_EDGES_DN = np.linspace(0, FULL_SCALE_DN + 1, HISTOGRAM_BINS + 1)


class LivePanel(QWidget):
    def __init__(self, app: AppState) -> None:
        super().__init__()
        self._app = app
        self.frame: LiveFrame | None = None
        self._read_s = 0.0
        self.view, self.readout, self.saturated = SensorView(), LineLabel(role="small"), label(role="failed")
        self._lines = [pg.InfiniteLine(angle=angle, pen=theme.curve_colour(n)) for n, angle in enumerate((0, 90))]
        for line in self._lines:
            self.view.box.addItem(line, ignoreBounds=True)
        self.profile, self.histogram = Chart("Line profile, DN"), Chart("Raw histogram")
        self.histogram.plot.setXRange(0, FULL_SCALE_DN + 1, padding=0.01)
        self.histogram.plot.setYRange(0, 6.5, padding=0)
        self.histogram.plot.getAxis("left").setTicks([[(0, "1"), (3, "1 k"), (6, "1 M")]])
        self.exposure, self.gain = number(0.02, 10_000, 1000 / 60, 2, " ms"), number(0, 48, 1, 1, " dB")
        self.exposure.setToolTip("The arrow keys step by one refresh of the DMD. Other exposures flicker.")
        self.gain.setToolTip("For the live view only. A capture uses the bench file's gain.")
        self.auto = button("Auto exposure", self._auto_expose, key="A", tip="Bring the brightest part to 80%")
        self.snapshot = button("Snapshot", self._save_snapshot, key="S", tip="Save the raw frame as a TIFF")
        self.patterns = {
            name: button(f"{key}  {name}", partial(self._set_pattern, name), "chip", str(key), f"Show: {name}")
            for key, name in enumerate(PATTERNS, 1)
        }
        self.crosshair = checkbox("Crosshair", True, "X", "A click on the image moves it")
        self.flag = checkbox("Saturation in red", True, "O")
        self.stretch = checkbox("Stretch contrast", app.live.stretch, "C")
        self.mosaic = checkbox("All Bayer sites", key="B", tip="Show the raw mosaic, not only the red sites")
        self._lay_out()
        self._connect_signals()

    def refresh(self) -> None:
        app = self._app
        self.setEnabled(app.bench_free)
        if app.connection:
            self.exposure.setSingleStep(1000 / app.connection.refresh_hz)
            if app.connection.only_screen:
                self.readout.setText(NO_LIVE_VIEW)
        for field, value in ((self.exposure, app.live.exposure_us / 1000), (self.gain, app.live.gain_db)):
            if abs(field.value() - value) > 0.006:
                with QSignalBlocker(field):
                    field.setValue(value)
        for name, chip in self.patterns.items():
            chip.setChecked(name == app.live.pattern)
        for line in self._lines:
            line.setPos(app.live.crosshair_px)

    def _lay_out(self) -> None:
        grid = QGridLayout()
        grid.setSpacing(4)
        for index, chip in enumerate(self.patterns.values()):
            chip.setCheckable(True)
            grid.addWidget(chip, index // 2, index % 2)
        controls = column(
            card(
                label("Camera", "strong"),
                form({"Exposure": self.exposure, "Gain": self.gain}),
                row(self.auto, self.snapshot, gap_px=4),
            ),
            card(label("Test pattern", "strong"), grid),
            card(label("View", "strong"), self.crosshair, self.flag, self.stretch, self.mosaic, gap_px=6),
            None,
        )
        zoom_out = button("−", partial(self._zoom, 0.5), "chip", "-", "Zoom out")
        zoom_in = button("+", partial(self._zoom, 2), "chip", "+", "Zoom in on the crosshair")
        fit = button("Fit", self.view.fit, "chip", "F", "Show the whole sensor")
        image = card((self.view, 1), row((self.readout, 1), self.saturated, zoom_out, zoom_in, fit, gap_px=6))
        instruments = row((card(self.profile), 1), (card(self.histogram), 1), gap_px=10)
        self.setLayout(row((column((image, 5), (instruments, 2)), 1), scrolling(controls, 250), gap_px=10))

    def _connect_signals(self) -> None:
        app = self._app
        app.live_updated.connect(self._show)
        self.view.clicked.connect(lambda x, y: app.set_live(replace(app.live, crosshair_px=(x, y))))
        self.view.clicked.connect(self.refresh)
        self.exposure.valueChanged.connect(self._set_exposure)
        self.gain.valueChanged.connect(lambda value_db: app.set_live(replace(app.live, gain_db=value_db)))
        for field in (self.exposure, self.gain):  # so that digits choose patterns again
            field.editingFinished.connect(lambda field=field: field.hasFocus() and self.view.canvas.setFocus())
        self.stretch.toggled.connect(lambda on: app.set_live(replace(app.live, stretch=on)))
        self.mosaic.toggled.connect(lambda on: app.set_live(replace(app.live, mosaic=on)))
        self.flag.toggled.connect(self.view.flag_saturation)
        self.crosshair.toggled.connect(lambda on: [line.setVisible(on) for line in self._lines])

    def _zoom(self, factor: float) -> None:
        self.view.zoom(factor, self._app.live.crosshair_px)

    def _set_pattern(self, name: str) -> None:
        self._app.set_live(replace(self._app.live, pattern=name))
        self.refresh()

    def _auto_expose(self) -> None:
        self._app.auto_exposing = True

    def _set_exposure(self, exposure_ms: float) -> None:
        self._app.auto_exposing = False
        self._app.set_live(replace(self._app.live, exposure_us=1000 * exposure_ms))

    def _save_snapshot(self) -> None:
        work = self._app.bench_call(BenchController.snapshot)
        self._app.bench.submit(Task(work, on_done=lambda path: self._app.note_posted.emit(f"Saved {path}.")))

    def _show(self, view: LiveFrame | LiveFault) -> None:
        if not self.isVisible():
            return
        self.view.show_view(view)
        if isinstance(view, LiveFault):
            self.readout.setText("No frames")
            return
        self.frame = view
        if time.monotonic() > self._read_s + _INSTRUMENTS_S:
            self._read_s = time.monotonic()
            self._show_instruments(view)

    def _show_instruments(self, frame: LiveFrame) -> None:
        x, y = self._app.live.crosshair_px
        self.readout.setText(f"{frame.frames_per_s:.1f} fps  ·  x {x:.0f}, y {y:.0f}: {frame.crosshair_dn} DN")
        self.saturated.setText(f"{frame.saturated_share:.2%} saturated" if frame.saturated_share > HOT_SHARE else "")
        for name, values in (("row", frame.row_dn), ("column", frame.column_dn)):
            self.profile.draw(name, np.arange(len(values)) * frame.pitch_px, values, "trace")
        peak_dn = max(int(frame.row_dn.max()), int(frame.column_dn.max()), 255)
        self.profile.plot.setYRange(0, 2 ** peak_dn.bit_length())  # in steps, so that noise does not move the axis
        self.histogram.draw("", _EDGES_DN, np.log10(frame.histogram + 1), "bars")
