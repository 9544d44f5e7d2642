"""Which of the computer's screens is the DMD, and whether it is set up to show pixels one to one."""

from collections.abc import Sequence
from dataclasses import dataclass

from labcapture_hardware.base.errors import DeviceError, DeviceLost
from labcapture_hardware.devices import DMD_SIZE_PX

DMD_KEYWORDS = ("dlp", "lightcrafter", "texas instruments")
EXTEND = "In the system's display settings, extend the desktop to the DMD at 1920 x 1080."
SET_SCREEN = "Set `screen` under `display` in the bench file to the DMD's name."


@dataclass(frozen=True)
class ScreenInfo:
    """`name` comes from the system, and often names the port. `monitor` is the maker, model and serial, if known."""

    name: str
    monitor: str
    size_px: tuple[int, int]
    refresh_hz: float
    primary: bool
    duplicates: tuple[str, ...] = ()  # the screens that show the same part of the desktop

    @property
    def duplicated(self) -> bool:
        """On Windows, Qt gives duplicated monitors as one screen, and joins each of their names with `|`."""
        return bool(self.duplicates) or "|" in self.identity

    @property
    def identity(self) -> str:
        """What to put in a bench file. It still finds the screen on another port, if the monitor is known."""
        return f"{self.monitor} on {self.name}" if self.monitor else self.name

    def __str__(self) -> str:
        main = ", the main screen" if self.primary else ""
        duplicated = ", duplicated" if self.duplicated else ""
        return f"{self.identity} ({self.size_px[0]} x {self.size_px[1]}, {self.refresh_hz:.2f} Hz{main}{duplicated})"


def choose_screen(screens: Sequence[ScreenInfo], wanted: str | None) -> ScreenInfo:
    """The screen that `wanted` names or, with None, the only one that can be the DMD.

    Raise `DeviceLost` if it is absent, `DeviceError` if it is ambiguous, duplicated or of the wrong size.
    """
    found = _named(screens, wanted) if wanted else _likely(screens)
    listing = f"The screens are: {'; '.join(map(str, screens))}."
    if len(found) > 1:
        raise DeviceError(f"{len(found)} screens could be the DMD.", f"{SET_SCREEN} {listing}")
    if not found and wanted:
        raise DeviceLost(f"The DMD's screen, {wanted}, was not found.", f"Check its video cable. {EXTEND} {listing}")
    if not found:
        raise DeviceLost(
            "There is only the main screen: the DMD is not connected, or it duplicates the main screen.",
            f"{EXTEND} If the DMD is the only screen, name it in `screen` under `display` in the bench file; "
            f"the images then cover it after a countdown. {listing}",
        )
    screen = found[0]
    if screen.duplicated:
        other = next(iter(screen.duplicates), "another monitor")
        cause = f"The DMD's screen, {screen.identity}, duplicates {other}, which the images would cover too."
        raise DeviceError(cause, f"{EXTEND} On Windows, press Win+P and choose Extend.")
    if screen.size_px != DMD_SIZE_PX:
        raise DeviceError(f"The DMD's screen, {screen}, has the wrong size, so one pixel is not one mirror.", EXTEND)
    return screen


def _named(screens: Sequence[ScreenInfo], wanted: str) -> list[ScreenInfo]:
    wanted = wanted.strip().casefold()
    exact = [screen for screen in screens if wanted in (screen.identity.casefold(), screen.name.casefold())]
    monitor = wanted.rpartition(" on ")[0] or wanted
    # Whole words only, or serial number 12 would find 123.
    named = exact or [screen for screen in screens if f" {monitor} " in f" {screen.monitor.casefold()} "]
    words = set(monitor.split())
    return named or [
        s for s in screens if s.duplicated and words <= set(s.identity.casefold().replace("|", " ").split())
    ]


def _likely(screens: Sequence[ScreenInfo]) -> list[ScreenInfo]:
    """The main screen is left to the operator, unless its name is that of a DMD.

    A duplicated screen may hide a DMD that has no such name, so no other is then taken for it.
    """
    labelled = [screen for screen in screens if any(word in screen.identity.casefold() for word in DMD_KEYWORDS)]
    others = labelled or [s for s in screens if s.duplicated][-1:] or [s for s in screens if not s.primary]
    return [screen for screen in others if screen.size_px == DMD_SIZE_PX] or others
