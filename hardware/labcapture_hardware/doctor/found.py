"""The result of a search for devices. Importing this module loads no driver."""

from dataclasses import dataclass

from labcapture_hardware.base.findings import Finding


@dataclass(frozen=True)
class FoundDevices:
    """Camera serial numbers and screen identities, as a bench file names them, and one finding per device."""

    serials: list[str]
    screens: list[str]
    findings: list[Finding]
