"""The nodes of an a2A1920-160ucPRO, with the factory's non-linear defaults.

The names are those of a real camera's settings file. Steps, ranges and which nodes lock are guesses.
"""

from typing import Any

import cv2
import numpy as np

from labcapture_hardware.base.arrays import Floats, Words
from labcapture_hardware.devices import FULL_SCALE_DN, Roi
from labcapture_hardware.simulated.genicam_nodes import NodeMap, Spec
from labcapture_hardware.simulated.hidden import SENSOR_PX
from labcapture_hardware.simulated.sensor import ELECTRONS_PER_DN

ROW_S = 4.9e-6
READOUT_OVERHEAD_S = 1.4e-4
EXPOSURE_GAP_S = 3e-5
START_DELAY_US = 112.0  # from a trigger to the exposure, as read from another ace 2
BYTES_PER_PIXEL = {"YCbCr422_8": 2, "RGB8": 3, "Mono8": 1, "BayerRG8": 1, "BayerRG12": 2, "BayerRG12p": 1.5}
MONO_BYTES_PER_PIXEL = {"Mono8": 1, "Mono12": 2, "Mono12p": 1.5}
LINES = ("Line1", "Line2", "Line3")
SIGNALS = ("SoftwareSignal1", "SoftwareSignal2")
CHUNKS = ("FrameID", "Timestamp", "ExposureTime", "Gain", "LineStatusAll", "CounterValue", "PayloadCRC16")
DAYLIGHT_BALANCE = {"Red": 1.7, "Green": 1.0, "Blue": 1.9}
_AUTO = ("Off", "Once", "Continuous")
_DEMOSAICED_ONLY = ("BslHue", "BslSaturation", "BslSharpnessEnhancement", "BslNoiseReduction")

SPECS = {
    "DeviceFirmwareVersion": Spec("simulated", writable=False),
    "DeviceTemperature": Spec(41.0, writable=False),
    "BslTemperatureStatus": Spec("Ok", ("Ok", "Critical", "Error"), writable=False),
    "BslErrorPresent": Spec(False, writable=False),
    "BslUSBSpeedMode": Spec("SuperSpeed", ("HighSpeed", "SuperSpeed"), writable=False),
    "DeviceLinkThroughputLimit": Spec(360_000_000, limits=(524_288, 419_430_400)),
    "UserSetSelector": Spec("Default", ("Default", "UserSet1", "UserSet2", "UserSet3")),
    "UserSetLoad": Spec(None, while_grabbing=False),
    "WidthMax": Spec(SENSOR_PX[0], writable=False),
    "HeightMax": Spec(SENSOR_PX[1], writable=False),
    "Width": Spec(1920, limits=(4, SENSOR_PX[0]), step=4, while_grabbing=False),
    "Height": Spec(1200, limits=(2, SENSOR_PX[1]), step=2, while_grabbing=False),
    "OffsetX": Spec(8, limits=(0, SENSOR_PX[0]), step=4),
    "OffsetY": Spec(8, limits=(0, SENSOR_PX[1]), step=2),
    "ReverseX": Spec(False, while_grabbing=False),
    "ReverseY": Spec(False, while_grabbing=False),
    "PixelFormat": Spec("YCbCr422_8", tuple(BYTES_PER_PIXEL), while_grabbing=False),
    "PayloadSize": Spec(0, writable=False),
    "ImageCompressionMode": Spec("Off", ("Off", "BaslerCompressionBeyond"), while_grabbing=False),
    "ExposureAuto": Spec("Off", _AUTO),
    "ExposureMode": Spec("Timed", ("Timed", "TriggerWidth")),
    "ExposureTime": Spec(5000.0, limits=(19.0, 10_000_000.0)),
    "BslEffectiveExposureTime": Spec(0.0, writable=False),
    "BslExposureStartDelay": Spec(0.0, writable=False),
    "SensorReadoutTime": Spec(0.0, writable=False),
    "GainAuto": Spec("Off", _AUTO),
    "Gain": Spec(0.0, limits=(0.0, 47.999)),
    "BlackLevel": Spec(0.0, limits=(0.0, 255.0)),
    "DigitalShift": Spec(0, limits=(0, 4)),
    "BalanceWhiteAuto": Spec("Continuous", _AUTO),
    "BslLightSourcePreset": Spec("Daylight6500K", ("Off", "Daylight5000K", "Daylight6500K", "Tungsten")),
    "BalanceRatioSelector": Spec("Red", tuple(DAYLIGHT_BALANCE)),
    "BalanceRatio": Spec(1.0, limits=(0.25, 15.99), selector="BalanceRatioSelector"),
    "BslColorSpace": Spec("sRgb", ("Off", "sRgb")),
    "Gamma": Spec(1.0, limits=(0.0, 3.99)),
    "LUTEnable": Spec(False),
    "ColorTransformationEnable": Spec(False, writable=False),
    "BslColorAdjustmentEnable": Spec(False, writable=False),
    "BslHue": Spec(0.0, limits=(-180.0, 180.0)),
    "BslSaturation": Spec(1.0, limits=(0.0, 2.0)),
    "BslBrightness": Spec(0.0, limits=(-1.0, 1.0)),
    "BslContrast": Spec(0.0, limits=(-1.0, 1.0)),
    "BslSharpnessEnhancement": Spec(1.0, limits=(1.0, 3.98)),
    "BslNoiseReduction": Spec(0.0, limits=(0.0, 1.0)),
    "BslScalingFactor": Spec(1.0, limits=(0.125, 1.0), while_grabbing=False),
    "AcquisitionMode": Spec("Continuous", ("SingleFrame", "Continuous"), while_grabbing=False),
    "AcquisitionFrameRateEnable": Spec(False),
    "AcquisitionFrameRate": Spec(100.0, limits=(0.1, 1_000_000.0)),
    "BslResultingAcquisitionFrameRate": Spec(0.0, writable=False),
    "BslResultingTransferFrameRate": Spec(0.0, writable=False),
    "TriggerSelector": Spec("FrameBurstStart", ("FrameBurstStart", "FrameStart", "ExposureStart")),
    "TriggerMode": Spec("Off", ("Off", "On"), selector="TriggerSelector"),
    "TriggerSource": Spec("Line1", ("Software", *LINES), selector="TriggerSelector"),
    "TriggerActivation": Spec("RisingEdge", ("RisingEdge", "FallingEdge", "AnyEdge"), selector="TriggerSelector"),
    "TriggerDelay": Spec(0.0, limits=(0.0, 1_000_000.0), selector="TriggerSelector"),
    "LineSelector": Spec("Line1", LINES),
    "LineMode": Spec("Input", ("Input", "Output"), selector="LineSelector"),
    "CounterSelector": Spec("Counter1", ("Counter1", "Counter2")),
    "CounterEventSource": Spec("ExposureStart", ("Off", "ExposureStart", *LINES), selector="CounterSelector"),
    "CounterEventActivation": Spec("RisingEdge", ("RisingEdge", "FallingEdge"), selector="CounterSelector"),
    "CounterTriggerSource": Spec("Off", ("Off", *SIGNALS, *LINES), selector="CounterSelector"),
    "CounterStatus": Spec("CounterTriggerWait", ("CounterTriggerWait", "CounterActive"), writable=False),
    "CounterReset": Spec(None),
    "SoftwareSignalSelector": Spec("SoftwareSignal2", SIGNALS),
    "SoftwareSignalPulse": Spec(None),
    "ChunkModeActive": Spec(False, while_grabbing=False),
    "ChunkSelector": Spec("Gain", CHUNKS),
    "ChunkEnable": Spec(False, selector="ChunkSelector", while_grabbing=False),
    # These belong to pylon's instant camera, not to the device.
    "MaxNumBuffer": Spec(10, limits=(1, 2**32 - 1), while_grabbing=False),
    "StaticChunkNodeMapPoolSize": Spec(0, limits=(0, 2**32 - 1), while_grabbing=False),
    "MaxNumQueuedBuffer": Spec(50, limits=(1, 2**32 - 1), while_grabbing=False),
}


class Ace2Nodes(NodeMap):
    def __init__(self) -> None:
        super().__init__(SPECS)
        self.exposure_offset_us = 0.0  # the real exposure minus the set one
        self.start_delay_us = START_DELAY_US
        self.unreported_delay_us = 0.0  # such as that of a slow opto-coupler
        self.power_on()

    def power_on(self) -> None:
        self.grabbing = False
        self.frame_id = 0
        self.counter, self.counter_active = 0, False
        self.execute("UserSetLoad")

    @property
    def roi(self) -> Roi:
        x, y, width, height = map(self.read, ("OffsetX", "OffsetY", "Width", "Height"))
        return Roi(x=x, y=y, width=width, height=height)

    @property
    def trigger(self) -> str:
        """`Off`, `Software` or the name of a line."""
        on = self.read_for("TriggerMode", "FrameStart") == "On"
        return str(self.read_for("TriggerSource", "FrameStart")) if on else "Off"

    @property
    def transfer_s(self) -> float:
        usb_2 = self.read("BslUSBSpeedMode") == "HighSpeed"
        return float(self.read("PayloadSize") / (40e6 if usb_2 else self.read("DeviceLinkThroughputLimit")))

    @property
    def readout_s(self) -> float:
        return float(self.read("Height") * ROW_S + READOUT_OVERHEAD_S)

    @property
    def acquisition_s(self) -> float:
        limit_s = 1 / self.read("AcquisitionFrameRate") if self.read("AcquisitionFrameRateEnable") else 0.0
        return float(max(self.read("BslEffectiveExposureTime") * 1e-6 + EXPOSURE_GAP_S, self.readout_s, limit_s))

    @property
    def frame_s(self) -> float:
        """The shortest time between frames. A trigger adds the start delay, which the resulting rates leave out."""
        busy_s = max(self.read("BslEffectiveExposureTime") * 1e-6, self.readout_s)
        triggered_s = 0.0 if self.trigger == "Off" else busy_s + self.start_delay_us * 1e-6
        return float(max(self.acquisition_s, self.transfer_s, triggered_s))

    def count(self, event: str) -> None:
        self.counter += self.counter_active and self.read_for("CounterEventSource", "Counter1") == event

    def sends(self, chunk: str) -> bool:
        return bool(self.read("ChunkModeActive") and self.read_for("ChunkEnable", chunk))

    def read(self, name: str) -> Any:
        if name == "BslEffectiveExposureTime":
            return self.read("ExposureTime") + self.exposure_offset_us
        if name == "BslExposureStartDelay":
            return self.start_delay_us
        if name == "SensorReadoutTime":
            return self.readout_s * 1e6
        if name == "CounterStatus" and self.counter_active:
            return "CounterActive"
        if name == "PayloadSize":
            return int(
                self.read("Width")
                * self.read("Height")
                * (BYTES_PER_PIXEL | MONO_BYTES_PER_PIXEL)[self.read("PixelFormat")]
            )
        if name == "BslResultingAcquisitionFrameRate":
            return 1 / self.acquisition_s
        if name == "BslResultingTransferFrameRate":
            return 1 / self.transfer_s
        return super().read(name)

    def limits(self, name: str) -> tuple[float, float] | None:
        limits = super().limits(name)
        other = {"Width": "OffsetX", "OffsetX": "Width", "Height": "OffsetY", "OffsetY": "Height"}.get(name)
        return (limits[0], limits[1] - self.read(other)) if limits and other else limits

    def writable(self, name: str) -> bool:
        return super().writable(name) and not (
            (self.grabbing and not self.specs[name].while_grabbing)
            or (name in _DEMOSAICED_ONLY and self.read("PixelFormat").startswith("Bayer"))
            or (name == "BalanceRatio" and self.read("BalanceWhiteAuto") != "Off")
            or (name in ("ExposureTime", "Gain") and self.read(f"{name.removesuffix('Time')}Auto") != "Off")
            or (name == "LineMode" and self.read("LineSelector") == "Line1")
            or (name == "ChunkEnable" and not self.read("ChunkModeActive"))
        )

    def write(self, name: str, value: Any) -> None:
        super().write(name, float(round(value)) if name == "ExposureTime" else value)

    def execute(self, name: str) -> None:
        if name == "CounterReset":
            self.counter, self.counter_active = 0, False
        elif name == "SoftwareSignalPulse":
            self.counter_active |= self.read_for("CounterTriggerSource", "Counter1") == self.read(
                "SoftwareSignalSelector"
            )
        else:
            self.values = {("BalanceRatio", colour): ratio for colour, ratio in DAYLIGHT_BALANCE.items()}

    def digitise(self, electrons: Floats, gamma: float) -> Words:
        """Convert charge to 12-bit numbers, with all the processing that is switched on. It overwrites `electrons`."""
        gain = 10 ** (self.read("Gain") / 20) * 2 ** self.read("DigitalShift") / ELECTRONS_PER_DN
        for colour, site in (("Red", 0), ("Blue", 1)):
            if (ratio := self.read_for("BalanceRatio", colour)) != 1:
                electrons[site::2, site::2] *= ratio
        gamma *= self.read("Gamma") * (1 / 2.4 if self.read("BslColorSpace") == "sRgb" else 1)
        if gamma != 1:
            electrons = FULL_SCALE_DN / gain * np.maximum(electrons * (gain / FULL_SCALE_DN), 0) ** gamma
        numbers = cv2.addWeighted(electrons, gain, electrons, 0, self.read("BlackLevel"), dtype=cv2.CV_16U)
        pixels: Words = np.asarray(cv2.threshold(numbers, FULL_SCALE_DN, 0, cv2.THRESH_TRUNC, numbers)[1])
        return pixels[:: -1 if self.read("ReverseY") else 1, :: -1 if self.read("ReverseX") else 1]
