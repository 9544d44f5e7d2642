"""The errors that an operator can get. Each names its cause and, where there is one, its remedy."""

import traceback


class LabError(Exception):
    """Something failed or is incomplete.

    `remedy` is true in the terminal, the window and Python alike. `command` is the command or option that carries
    out the last part of it. The terminal and `str` add that; the window does not.
    """

    exit_status = 1

    def __init__(self, cause: str, remedy: str = "", command: str = "") -> None:
        super().__init__(cause, remedy, command)
        self.cause, self.remedy, self.command = cause, remedy, command

    def __reduce__(self) -> tuple[object, ...]:
        """Unpickling must not call `__init__`, because subclasses take other arguments."""
        return type(self).__new__, (type(self), *self.args), vars(self)

    @property
    def advice(self) -> str:
        return with_command(self.remedy, self.command)

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}".strip()


class InputError(LabError):
    """A file, name or option that the user gave cannot be used."""

    exit_status = 2


class Cancelled(LabError):
    """The operator stopped the work."""

    def __init__(self, cause: str = "Stopped at your request.", remedy: str = "", command: str = "") -> None:
        super().__init__(cause, remedy, command)


class DeviceError(LabError):
    """A device is absent, refused a command or gave a wrong answer."""


class DeviceLost(DeviceError):
    """A device, its screen or its video lock was lost. Reconnecting may bring it back."""


class FrameTimeout(DeviceError):
    """The camera delivered no frame in time."""


class FrameDamaged(DeviceError):
    """One frame arrived incomplete. The stream continues."""


class BenchError(LabError):
    """The optics do not allow the measurement: no light, saturation, blur or movement."""


def with_command(remedy: str, command: str) -> str:
    return f"{remedy.removesuffix('.')} (`{command}`)." if command else remedy


def as_lab_error(error: BaseException) -> LabError:
    if isinstance(error, LabError):
        return error
    if isinstance(error, OSError):
        return LabError(str(error))
    if isinstance(error, MemoryError):
        return LabError("There is not enough memory.", "Close other programs, or use smaller images.")
    traceback.print_exception(error)
    return LabError(f"Internal error in labcapture: {error!r}.", "Please report this.")
