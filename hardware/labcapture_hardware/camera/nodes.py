"""A camera's settings by name, with every write read back."""

import math
from typing import Any

from labcapture_hardware import traffic
from labcapture_hardware.base.errors import DeviceError

Value = bool | int | float | str


class Nodes:
    """pypylon returns a placeholder for a missing node, so test with `IsValid`, not with `hasattr` or `bool`."""

    def __init__(self, camera: Any) -> None:
        self._camera = camera

    def __getitem__(self, name: str) -> Any:
        return traffic.traced(getattr(self._camera, name), "camera", name)

    def has(self, name: str) -> bool:
        return bool(self[name].IsValid() and self[name].IsReadable())

    def get(self, name: str) -> Any:
        """The value, or None if this camera lacks it."""
        return self[name].Value if self.has(name) else None

    def offers(self, name: str, entry: str) -> bool:
        return self.has(name) and entry in self[name].Symbolics

    def require(self, name: str, value: Value) -> None:
        """A node that is locked is accepted only if it already has the value."""
        if not self.has(name) or (isinstance(value, str) and not self.offers(name, value)):
            raise DeviceError(f"This camera cannot set {name} to {value}.", "labcapture needs a Basler ace 2.")
        if self[name].IsWritable():
            self[name].Value = value
        self.verify(name, value)

    def verify(self, name: str, value: Value) -> None:
        found = self[name].Value
        if not (math.isclose(found, value, abs_tol=0.01) if isinstance(value, float) else found == value):
            raise DeviceError(f"The camera keeps {name} at {found}, not {value}.", "Unplug it and plug it in again.")

    def require_if_present(self, name: str, value: Value) -> None:
        if self.has(name):
            self.require(name, value)

    def prefer(self, name: str, entry: str) -> None:
        """Set an optional entry, if the camera has it."""
        if self.offers(name, entry) and self[name].IsWritable():
            self[name].Value = entry

    def set_number(self, name: str, value: float, unit: str) -> float:
        """Return the value that is read back, since the camera rounds to its own steps."""
        node = self[name]
        if not node.Min - 0.01 <= value <= node.Max + 0.01:  # a limit of 48 dB reads 47.999
            raise DeviceError(f"The camera's {name} must be from {node.Min:g} to {node.Max:g} {unit}, not {value:g}.")
        node.Value = float(min(max(value, node.Min), node.Max))
        return float(node.Value)
