"""A mount that a person turns."""

from labcapture_hardware.base.operator import Dial, Operator, TurnTo
from labcapture_hardware.devices import Device

DIAL_STEP_DEG = 0.25


class ManualMount(Device):
    """Asks the operator for the nearest reading that can be set on the dial."""

    def __init__(self, dial: Dial, operator: Operator) -> None:
        self._dial = dial
        self._operator = operator

    def turn_to(self, angle_deg: float, reason: str = "", can_undo: bool = False) -> float:
        reading_deg = round(angle_deg / DIAL_STEP_DEG) * DIAL_STEP_DEG % 360
        self._operator.ask(TurnTo(self._dial, reading_deg, reason=reason, can_undo=can_undo))
        return reading_deg
