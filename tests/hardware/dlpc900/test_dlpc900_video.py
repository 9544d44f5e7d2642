"""Entering the video modes, against what programs that run on real boards have met."""

import struct

import pytest

from labcapture_hardware.base.errors import DeviceLost
from labcapture_hardware.dmd import commands
from labcapture_hardware.dmd.commands import Command, Pattern, setting
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.simulated.dlpc900 import FakeDlpc900, MirrorState


@pytest.mark.parametrize("firmware", [(5, 0, 0), (6, 0, 0)])
@pytest.mark.parametrize("lock_s", [0.8, 3.6])
def test_video_pattern_mode_waits_for_the_lock_and_for_the_sequencer(clock, firmware, lock_s):
    fake = FakeDlpc900(clock, firmware, lock_s=lock_s)
    with Dlpc900(fake, clock) as dmd:
        dmd.set_mode("video_pattern")
        assert fake.mirrors == MirrorState("video_pattern", 15_000, True)


def test_a_lock_that_does_not_return_in_video_pattern_mode_is_a_lost_device(fake, clock):
    def lose_lock_in_that_mode():
        if fake.board.value(0x1A1B) == 2:
            fake.board.locked_from_s = clock.now_s() + 60

    with Dlpc900(fake, clock) as dmd:
        fake.on_change = lose_lock_in_that_mode
        with pytest.raises(DeviceLost, match="no video"):
            dmd.set_mode("video_pattern")


def test_a_lock_that_drops_late_is_awaited_before_the_start(fake, clock):
    def drop_lock_after_the_table():
        if fake.messages[-1][1] == 0x1A31:
            fake.board.locked_from_s = clock.now_s() + 3.6

    with Dlpc900(fake, clock) as dmd:
        fake.on_change = drop_lock_after_the_table
        dmd.set_mode("video_pattern")
        assert fake.mirrors.showing == "video_pattern"


@pytest.mark.parametrize("receiver", ["hdmi", "displayport"])
def test_a_port_setting_left_by_another_program_is_replaced(clock, receiver):
    fake = FakeDlpc900(clock, (6, 0, 0))  # older firmware is parked, which drops the lock
    board = fake.board
    for command, value in [
        (0x1A24, 0),
        (0x1A1B, 0),
        (0x1A03, 2 * (receiver == "hdmi")),
        (0x1A01, 1 + (receiver != "hdmi")),
    ]:
        board.write(command, bytes([value]))
    clock.sleep(5)
    assert (board.locked, board.one_pixel_per_mirror) == (True, False)
    with Dlpc900(fake, clock, receiver):
        assert (board.locked, board.one_pixel_per_mirror) == (True, True)


def test_a_crop_left_in_flash_is_removed(fake, clock):
    fake.board.registers[0x1000] = struct.pack("<8H", 100, 0, 1280, 720, 0, 0, 1920, 1080)
    with Dlpc900(fake, clock):
        assert fake.board.one_pixel_per_mirror


@pytest.mark.parametrize(
    ("entries", "fits"),
    [
        ([(20_000, True), (5000, True)], False),
        ([(5000, True), (9000, True), (9000, False)], False),
        ([(5000, True), (5000, False), (5000, False), (15_000, True)], True),
    ],
)
def test_the_fake_flags_each_frame_whose_entries_overrun_it(fake, clock, entries, fits):
    with Dlpc900(fake, clock) as dmd:
        dmd.set_mode("video_pattern")
        dmd.stop()
        for index, (exposure_us, wait) in enumerate(entries):
            dmd.link.write(commands.lut_entry(index, Pattern(exposure_us, wait=wait)))
        dmd.link.write(commands.lut_configuration(len(entries)))
        dmd.link.write(setting(Command.SEQUENCE, 2))
        assert dmd.status().sequencer_error != fits
