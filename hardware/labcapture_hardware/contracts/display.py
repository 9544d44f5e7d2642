"""What a display must do, as far as it can be checked without a camera. The checks leave it black."""

import numpy as np

from labcapture_hardware.base.arrays import Array, Bytes
from labcapture_hardware.base.clock import Clock
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.contracts.runner import Check, expect, expect_error
from labcapture_hardware.devices import DMD_SIZE_PX, Display

SIDE_PX = 64
MAX_DELAY_S = 10.0  # a busy computer may be late, which capture handles, but never early


def identity(display: Display, clock: Clock) -> None:
    """The display reports its screen and its refresh rate."""
    expect(display.identity.strip(), "The display's identity is empty.")
    expect(20 <= display.refresh_hz <= 500, f"The display gives a refresh rate of {display.refresh_hz} Hz.")


def swap_time(display: Display, clock: Clock) -> None:
    """Showing an image returns the time of its swap on the bench's clock."""
    before_s = clock.now_s()
    swap_s = display.show(_greys(1)[0])
    slack_s = 1 / display.refresh_hz
    expect(before_s - slack_s <= swap_s <= clock.now_s() + slack_s, "The swap's time lies outside the call.")


def hold_times(display: Display, clock: Clock) -> None:
    """A playlist runs by itself and holds each image for its refreshes."""
    holds = [2, 6, 3, 1, 1, 12, 4, 1]
    display.play(_greys(len(holds)), holds)
    swaps_s = _wait_for_swaps(display, clock, len(holds))
    expect(swaps_s == sorted(swaps_s), "The swaps' times are out of order.")
    shown = (swaps_s[-1] - swaps_s[0]) * display.refresh_hz
    remedy = "Turn vertical sync on in the graphics driver, and check the screen's refresh rate."
    expect(shown > 0.8 * sum(holds[:-1]), f"{sum(holds[:-1])} refreshes passed in the time of {shown:.1f}.", remedy)
    clock.sleep(3 / display.refresh_hz)
    expect(len(display.swaps_s()) == len(holds), "The playlist continued after its last image.")


def interrupt(display: Display, clock: Clock) -> None:
    """Playing returns at once, and showing an image cancels the playlist."""
    start_s = clock.now_s()
    hold = round(MAX_DELAY_S * display.refresh_hz)
    display.play(_greys(3), [hold] * 3)
    _wait_for_swaps(display, clock, 1)
    display.show(_greys(1)[0])
    expect(clock.now_s() < start_s + MAX_DELAY_S, "The display waited for its playlist.")
    start_s = clock.now_s()
    display.play(_greys(2), [1, 1])
    outdated = _wait_for_swaps(display, clock, 2)[0] < start_s - 1 / display.refresh_hz
    expect(not outdated, "A new playlist reports the swaps of an old one.")


def invalid_images(display: Display, clock: Clock) -> None:
    """The display rejects images that it cannot show exactly."""
    mistakes: dict[str, tuple[Array, list[int]]] = {
        "an image taller than the DMD": (np.zeros((1, DMD_SIZE_PX[1] + 1, 1), np.uint8), [1]),
        "16-bit pixels": (_greys(1).astype(np.uint16), [1]),
        "fewer holds than images": (_greys(2), [1]),
        "a hold of no refreshes": (_greys(1), [0]),
    }
    for mistake, (images, holds) in mistakes.items():
        with expect_error(InputError, f"The display accepted {mistake}."):
            display.play(images, holds)


def reconnection(display: Display, clock: Clock) -> None:
    """The display is on the same screen after a reconnection."""
    before = display.identity
    display.reconnect()
    expect(display.identity == before, f"The display moved from {before} to {display.identity}.")
    swap_time(display, clock)


def _greys(count: int) -> Bytes:
    """Flat images, the first one black."""
    return np.arange(0, 16 * count, 16, dtype=np.uint8).repeat(SIDE_PX**2).reshape(count, SIDE_PX, SIDE_PX)


def _wait_for_swaps(display: Display, clock: Clock, count: int) -> list[float]:
    deadline_s = clock.now_s() + MAX_DELAY_S
    while len(swaps_s := display.swaps_s()) < count:
        expect(clock.now_s() < deadline_s, f"Only {len(swaps_s)} of {count} images were swapped in.")
        clock.sleep(1 / display.refresh_hz)
    return swaps_s


CHECKS: tuple[Check[Display], ...] = (identity, swap_time, hold_times, interrupt, invalid_images, reconnection)
