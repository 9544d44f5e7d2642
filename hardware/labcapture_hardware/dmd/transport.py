"""Two ways to move 64-byte HID reports to and from a DLPC900: pyusb and hidapi."""

import contextlib
import errno
import math
import sys
import zlib
from collections.abc import Iterator
from typing import Any, Literal, Protocol, TypeVar

from labcapture_hardware.base.errors import DeviceError, DeviceLost, InputError
from labcapture_hardware.dmd.standby import StandbyRecord, records_folder

VENDOR_ID, PRODUCT_ID = 0x0451, 0xC900
INTERFACE = 0
ENDPOINT_OUT, ENDPOINT_IN = 0x01, 0x81
REPORT_BYTES = 64
WRITE_TIMEOUT_MS = 10_000  # the board delays writes while it unpacks an image

UDEV_RULE = 'SUBSYSTEM=="usb", ATTR{idVendor}=="0451", ATTR{idProduct}=="c900", MODE="0660", TAG+="uaccess"'
GRANT_ACCESS = f"On Linux, put this line in /etc/udev/rules.d/70-dlpc900.rules and plug the board in again: {UDEV_RULE}"
CLOSE_OTHERS = "Close TI's GUI and any other program that uses the board."
CHECK_CABLES = "Check the board's power and its USB cable."

T = TypeVar("T")


class BoardInUse(DeviceError):
    """Another program has the board open."""


class Transport(Protocol):
    """Once open, it may have `standby`, the `StandbyRecord` of its board. Without one, any real board's applies."""

    def open(self) -> None:
        """Raise `DeviceLost` if no board is connected, `DeviceError` if it cannot be used."""

    def close(self) -> None:
        """Never fails, and does nothing if it is not open."""

    def write(self, report: bytes) -> None:
        """Send one report of 64 bytes. May raise `DeviceLost`."""

    def read(self, timeout_s: float) -> bytes | None:
        """The oldest unread report, or None if none comes in time. May raise `DeviceLost`."""


def usb_transport(library: Literal["auto", "pyusb", "hidapi"] = "auto", port: str | None = None) -> Transport:
    """`auto` is hidapi on Windows and macOS, where pyusb would need the system's HID driver replaced."""
    if library == "hidapi" or (library == "auto" and sys.platform in ("win32", "darwin")):
        return HidTransport(port)
    return PyusbTransport(port)


class PyusbTransport:
    """Through libusb. All boards have the same serial number, so `port` (such as `1-2.4`) selects one."""

    def __init__(self, port: str | None = None) -> None:
        self._port = port
        self._device: Any = None
        self._detached = False

    def open(self) -> None:
        import usb.core

        try:
            boards = usb.core.find(find_all=True, idVendor=VENDOR_ID, idProduct=PRODUCT_ID)
            self._device, self.standby = _choose({_usb_port(board): board for board in boards}, self._port)
            self._claim()
        except usb.core.NoBackendError as error:
            remedy = "Install libusb 1.0, or set `transport: hidapi` under `dmd` in the bench file."
            raise DeviceError("pyusb found no libusb on this computer.", remedy) from error
        except NotImplementedError as error:
            self.close()
            remedy = "Set `transport: hidapi` under `dmd` in the bench file."
            raise DeviceError("libusb cannot take the DLPC900 from this system's HID driver.", remedy) from error
        except usb.core.USBError as error:
            self.close()
            cause = f"Cannot open the DLPC900: {error.strerror}."
            if error.errno == errno.EBUSY:
                raise BoardInUse(cause, CLOSE_OTHERS) from error
            if error.errno == errno.EACCES:
                raise DeviceError(cause, GRANT_ACCESS) from error
            raise DeviceLost(cause, CHECK_CABLES) from error

    def _claim(self) -> None:
        import usb.core
        import usb.util

        with contextlib.suppress(NotImplementedError):  # Windows has no kernel drivers to detach
            if self._device.is_kernel_driver_active(INTERFACE):
                self._device.detach_kernel_driver(INTERFACE)
                self._detached = True
        try:
            self._device.get_active_configuration()
        except usb.core.USBError:  # setting it always would fail while the other interface is bound
            self._device.set_configuration()
        usb.util.claim_interface(self._device, INTERFACE)

    def close(self) -> None:
        if self._device is None:
            return
        import usb.util

        device, self._device = self._device, None
        with contextlib.suppress(OSError, NotImplementedError):  # it may be unplugged by now
            usb.util.release_interface(device, INTERFACE)
            if self._detached:
                device.attach_kernel_driver(INTERFACE)
        self._detached = False
        usb.util.dispose_resources(device)

    def write(self, report: bytes) -> None:
        with _connected(self._device):
            if self._device.write(ENDPOINT_OUT, report, WRITE_TIMEOUT_MS) != REPORT_BYTES:
                raise OSError("a report was only partly sent")

    def read(self, timeout_s: float) -> bytes | None:
        import usb.core

        with _connected(self._device):
            try:
                return bytes(self._device.read(ENDPOINT_IN, REPORT_BYTES, _milliseconds(timeout_s))) or None
            except usb.core.USBTimeoutError:
                return None


class HidTransport:
    """Through the system's HID driver, so TI's GUI still works. `port` is the path that hidapi lists."""

    def __init__(self, port: str | None = None) -> None:
        self._port = port
        self._device: Any = None
        self._held = contextlib.ExitStack()

    def open(self) -> None:
        import hid

        listed = hid.enumerate(VENDOR_ID, PRODUCT_ID)
        # hidapi gives -1 where the system does not number the interfaces.
        paths = [entry["path"] for entry in listed if entry["interface_number"] in (INTERFACE, -1)]
        path, self.standby = _choose({path.decode(): path for path in paths}, self._port)
        with contextlib.ExitStack() as held:
            _lock_board(path, held)
            device = hid.device()
            try:
                device.open_path(path)
            except OSError as error:
                raise DeviceError("hidapi cannot open the DLPC900.", f"{CLOSE_OTHERS} {GRANT_ACCESS}") from error
            held.callback(device.close)
            self._device, self._held = device, held.pop_all()

    def close(self) -> None:
        self._device = None
        self._held.close()

    def write(self, report: bytes) -> None:
        with _connected(self._device):
            if self._device.write(b"\0" + report) < REPORT_BYTES:  # the first byte is the report's id
                raise OSError("a report was not sent")

    def read(self, timeout_s: float) -> bytes | None:
        with _connected(self._device):
            return bytes(self._device.read(REPORT_BYTES, _milliseconds(timeout_s))) or None


def _lock_board(path: bytes, held: contextlib.ExitStack) -> None:
    """Windows lets two programs open one board, and one could then send commands during the other's standby."""
    from filelock import FileLock, Timeout

    file = records_folder() / f"open-{zlib.crc32(path)}.lock"
    try:
        held.enter_context(FileLock(file, timeout=0, thread_local=False, is_singleton=True))
    except Timeout:
        remedy = "Disconnect the bench in its window, or wait until its command has ended."
        raise BoardInUse("Another labcapture has the DLPC900 open.", remedy) from None
    except (OSError, NotImplementedError):  # a folder that cannot hold a lock must not prevent a capture
        pass


def _usb_port(device: Any) -> str:
    return f"{device.bus}-{'.'.join(map(str, device.port_numbers or [device.address]))}"


def _choose(boards: dict[str, T], port: str | None) -> tuple[T, StandbyRecord]:
    if not boards:
        raise DeviceLost("No DLPC900 (USB 0451:c900) is connected.", CHECK_CABLES)
    remedy = f"Set `port` under `dmd` in the bench file to one of: {', '.join(boards)}."
    if port is None and len(boards) > 1:
        raise InputError(f"{len(boards)} DLPC900 boards are connected.", remedy)
    if port is not None and port not in boards:
        raise DeviceLost(f"No DLPC900 is connected at port {port}.", remedy)
    return boards[port or next(iter(boards))], StandbyRecord(records_folder(), port if len(boards) > 1 else None)


@contextlib.contextmanager
def _connected(device: object) -> Iterator[None]:
    if device is None:
        raise DeviceLost("The DLPC900 is not connected.", CHECK_CABLES)
    try:
        yield
    except OSError as error:
        raise DeviceLost(f"The USB link to the DLPC900 failed: {error.strerror or error}.", CHECK_CABLES) from error


def _milliseconds(timeout_s: float) -> int:
    """At least 1, because both libraries take 0 to mean no timeout."""
    return max(1, math.ceil(timeout_s * 1000))
