"""Opening the window. It is loaded through an entry point, because labcapture must not import Qt."""

import os
import sys
from importlib.metadata import entry_points
from pathlib import Path

from labcapture_hardware.base.errors import LabError


def open_window(folder: Path | str = ".") -> None:
    """Open the application's window on a working folder, and return when it is closed."""
    # Qt would abort the process.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise LabError("There is no display to open a window on.", "Start it from a desktop, or use the commands.")
    try:
        main = entry_points(group="labcapture.gui")["main"].load()
    except KeyError:
        raise LabError("The application is not installed.", "Install labcapture again with pip.") from None
    except ImportError as error:
        remedy = "Install the library that it names; on Debian and Ubuntu: libegl1 libxkbcommon-x11-0 libxcb-cursor0."
        raise LabError(f"Qt cannot be loaded: {error}.", remedy) from error
    main(Path(folder))
