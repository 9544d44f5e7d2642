"""Both transports down to the fake board: the installed pyusb over a fake libusb, and a fake hidapi."""

import errno
from array import array
from types import SimpleNamespace

import hid
import pytest
import usb.backend
import usb.backend.libusb0
import usb.backend.libusb1
import usb.backend.openusb
from filelock import FileLock, Timeout
from usb.core import USBError, USBTimeoutError

from labcapture_hardware.base.errors import DeviceError, DeviceLost, InputError
from labcapture_hardware.contracts.dmd import CHECKS
from labcapture_hardware.contracts.runner import run_checks
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.dmd.transport import HidTransport, PyusbTransport, usb_transport


class Descriptor(SimpleNamespace):
    def __getattr__(self, name):
        return 0


class Libusb(usb.backend.IBackend):
    """Boards as Linux presents them: configured, with the HID driver bound to both interfaces."""

    def __init__(self, fake):
        self.fake, self.ports, self.bound, self.configuration = fake, [(2, 4)], {0, 1}, 1
        self.opened, self.claimed = [], set()

    def enumerate_devices(self):
        return self.ports

    def get_device_descriptor(self, dev):
        return Descriptor(idVendor=0x0451, idProduct=0xC900, bNumConfigurations=1, bus=1, port_numbers=dev)

    def get_configuration_descriptor(self, dev, config):
        return Descriptor(bConfigurationValue=1, bNumInterfaces=2)

    def get_interface_descriptor(self, dev, intf, alt, config):
        if alt or intf > 1:
            raise IndexError
        return Descriptor(bInterfaceNumber=intf, bNumEndpoints=2)

    def get_endpoint_descriptor(self, dev, ep, intf, alt, config):
        return Descriptor(bEndpointAddress=0x80 * ep + 1 + intf, bmAttributes=3)

    def open_device(self, dev):
        self.fake.open()
        self.opened.append(dev)
        return dev

    def close_device(self, dev_handle):
        self.opened.remove(dev_handle)

    def get_configuration(self, dev_handle):
        return self.configuration

    def set_configuration(self, dev_handle, config_value):
        if self.bound:
            raise USBError("Resource busy", -6, errno.EBUSY)
        self.configuration = config_value

    def is_kernel_driver_active(self, dev_handle, intf):
        return intf in self.bound

    def detach_kernel_driver(self, dev_handle, intf):
        self.bound.remove(intf)

    def attach_kernel_driver(self, dev_handle, intf):
        assert intf not in self.claimed
        self.bound.add(intf)

    def claim_interface(self, dev_handle, intf):
        assert intf not in self.bound
        self.claimed.add(intf)

    def release_interface(self, dev_handle, intf):
        self.claimed.remove(intf)

    def intr_write(self, dev_handle, ep, intf, data, timeout):
        assert (ep, intf, timeout > 0) == (0x01, 0, True)
        self._plugged(self.fake.write, bytes(data))
        return len(data)

    def intr_read(self, dev_handle, ep, intf, size, timeout):
        assert (ep, intf, type(timeout), timeout > 0) == (0x81, 0, int, True)
        if (report := self._plugged(self.fake.read, timeout / 1000)) is None:
            raise USBTimeoutError("Operation timed out", -7, errno.ETIMEDOUT)
        size[:] = array("B", report)
        return len(report)

    def _plugged(self, call, argument):
        try:
            return call(argument)
        except DeviceLost:
            raise USBError("No such device", -4, errno.ENODEV) from None


class HidDevice:
    """As in hidapi, a failed write returns -1, a failed read raises, and a timeout gives an empty list."""

    def __init__(self, fake):
        self.fake = fake

    def open_path(self, path):
        assert path == b"board:0"
        self.fake.open()

    def write(self, buff):
        assert (len(buff), buff[0]) == (65, 0)
        try:
            self.fake.write(buff[1:])
        except DeviceLost:
            return -1
        return len(buff)

    def read(self, max_length, timeout_ms=0):
        assert (max_length, type(timeout_ms), timeout_ms > 0) == (64, int, True)
        try:
            return list(self.fake.read(timeout_ms / 1000) or [])
        except DeviceLost:
            raise OSError("read error") from None

    def close(self):
        self.fake.close()


@pytest.fixture
def libusb(fake, monkeypatch):
    backend = Libusb(fake)
    monkeypatch.setattr(usb.backend.libusb1, "get_backend", lambda: backend)
    return backend


@pytest.fixture
def hidapi(fake, monkeypatch):
    listed = [{"path": b"board:1", "interface_number": 1}, {"path": b"board:0", "interface_number": 0}]
    monkeypatch.setattr(hid, "enumerate", lambda vendor, product: listed * ((vendor, product) == (0x0451, 0xC900)))
    monkeypatch.setattr(hid, "device", lambda: HidDevice(fake))
    return listed


def raising(error):
    def call(*arguments):
        raise error

    return call


@pytest.mark.usefixtures("libusb", "hidapi")
@pytest.mark.parametrize("library", ["pyusb", "hidapi"])
def test_contract_and_unplugging(fake, clock, library):
    transport = usb_transport(library)
    with Dlpc900(transport, clock) as dmd:
        assert [finding for finding in run_checks(CHECKS, dmd, clock) if finding.status == "failed"] == []
        assert transport.read(0.0) is None
        fake.unplug(0)
        for call in (dmd.check, lambda: transport.read(1.0)):
            with pytest.raises(DeviceLost, match="USB link"):
                call()
        dmd.reconnect()
        assert fake.mirrors.showing == "video"
    assert (fake.mirrors.showing, fake.violations) == ("idle", [])


@pytest.mark.usefixtures("libusb", "hidapi")
def test_the_time_of_a_standby_is_shared_by_both_libraries(fake, clock, state_folder):
    with Dlpc900(PyusbTransport("1-2.4"), clock, leave="standby"):
        pass
    assert len(list(state_folder.glob("*/*.txt"))) == 1
    with Dlpc900(HidTransport(), clock):
        assert (fake.mirrors.showing, fake.violations) == ("video", [])


@pytest.mark.usefixtures("hidapi")
def test_hidapi_keeps_a_board_to_one_process(fake, clock, state_folder):
    with Dlpc900(HidTransport(), clock):
        (path,) = state_folder.glob("*/*.lock")
        other_process = FileLock(path, timeout=0)
        with pytest.raises(Timeout):
            other_process.acquire()
    fake.messages.clear()
    with other_process, pytest.raises(DeviceError, match="Another labcapture"):
        Dlpc900(HidTransport(), clock).stand_by()
    assert not fake.messages


def test_pyusb_leaves_the_board_as_it_found_it(libusb, clock):
    with Dlpc900(PyusbTransport(), clock):
        assert (libusb.bound, libusb.claimed) == ({1}, {0})
    assert (libusb.bound, libusb.claimed, libusb.opened) == ({0, 1}, set(), [])


def test_pyusb_on_windows_configures_the_board_and_detaches_nothing(libusb, clock):
    libusb.bound, libusb.configuration = set(), 0
    libusb.is_kernel_driver_active = raising(NotImplementedError())
    with Dlpc900(PyusbTransport(), clock):
        assert libusb.configuration == 1
    assert libusb.bound == set()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("open_device", USBError("Access denied", -3, errno.EACCES), "udev"),
        ("claim_interface", USBError("Resource busy", -6, errno.EBUSY), "TI's GUI"),
        ("open_device", NotImplementedError(), "transport: hidapi"),
    ],
)
def test_pyusb_names_the_remedy(libusb, call, error, words):
    setattr(libusb, call, raising(error))
    with pytest.raises(DeviceError, match=words):
        PyusbTransport().open()
    assert (libusb.bound, libusb.opened) == ({0, 1}, [])


def test_a_missing_libusb_is_reported(monkeypatch):
    for module in (usb.backend.libusb1, usb.backend.openusb, usb.backend.libusb0):
        monkeypatch.setattr(module, "get_backend", lambda: None)
    with pytest.raises(DeviceError, match="no libusb"):
        PyusbTransport().open()


def test_a_board_is_selected_by_port(libusb, clock):
    libusb.ports = [(2, 4), (3,)]
    with pytest.raises(InputError, match=r"1-2\.4, 1-3"):
        PyusbTransport().open()
    with pytest.raises(DeviceLost, match="at port 1-9"):
        PyusbTransport("1-9").open()
    with Dlpc900(PyusbTransport("1-3"), clock):
        assert libusb.opened == [(3,)]


def test_no_board_is_reported(libusb, hidapi):
    libusb.ports.clear()
    hidapi.clear()
    for transport in (PyusbTransport(), HidTransport()):
        with pytest.raises(DeviceLost, match="No DLPC900"):
            transport.open()


def test_the_fake_matches_the_installed_hidapi():
    assert all(f"'{key}'" in hid.enumerate.__doc__ for key in ("path", "interface_number"))
    device = hid.device()
    for call in (lambda: device.write(bytes(65)), lambda: device.read(64, 1)):
        with pytest.raises(ValueError, match="not open"):  # rather than a TypeError for the arguments
            call()
    with pytest.raises(TypeError):
        device.open_path("not bytes")
    device.close()


@pytest.mark.parametrize(
    ("system", "kind"), [("win32", HidTransport), ("darwin", HidTransport), ("linux", PyusbTransport)]
)
def test_the_default_needs_no_driver_swap(monkeypatch, system, kind):
    monkeypatch.setattr("sys.platform", system)
    assert isinstance(usb_transport(), kind)
