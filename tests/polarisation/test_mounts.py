import pytest
import serial

from labcapture_hardware.base.clock import SystemClock, VirtualClock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, InputError
from labcapture_hardware.base.operator import TurnTo
from labcapture_hardware.contracts.mount import CHECKS
from labcapture_hardware.contracts.runner import run_checks
from labcapture_hardware.mounts.ell14 import Ell14Mount
from labcapture_hardware.mounts.manual import ManualMount
from labcapture_hardware.simulated.ell14 import FakeEll14, simulated_mount


class Listener:
    def __init__(self):
        self.requests = []

    def ask(self, request):
        self.requests.append(request)


class Script(FakeEll14):
    """Answers each expected command with fixed bytes."""

    def __init__(self, *exchanges):
        super().__init__(VirtualClock())
        self.exchanges, self.pending = list(exchanges), b""

    def write(self, data):
        command, reply = self.exchanges.pop(0)
        assert data == command
        self.pending += reply

    def read(self, size):
        reply, self.pending = self.pending, b""
        return reply


def on(port, clock=None, address="0"):
    return Ell14Mount("COM3", clock or VirtualClock(), address, lambda _: port)


def test_shipped_mounts_meet_the_contract():
    clock = VirtualClock()
    for mount in (ManualMount("LP1", Listener()), simulated_mount(clock, lambda _: None)):
        with mount:
            assert {finding.status for finding in run_checks(CHECKS, mount, clock)} == {"ok"}


def test_the_contract_fails_a_mount_that_counts_radians():
    class InRadians(ManualMount):
        def turn_to(self, angle_deg):
            return angle_deg % 360 / 57.3

    assert {finding.status for finding in run_checks(CHECKS, InRadians("LP1", None), VirtualClock())} == {"failed"}


def test_a_person_is_asked_for_a_reading_that_the_dial_has():
    person = Listener()
    assert ManualMount("QWP2", person).turn_to(-12.6) == 347.5
    assert person.requests == [TurnTo("QWP2", 347.5)]


def test_the_bytes_on_the_wire():
    port = Script(
        (b"2in", b"2IN0E1140051720231701016800023000\r\n"),
        (b"2ho0", b"2GS09\r\n2POFFFFFFFE\r\n"),
        (b"2ma000088E4", b"\x003PO00000001\r\n2PO000088E4\r\n"),  # line noise, and another mount's reply
        (b"2ma00008C00", b"2GS00\r\n"),
        (b"2gp", b"2PO00008C02\r\n"),
    )
    with on(port, address="2") as mount:
        assert mount.turn_to(90) == pytest.approx(90.005, abs=1e-3)
    assert not port.exchanges


def test_a_position_just_below_zero_is_signed():
    port = Script(
        (b"0in", b"0IN0E1140051720231701016800023000\r\n"),
        (b"0ho0", b"0PO00000000\r\n"),
        *[(b"0ma00000000", b"0POFFFFFFFC\r\n")] * 2,
    )
    with on(port) as mount:
        assert mount.turn_to(0) == pytest.approx(359.99, abs=1e-3)


@pytest.mark.parametrize("pulses_per_turn", [143_360, 262_144])
def test_opening_moves_nothing_and_turns_arrive_from_below(pulses_per_turn):
    clock, moves = VirtualClock(), []
    with on(FakeEll14(clock, moves.append, 200.0, pulses_per_turn=pulses_per_turn), clock) as mount:
        assert not moves
        mount.turn_to(100)
        mount.turn_to(50)
    assert moves[1:] == pytest.approx([98, 100, 48, 50], abs=0.06)


def test_faults_are_reported():
    clock = VirtualClock()
    port = FakeEll14(clock)
    with on(port, clock) as mount:
        port.fault = 2
        with pytest.raises(DeviceError, match="took too long"):
            mount.turn_to(10)
        port.fault, port.slip_deg = 0, 1.0
        with pytest.raises(DeviceError, match=r"instead of 10\.00"):
            mount.turn_to(10)
    with pytest.raises(DeviceLost, match="did not answer"):
        on(port, clock, address="5").reconnect()
    with pytest.raises(DeviceError, match="an ELL9"):
        on(Script((b"0in", b"0IN091090000120231701001F00000000\r\n"))).reconnect()
    with pytest.raises(InputError, match="address"):
        on(port, address="10")


@pytest.mark.parametrize("faults", [[2], [0, 11], [0, 0, 10, 2, 13], [2, 0, 2, 0, 2]])
def test_a_passing_fault_is_cleared_and_retried_after_a_pause(faults):
    clock = VirtualClock()
    port = FakeEll14(clock)
    with on(port, clock) as mount:
        port.passing_faults.extend(faults)
        assert mount.turn_to(40) == pytest.approx(40, abs=0.06)
    assert (port.status, clock.now_s() > 0.5 * sum(map(bool, faults))) == (0, True)


def test_a_request_that_arrived_incomplete_is_sent_again():
    clock = VirtualClock()
    port = FakeEll14(clock)
    port.cut_requests = 1
    with on(port, clock) as mount:
        port.cut_requests = 1
        assert mount.turn_to(40) == pytest.approx(40, abs=0.06)


def test_after_a_power_cut_it_goes_back_to_its_angle():
    clock = VirtualClock()
    port = FakeEll14(clock)
    with on(port, clock) as mount:
        mount.turn_to(123)
        port.plugged_in, port.angle_deg = False, 0.0
        with pytest.raises(DeviceLost):
            mount.reconnect()
        port.plugged_in = True
        mount.reconnect()
    assert port.angle_deg == pytest.approx(123, abs=0.06)


def test_pyserial_reports_a_missing_or_silent_port(tmp_path):
    with pytest.raises(DeviceLost, match="cannot be reached"):
        Ell14Mount(str(tmp_path / "no-port"), SystemClock()).reconnect()
    with pytest.raises(DeviceLost, match="did not answer"):  # a loop echoes the command, which is no reply
        on(serial.serial_for_url("loop://", timeout=0)).reconnect()
