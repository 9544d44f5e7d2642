"""Setting up an ace 2 for raw, linear frames with counters. The order of the writes matters."""

import math

from labcapture_hardware.base.errors import DeviceError
from labcapture_hardware.camera.nodes import Nodes, Value
from labcapture_hardware.devices import CameraSettings, Roi

BAYER_FORMATS, MONO_FORMATS = ("BayerRG12", "BayerRG12p"), ("Mono12", "Mono12p")
RAW_FORMATS = BAYER_FORMATS + MONO_FORMATS
USUAL_START_DELAY_US = 100.0
BLACK_LEVEL = 32.0  # at zero, the lower half of the dark noise is clipped
CHUNKS = ("FrameID", "Timestamp", "ExposureTime", "CounterValue", "PayloadCRC16")

# The automatic functions and the preset come first, because they overwrite the others.
NEUTRAL: dict[str, Value] = {
    "ExposureAuto": "Off",
    "GainAuto": "Off",
    "BalanceWhiteAuto": "Off",
    "BslLightSourcePreset": "Off",
    "BslColorSpace": "Off",
    "Gamma": 1.0,
    "LUTEnable": False,
    "ColorTransformationEnable": False,
    "BslColorAdjustmentEnable": False,
    "BslHue": 0.0,
    "BslBrightness": 0.0,
    "BslContrast": 0.0,
    "BslSaturation": 1.0,
    "BslSharpnessEnhancement": 1.0,
    "BslNoiseReduction": 0.0,
    "BslScalingFactor": 1.0,
    "DigitalShift": 0,
    "ImageCompressionMode": "Off",
    "BslStaticDefectPixelCorrectionMode": "Off",
}


def load_defaults(nodes: Nodes) -> None:
    """Load the factory settings, because the camera keeps the settings of the last program that used it."""
    nodes.prefer("UserSetSelector", "Default")
    if nodes["UserSetLoad"].IsValid():
        nodes["UserSetLoad"].Execute()


def make_raw(nodes: Nodes) -> None:
    for mirror in ("ReverseX", "ReverseY"):  # first, because mirroring renames the Bayer formats
        nodes.require_if_present(mirror, False)
    offered = nodes["PixelFormat"].Symbolics
    # A colour model may offer Mono too, but interpolates it.
    formats = BAYER_FORMATS if any(name.startswith("Bayer") for name in offered) else MONO_FORMATS
    nodes.require("PixelFormat", next((name for name in formats if name in offered), formats[0]))
    neutral = {name: value for name, value in NEUTRAL.items() if nodes.has(name)}
    for name, value in neutral.items():
        nodes.require(name, value)
    if nodes.has("BalanceRatioSelector"):
        for colour in ("Red", "Green", "Blue"):
            nodes.require("BalanceRatioSelector", colour)
            nodes.require("BalanceRatio", 1.0)
    for name, value in neutral.items():  # a later write may have undone an earlier one
        nodes.verify(name, value)
    nodes.set_number("BlackLevel", min(BLACK_LEVEL, nodes["BlackLevel"].Max), "")
    nodes.require("ExposureMode", "Timed")
    nodes.require("AcquisitionMode", "Continuous")


def enable_chunks(nodes: Nodes) -> bool:
    """Return whether the camera has chunks. The emulator accepts chunk mode and then fails, but has no selector."""
    if not nodes["ChunkSelector"].IsValid():
        return False
    nodes.require("ChunkModeActive", True)
    offered = [chunk for chunk in CHUNKS if nodes.offers("ChunkSelector", chunk)]
    for chunk in offered:
        nodes.require("ChunkSelector", chunk)
        nodes.require("ChunkEnable", True)
    return bool(offered)


def set_up_input(nodes: Nodes, line: str) -> bool:
    """Make the line an input. Return whether its pulses can be counted, the only way to detect an ignored trigger."""
    nodes.require("LineSelector", line)
    nodes.require("LineMode", "Input")
    nodes.prefer("CounterSelector", "Counter1")
    if not nodes.offers("CounterEventSource", line):
        return False
    nodes.require("CounterEventSource", line)
    nodes.prefer("CounterEventActivation", "RisingEdge")
    nodes.prefer("CounterTriggerSource", "Off")
    nodes.prefer("CounterTriggerSource", "SoftwareSignal1")
    nodes.prefer("CounterResetSource", "Off")
    if nodes["CounterDuration"].IsWritable():
        nodes["CounterDuration"].Value = nodes["CounterDuration"].Max
    if nodes["CounterReset"].IsWritable():
        nodes["CounterReset"].Execute()
    nodes.prefer("SoftwareSignalSelector", "SoftwareSignal1")
    if nodes["SoftwareSignalPulse"].IsWritable():  # after a reset, a counter waits until it is started
        nodes["SoftwareSignalPulse"].Execute()
    return True


def apply_settings(
    nodes: Nodes, settings: CameraSettings, sensor_px: tuple[int, int], line: str | None
) -> CameraSettings:
    roi = _set_roi(nodes, settings.roi, sensor_px)
    exposure_us = nodes.set_number("ExposureTime", settings.exposure_us, "µs")
    gain_db = nodes.set_number("Gain", settings.gain_db, "dB")
    _set_trigger(nodes, settings.trigger, line)
    opens_after_us = _set_delay(nodes, settings.opens_after_us if settings.trigger == "line" else None)
    rate_hz = settings.frame_rate_hz if settings.trigger == "free" else None  # a limit would make it ignore triggers
    nodes.require("AcquisitionFrameRateEnable", rate_hz is not None)
    if rate_hz is not None:
        rate_hz = min(nodes.set_number("AcquisitionFrameRate", rate_hz, "Hz"), resulting_rate_hz(nodes))
    return CameraSettings(
        roi=roi,
        exposure_us=exposure_us,
        gain_db=gain_db,
        trigger=settings.trigger,
        frame_rate_hz=rate_hz,
        opens_after_us=opens_after_us,
    )


def resulting_rate_hz(nodes: Nodes) -> float:
    """The lower of what the sensor and the link allow. The emulator has only the last of these names."""
    names = ("BslResultingAcquisitionFrameRate", "BslResultingTransferFrameRate", "ResultingFrameRateAbs")
    rates_hz = [float(nodes[name].Value) for name in names if nodes.has(name)]
    if not rates_hz:
        raise DeviceError("This camera does not report its frame rate.", "labcapture needs a Basler ace 2.")
    return min(rates_hz)


def frame_period_s(nodes: Nodes) -> float:
    """The resulting rates are those of a free-running camera. After a trigger, the start delay comes on top."""
    period_s = 1 / resulting_rate_hz(nodes)
    if nodes.get("TriggerMode") != "On":
        return period_s
    names = ("ExposureTime", "BslEffectiveExposureTime", "SensorReadoutTime")
    return max(period_s, (max(float(nodes.get(name) or 0) for name in names) + _start_delay_us(nodes)) * 1e-6)


def _start_delay_us(nodes: Nodes) -> float:
    """It depends on the bit depth."""
    delay_us = nodes.get("BslExposureStartDelay")
    return USUAL_START_DELAY_US if delay_us is None else float(delay_us)


def _set_delay(nodes: Nodes, opens_after_us: float | None) -> float | None:
    """The delay holds for software triggers too, so it is cleared when it is not wanted."""
    if not nodes["TriggerDelay"].IsWritable():
        return None
    if opens_after_us is not None:
        start_us = _start_delay_us(nodes)
        if (delay_us := max(opens_after_us - start_us, 0.0)) <= nodes["TriggerDelay"].Max:
            return nodes.set_number("TriggerDelay", delay_us, "µs") + start_us
    nodes.require("TriggerDelay", 0.0)
    return None


def _set_trigger(nodes: Nodes, trigger: str, line: str | None) -> None:
    if trigger == "line" and line is None:
        remedy = "Wire the DMD's trigger out 2 to the camera and set `camera.trigger_line`."
        raise DeviceError("The bench file names no trigger cable.", remedy)
    nodes.require("TriggerSelector", "FrameStart")
    nodes.require("TriggerMode", "Off" if trigger == "free" else "On")
    if trigger == "software":
        nodes.require("TriggerSource", "Software")
    elif trigger == "line":
        nodes.require("TriggerSource", str(line))
        nodes.require("TriggerActivation", "RisingEdge")


def _set_roi(nodes: Nodes, roi: Roi | None, sensor_px: tuple[int, int]) -> Roi:
    width, height = sensor_px
    if roi is not None and (roi.x + roi.width > width or roi.y + roi.height > height):
        raise DeviceError(f"The region {roi} extends beyond the sensor's {width} x {height} pixels.")
    x, width = _set_span(nodes, "OffsetX", "Width", (roi.x, roi.x + roi.width) if roi else (0, width), width)
    y, height = _set_span(nodes, "OffsetY", "Height", (roi.y, roi.y + roi.height) if roi else (0, height), height)
    return Roi(x=x, y=y, width=width, height=height)


def _set_span(nodes: Nodes, offset: str, size: str, wanted: tuple[int, int], limit: int) -> tuple[int, int]:
    """Cover `wanted` in the camera's steps. They are made even, to keep the Bayer phase."""
    nodes.require(offset, 0)
    step = math.lcm(2, nodes[offset].Inc, nodes[size].Inc)
    limit -= limit % step
    start = wanted[0] - wanted[0] % step
    length = min(math.ceil(max(wanted[1] - start, nodes[size].Min) / step) * step, limit)
    start = min(start, limit - length)
    nodes.require(size, length)
    nodes.require(offset, start)
    return start, length
