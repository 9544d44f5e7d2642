"""What a DMD controller must do. The checks change its mode, and need the computer to be driving its screen."""

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.contracts.runner import Check, NotApplicable, expect, expect_error
from labcapture_hardware.devices import Dmd

STEADY_S = 0.3
MAX_REPEAT_S = 0.2


def identity(dmd: Dmd, clock: Clock) -> None:
    """The DMD reports its identity and has video mode."""
    expect(dmd.identity.strip(), "The DMD's identity is empty.")
    expect("video" in dmd.modes, f"The DMD's modes are {dmd.modes}, without video.")


def modes(dmd: Dmd, clock: Clock) -> None:
    """The DMD enters each of its modes and stays in it."""
    for mode in dmd.modes:
        dmd.set_mode(mode)
        clock.sleep(STEADY_S)
        dmd.check()


def same_mode(dmd: Dmd, clock: Clock) -> None:
    """Setting the current mode again does not interrupt it."""
    dmd.set_mode(dmd.modes[-1])
    start_s = clock.now_s()
    dmd.set_mode(dmd.modes[-1])
    taken_s = clock.now_s() - start_s
    expect(taken_s < MAX_REPEAT_S, f"Setting the same mode again took {taken_s:.1f} s.", "It should do nothing.")


def unsupported_mode(dmd: Dmd, clock: Clock) -> None:
    """A DMD without video pattern mode rejects that mode."""
    if "video_pattern" in dmd.modes:
        raise NotApplicable("It has every mode.")
    with expect_error(LabError, "The DMD accepted video pattern mode, which it does not list."):
        dmd.set_mode("video_pattern")


def idle(dmd: Dmd, clock: Clock) -> None:
    """The DMD shows video again after idle mode."""
    dmd.rest()
    dmd.rest()
    dmd.check()
    dmd.set_mode(dmd.modes[-1])
    dmd.check()


def reconnection(dmd: Dmd, clock: Clock) -> None:
    """The DMD shows video again after a reconnection."""
    dmd.set_mode(dmd.modes[-1])
    before = dmd.identity
    dmd.reconnect()
    dmd.check()
    expect(dmd.identity == before, f"{before} reconnected as {dmd.identity}.")
    dmd.set_mode("video")


CHECKS: tuple[Check[Dmd], ...] = (identity, modes, same_mode, unsupported_mode, idle, reconnection)
