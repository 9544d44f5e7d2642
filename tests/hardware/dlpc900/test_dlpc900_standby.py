"""TI allows no command and no power cut within 123 s of standby."""

import shutil
from pathlib import Path

import pytest

from labcapture.bench import connect, standby
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import Cancelled, DeviceLost, InputError, LabError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.dmd.driver import Dlpc900
from labcapture_hardware.dmd.standby import StandbyRecord
from toy_bench import toy_config


class Countdown(Progress):
    def __init__(self, cancel_at=None):
        super().__init__()
        self.notes, self.cancel_at = [], cancel_at

    def note(self, text):
        self.notes.append(text)

    def changed(self):
        if self.done == self.cancel_at:
            self.cancel()


def new_process(fake, clock, folder, **options):
    fake.standby = StandbyRecord(folder)
    return Dlpc900(fake, clock, **options)


def test_commands_in_a_row_leave_the_board_idle_and_do_not_wait(fake, clock):
    for _ in range(3):
        with Dlpc900(fake, clock) as dmd:
            dmd.set_mode("video_pattern")
        assert (fake.mirrors.showing, fake.receiver_powered, fake.violations) == ("idle", True, [])
    assert clock.now_s() < 60


def test_a_board_left_in_standby_is_woken_only_after_its_time(fake, clock):
    for _ in range(2):
        with Dlpc900(fake, clock, leave="standby"):
            assert fake.mirrors.showing == "video"
        assert fake.board.value(0x0200) == 1
    assert not fake.violations


def test_standby_returns_when_the_power_may_be_cut(fake, clock):
    countdown = Countdown()
    Dlpc900(fake, clock, progress=countdown).stand_by()
    assert (fake.mirrors.showing, countdown.done, countdown.total) == ("dark", 124, 124)
    fake.unplug(0)
    assert not fake.violations
    Dlpc900(fake, clock).stand_by()  # switched on again, it shows its demonstration
    assert fake.board.value(0x0200) == 1


def test_a_cancelled_wait_sends_nothing_and_the_next_process_waits_for_the_rest(fake, clock, tmp_path):
    with pytest.raises(Cancelled, match=r"another 104 s\. Keep its power on"):
        new_process(fake, clock, tmp_path, progress=Countdown(cancel_at=20)).stand_by()
    with pytest.raises(Cancelled), new_process(fake, clock, tmp_path, progress=Countdown(cancel_at=30)):
        pass
    with pytest.raises(Cancelled):
        new_process(fake, clock, tmp_path, progress=Countdown(cancel_at=4)).stand_by()
    with pytest.raises(DeviceLost, match="Keep its power on"):
        new_process(fake, clock, tmp_path).reconnect()
    countdown = Countdown()
    with new_process(fake, clock, tmp_path, progress=countdown):
        assert (fake.mirrors.showing, countdown.total, fake.violations) == ("video", 70, [])
    assert not list(tmp_path.glob("standby-*"))


@pytest.mark.parametrize(
    ("stored", "now_s", "left_s"),
    [(b"5000.0", 5023, 100.5), (b"5000.0", 9000, 0), (b"5000.0", 40, 83.5), (b"5000.0", 300, 0), (b"\0\0", 300, 123.5)],
    ids=["soon", "late", "restarted", "restarted long ago", "damaged"],
)
def test_the_time_left_is_never_too_short(tmp_path, stored, now_s, left_s):
    (tmp_path / "standby-only.txt").write_bytes(stored)
    record, clock = StandbyRecord(tmp_path), VirtualClock(now_s)
    assert record.left_s(clock) == left_s
    clock.sleep(left_s)
    assert record.left_s(clock) == 0


def test_a_standby_soon_after_one_start_of_the_computer_is_waited_out_after_the_next(fake, clock, tmp_path):
    StandbyRecord(tmp_path).write(VirtualClock(50))
    with new_process(fake, clock, tmp_path):
        assert clock.now_s() > 123


def test_leaving_in_standby_says_to_keep_the_power_on(fake, clock, caplog):
    with Dlpc900(fake, clock, leave="standby"):
        pass
    assert "Keep its power on" in caplog.text


def test_each_of_several_boards_has_its_own_time_and_a_single_board_may_change_port(clock, tmp_path):
    StandbyRecord(tmp_path, "1-2").write(clock)
    assert [StandbyRecord(tmp_path, port).left_s(clock) > 0 for port in ("1-2", "1-3", None)] == [True, False, True]


def test_standby_is_not_sent_if_its_time_cannot_be_saved(fake, clock, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LabError, match="idle mode, not standby"):
        new_process(fake, clock, tmp_path / "file").stand_by()
    assert (fake.mirrors.showing, fake.board.value(0x0200)) == ("idle", 0)


def test_a_simulated_bench_of_version_1_waits_in_virtual_time_with_its_own_record(state_folder):
    shutil.copy(Path(__file__).parents[2] / "fixtures/v1/run/bench.yaml", "bench.yaml")
    first, second = Countdown(), Countdown()
    for countdown in (first, second):
        with connect(progress=countdown) as bench:
            assert bench.config.dmd.leave == "standby"
    assert (first.notes, second.total > 60, "leave: idle" in second.notes[-1]) == ([], True, True)
    standby()
    assert not list(state_folder.glob("dmd-standby*"))


def test_standby_needs_usb():
    with pytest.raises(InputError, match="USB cable"):
        standby(toy_config({"dmd": {"driver": "plain"}}))
