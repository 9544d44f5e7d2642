"""A DMD with no USB link: someone has put it in video mode, and it is just a screen."""

from labcapture_hardware.base.errors import DeviceError
from labcapture_hardware.devices import Device, DmdMode


class PlainScreen(Device):
    """It cannot check the video lock, send triggers or set the mirrors to idle. The display detects a lost screen."""

    modes: tuple[DmdMode, ...] = ("video",)
    identity = "DMD as a plain screen, without USB"

    def set_mode(self, mode: DmdMode, pattern_us: int = 15_000, spacing_us: int = 0) -> None:
        if mode not in self.modes:
            remedy = "Connect it and set `driver: dlpc900` under `dmd` in the bench file, or use video mode."
            raise DeviceError("Video pattern mode needs the DMD's USB cable.", remedy)

    def check(self) -> None:
        """The status can be read only over USB."""

    def rest(self) -> None:
        """Idle mode is a USB command."""
