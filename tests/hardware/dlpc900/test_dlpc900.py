"""The real driver over the fake board. The fault reports are those that users of real boards have published."""

import itertools

import pytest
from hypothesis import given, strategies as st

from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import DeviceError, DeviceLost, InputError
from labcapture_hardware.contracts.dmd import CHECKS
from labcapture_hardware.contracts.runner import run_checks
from labcapture_hardware.dmd import commands
from labcapture_hardware.dmd.commands import Command, Pattern, Request, setting
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.dmd.link import READ, SILENT, WRITE, Link, frame
from labcapture_hardware.dmd.plain import PlainScreen
from labcapture_hardware.dmd.status import Status
from labcapture_hardware.simulated.dlpc900 import FakeDlpc900, MirrorState

STANDBY = (0x00, 0x0200, b"\x01")
TRIGGERED = MirrorState("video_pattern", 15_000, True)


@pytest.fixture
def dmd(fake, clock):
    with Dlpc900(fake, clock) as driver:
        yield driver
    assert not fake.violations


@pytest.fixture
def link(fake, clock):
    link = Link(fake, clock)
    link.open()
    return link


@pytest.mark.parametrize("firmware", [(3, 0, 0), (4, 0, 0), (4, 1, 0), (5, 0, 0), (6, 2, 0)])
@pytest.mark.parametrize("receiver", ["hdmi", "displayport"])
def test_contract(clock, firmware, receiver):
    fake = FakeDlpc900(clock, firmware, lock_s=3.6)
    with Dlpc900(fake, clock, receiver) as dmd:
        assert fake.mirrors.showing == "video"
        assert [finding for finding in run_checks(CHECKS, dmd, clock) if finding.status == "failed"] == []
    assert not fake.violations


def test_contract_of_a_plain_screen(clock):
    with PlainScreen() as dmd:
        assert {finding.status for finding in run_checks(CHECKS, dmd, clock)} == {"ok"}


def test_the_contract_catches_a_dmd_that_ignores_the_mode(clock):
    class IgnoresMode(PlainScreen):
        def set_mode(self, mode, pattern_us=0):
            clock.sleep(1)

    assert sum(finding.status == "failed" for finding in run_checks(CHECKS, IgnoresMode(), clock)) == 2


def test_video_pattern_mode_is_one_linear_triggered_pattern(dmd, fake):
    dmd.set_mode("video_pattern", 12_000)
    assert fake.mirrors == MirrorState("video_pattern", 12_000, True)
    assert [(entry.depth, entry.wait) for entry in fake.board.table] == [(8, True)]
    assert fake.board.registers[0x1A1E] == bytes.fromhex("00 0000 e803")  # wide enough for an opto-coupler
    dmd.set_mode("video_pattern")
    assert fake.mirrors == TRIGGERED


def test_a_pattern_that_does_not_fit_a_refresh_is_reported(dmd):
    with pytest.raises(DeviceError, match="within one refresh"):
        dmd.set_mode("video_pattern", 17_000)
    with pytest.raises(InputError, match="4,046"):
        dmd.set_mode("video_pattern", 1000)


def test_no_video_is_explained(dmd, fake):
    fake.lose_lock(60)
    with pytest.raises(DeviceLost, match="no video on its hdmi input within 10 s"):
        dmd.set_mode("video_pattern")


def test_the_mode_is_entered_again_after_a_lost_lock(dmd, fake, clock):
    dmd.set_mode("video_pattern")
    fake.lose_lock(2)
    with pytest.raises(DeviceLost, match="video lock"):
        dmd.check()
    clock.sleep(3)
    with pytest.raises(DeviceLost, match="sequencer stopped"):
        dmd.check()
    dmd.set_mode("video_pattern")
    assert fake.mirrors == TRIGGERED


@pytest.mark.parametrize("power", [True, False])
def test_reconnecting_restores_the_mode(dmd, fake, clock, power):
    dmd.set_mode("video_pattern")
    fake.unplug(5, power)
    for attempt in (dmd.check, dmd.reconnect):
        with pytest.raises(DeviceLost):
            attempt()
    clock.sleep(5)
    dmd.reconnect()
    assert fake.mirrors == TRIGGERED


def test_an_idle_board_is_idle_again_after_a_power_cut_and_keeps_its_screen(dmd, fake):
    dmd.rest()
    fake.unplug(0)
    dmd.reconnect()
    assert (fake.mirrors.showing, fake.receiver_powered) == ("idle", True)


def test_a_board_that_stops_answering_times_out(dmd, fake, clock, caplog):
    fake.hung, start_s = True, clock.now_s()
    for attempt in (dmd.check, dmd.reconnect):
        with pytest.raises(DeviceLost, match="off and on"):
            attempt()
    assert clock.now_s() - start_s < 30
    dmd.__exit__()
    assert "could not be set to idle" in caplog.text


@pytest.mark.parametrize(("firmware", "parks"), [((3, 0, 0), 0), ((4, 1, 0), 1), ((5, 0, 0), 1), ((5, 0, 1), 0)])
def test_stuck_mirrors_are_freed_on_the_firmware_of_the_advisory(clock, firmware, parks):
    fake = FakeDlpc900(clock, firmware)
    for _ in range(2):  # the second time from standby
        with Dlpc900(fake, clock, leave="standby") as dmd:
            assert not fake.board.stuck_band
            fake.messages.clear()
            dmd.set_mode("video_pattern")
            assert not fake.board.stuck_band
            assert fake.messages.count((WRITE, 0x0609, b"\x01")) == parks


def test_firmware_that_cannot_park_is_reported(clock, caplog):
    with Dlpc900(FakeDlpc900(clock, (4, 0, 0)), clock):
        assert "DLPT028" in caplog.text


def test_unread_and_empty_replies_are_skipped(fake, clock):
    fake.open()
    for sequence in range(8):
        fake.write(*frame(Request(Command.VERSIONS), READ, sequence))
    with Dlpc900(fake, clock) as dmd:
        fake.write(*frame(Request(Command.ERROR_TEXT), READ, 255))
        fake.empty_replies = 2
        assert dmd.status() == Status(0x61, 0x01, 0x1A)
        assert [dmd.status().locked for _ in range(100)] == [True] * 100  # the sequence byte wraps


def test_status_as_text():
    assert str(Status(0x61, 0x01, 0x1A)) == "video locked, sequencer running"
    assert str(Status(0x80, 0x01, 0x01)) == (
        "no video lock, sequencer stopped, mirrors parked, sequencer error, it did not initialise"
    )


def test_a_faulty_board_is_reported_and_left_idle_so_that_it_can_be_switched_off(fake, clock):
    fake.board.hardware_status = 0x03
    with pytest.raises(DeviceError, match="do not match"), Dlpc900(fake, clock, leave="standby"):
        pass
    assert (fake.mirrors.showing, STANDBY in fake.messages) == ("idle", False)


def test_a_parked_board_is_unparked(clock):
    fake = FakeDlpc900(clock, (6, 0, 0))
    fake.board.registers[0x0609] = b"\x01"
    with Dlpc900(fake, clock):
        assert fake.mirrors.showing == "video"


@pytest.mark.parametrize("leave", ["standby", "idle"])
def test_ctrl_c_at_any_report_leaves_the_mirrors_safe(leave):
    def work(interrupt_at):
        clock = VirtualClock()
        fake, calls = FakeDlpc900(clock), itertools.count()
        write = fake.write

        def interrupted(report):
            write(report)
            if next(calls) == interrupt_at:
                raise KeyboardInterrupt

        fake.write = interrupted
        try:
            with Dlpc900(fake, clock, leave=leave) as dmd:
                dmd.set_mode("video_pattern")
                dmd.rest()
                dmd.set_mode("video")
                fake.write = write
        except KeyboardInterrupt:
            pass
        assert (fake.mirrors.showing, fake.violations) == ("idle", []), interrupt_at
        return next(calls)

    for report in range(work(None)):
        work(report)


def test_a_board_that_was_plugged_in_again_still_goes_to_standby(fake, clock):
    with Dlpc900(fake, clock, leave="standby"):
        fake.unplug(0, power=False)
    assert fake.messages[-1] == STANDBY
    clock.sleep(123)
    assert fake.mirrors.showing == "dark"


@given(
    st.lists(st.sampled_from(["video", "video_pattern", "rest", "reconnect", "standby", "idle", "kill"]), max_size=12)
)
def test_any_order_of_use_is_accepted(steps):
    clock = VirtualClock()
    fake = FakeDlpc900(clock)
    dmd = Dlpc900(fake, clock).__enter__()
    for step in steps:
        if step in ("rest", "reconnect"):
            getattr(dmd, step)()
        elif step in dmd.modes:
            dmd.set_mode(step)
            assert fake.mirrors.showing == step
        else:
            if step != "kill":
                dmd.__exit__()
                assert fake.mirrors.showing == "idle"
            dmd = Dlpc900(fake, clock, leave="idle" if step == "idle" else "standby").__enter__()
            assert fake.mirrors.showing == "video"
        dmd.check()
        assert not fake.board.stuck_band
    assert not fake.violations


STOP, VIDEO = setting(Command.SEQUENCE, 0), setting(Command.DISPLAY_MODE, 0)
ON_THE_FLY = setting(Command.DISPLAY_MODE, 3)


@pytest.mark.parametrize(
    ("requests", "words"),
    [
        ([VIDEO], r"display mode \(0x1A1B\).*present mode \(error 5\): Stop the sequence first"),
        ([STOP, VIDEO, setting(Command.IDLE, 1)], "error 5"),
        ([STOP, VIDEO, setting(Command.DISPLAY_MODE, 2)], "locked"),
        ([STOP, setting(Command.RECEIVER, 1)], "error 5"),
        ([STOP, setting(Command.IDLE, 3)], "error 6"),
        ([commands.gamma_off()], "error 3"),
        ([STOP, Request(Command.LUT_ENTRY, bytes.fromhex("0000 e80300 ff 000000 00 0000"))], "error 14"),
        ([STOP, Request(Command.TRIGGER_OUT_2, bytes(5))], "error 13"),
        ([STOP, commands.lut_entry(0, Pattern(5000)), setting(Command.SEQUENCE, 2)], "error 16"),
        ([STOP, ON_THE_FLY, commands.lut_entry(0, Pattern(5000)), commands.image_start(0, 99)], "before the upload"),
    ],
)
def test_the_fake_refuses_and_the_link_explains(link, requests, words):
    for request in requests[:-1]:
        link.write(request)
    with pytest.raises(DeviceError, match=words):
        link.write(requests[-1])


def test_the_fake_hangs_on_an_early_command_and_ignores_commands_in_standby(fake, clock):
    with Dlpc900(fake, clock, leave="standby") as dmd:
        dmd.link.write(setting(Command.DISPLAY_MODE, 2), quiet_s=0.5)
        with pytest.raises(DeviceLost):
            dmd.status()
        fake.unplug(0)
    clock.sleep(123)
    fake.open()
    fake.write(*frame(Request(Command.MAIN_STATUS), READ, 0))
    fake.write(*frame(setting(Command.POWER, 0), SILENT, 1))
    assert fake.read(1.0) is None
    assert fake.violations[-1] == "command 0x1a0c in standby"
