"""What a rotation mount must do. The checks turn it, so align the polarisation after them."""

from labcapture_hardware.base.clock import Clock
from labcapture_hardware.contracts.runner import Check, expect
from labcapture_hardware.devices import Mount

TOLERANCE_DEG = 0.15  # a dial read to 0.25° passes


def accuracy(mount: Mount, clock: Clock) -> None:
    """The mount reaches angles from either side."""
    for angle_deg in (30.1, 200.6, 30.1, 0.0):
        _expect_to_reach(mount, angle_deg)


def wrap_around(mount: Mount, clock: Clock) -> None:
    """The mount accepts angles outside 0° to 360°."""
    for angle_deg in (-10.0, 370.0, 359.999):
        _expect_to_reach(mount, angle_deg)


def reconnection(mount: Mount, clock: Clock) -> None:
    """The mount turns after a reconnection."""
    mount.reconnect()
    _expect_to_reach(mount, 45.0)


def _expect_to_reach(mount: Mount, angle_deg: float) -> None:
    reached_deg = mount.turn_to(angle_deg)
    expect(0 <= reached_deg < 360, f"The mount returned {reached_deg:g}°.", "A reading must be from 0° to under 360°.")
    expect(
        abs((reached_deg - angle_deg + 180) % 360 - 180) <= TOLERANCE_DEG,
        f"The mount was sent to {angle_deg:g}° and reached {reached_deg:.2f}°.",
        "Check that it turns freely, and that its driver converts degrees correctly.",
    )


CHECKS: tuple[Check[Mount], ...] = (accuracy, wrap_around, reconnection)
