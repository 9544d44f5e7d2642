"""The bench file as a form."""

from PyQt6.QtWidgets import QLineEdit, QWidget

from labcapture_gui.widgets.basic import column, label, row
from labcapture_gui.widgets.samples import SampleList, design_picker
from labcapture_gui.widgets.settings_form import Field, SettingsForm, editable_choice
from labcapture_hardware.base.operator import DIALS
from labcapture_hardware.bench_file import BenchFile, MountSection
from labcapture_hardware.doctor.found import FoundDevices

_LABELS = {
    "name": "Name",
    "camera.serial": "Camera",
    "camera.gain_db": "Gain, dB",
    "camera.trigger_line": "Trigger cable",
    "dmd.driver": "DMD control",
    "dmd.receiver": "Video input",
    "display.screen": "DMD's screen",
    "mirrors_per_pixel": "Mirrors per pixel",
    "design": "Design",
    "metasurface_fixed": "The metasurface must not be moved",
}
_MANUAL = MountSection()


class BenchForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.serial, self.screens = editable_choice("The only one plugged in"), editable_choice("Detect automatically")
        design, self.samples = design_picker(), SampleList()
        widgets: dict[str, Field] = {"camera.serial": self.serial, "display.screen": self.screens, "design": design}
        self.settings = SettingsForm(BenchFile(name="lab"), _LABELS, widgets)
        self.settings.fields["dmd.driver"].setToolTip("plain is a screen with no USB cable, in video mode only")
        self.ports = {dial: QLineEdit() for dial in DIALS}
        for dial, port in self.ports.items():
            port.setPlaceholderText(dial)
            port.setToolTip(f"The serial port of {dial}'s ELL14 mount, such as COM3")
        hint = label("Ports of motorised mounts. Leave a port empty for a manual mount.", "small", wrap=True)
        self.setLayout(column(self.settings, self.samples, hint, row(*self.ports.values()), gap_px=6))

    def show_bench(self, config: BenchFile) -> None:
        self.settings.show_settings(config)
        self.samples.show_samples(config.samples)
        for dial, port in self.ports.items():
            port.setText(config.mounts.get(dial, _MANUAL).port)

    def set_options(self, devices: FoundDevices) -> None:
        for box, found in ((self.serial, devices.serials), (self.screens, devices.screens)):
            typed = box.currentText()
            box.clear()
            box.addItems(found)
            box.setEditText(typed)

    def read(self) -> BenchFile | None:
        config = self.settings.read(samples=samples) if (samples := self.samples.read()) is not None else None
        if config is None:
            return None
        mounts = dict(config.mounts)
        for dial, field in self.ports.items():
            port, mount = field.text().strip() or None, mounts.get(dial, _MANUAL)
            if port != mount.port:
                driver = "manual" if port is None else "ell14" if mount.driver == "manual" else mount.driver
                mounts[dial] = mount.model_copy(update={"driver": driver, "port": port})
        return config.model_copy(update={"mounts": mounts})
