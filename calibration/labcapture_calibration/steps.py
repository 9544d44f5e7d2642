"""The calibration steps: what each needs, and what it leaves in the record."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from labcapture_calibration.measurements import adjust, dials, field, locate, match, psf, response, sensor, timing
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.survey import Survey
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult
from labcapture_hardware.devices import BenchState


@dataclass(frozen=True)
class Step:
    """`needs` run first if they are missing. Running a step drops what it `spoils`, and all that needs either."""

    title: str
    guidance: str
    measure: Callable[[Probe, Survey], StepResult]
    state: BenchState | None = None  # None: either will do
    needs: tuple[str, ...] = ()
    fills: str = ""  # a field of the calibration, or `field.key`
    brings: tuple[str, ...] = ()  # later steps that go with it: an exposure stores what the staleness check compares
    spoils: tuple[str, ...] = ()
    by_hand: bool = False  # the operator works or waits, and the light changes meanwhile


_LOCATED = ("geometry",)
_EXPOSURE = "Whole DMD periods bring white to about 80% of full scale. The dark frame is taken at that exposure."
_RESPONSE = "The light of all 256 grey levels is measured, so that capture can show images through the inverse curve."

# In the order of a guided calibration, which changes state twice.
STEPS: dict[str, Step] = {
    "warmup": Step(
        "LED warm-up",
        "Switch the LED on and wait. White is watched until its drift over a minute is small.",
        adjust.wait_for_warm_up,
        by_hand=True,
    ),
    "polarisation": Step(
        "Polarisation",
        "Place and turn LP1, QWP1, QWP2 and LP2 as asked, about 32 turns in all. The camera is the power meter.",
        dials.align_dials,
        fills="polarisation",
        spoils=_LOCATED,
        by_hand=True,
    ),
    "focus": Step(
        "Focus",
        "Focus while watching the contrast of a fine checkerboard, in the middle and in the worst corner.",
        adjust.adjust_focus,
        state="reference",
        spoils=_LOCATED,
        by_hand=True,
    ),
    "geometry": Step(
        "Geometry and ROI",
        "Squares and fringes locate the image on the sensor, at any rotation, mirrored or not.",
        locate.measure_geometry,
        state="reference",
        fills="framing",
        brings=("dark", "illumination", "exposure-reference"),
    ),
    "dark": Step(
        "Hot pixels",
        "A long exposure of black shows the pixels that are too bright to use.",
        sensor.find_hot_pixels,
        fills="hot_pixels",
    ),
    "illumination": Step(
        "Illumination",
        "A sharp white image shows how evenly the LED lights the DMD.",
        field.measure_illumination,
        state="reference",
        needs=_LOCATED,
        fills="illumination",
    ),
    "exposure-reference": Step(
        "Exposure, reference state",
        _EXPOSURE,
        partial(sensor.measure_exposure, state="reference"),
        state="reference",
        needs=_LOCATED,
        fills="light.reference",
    ),
    "centring": Step(
        "Centring the metasurface",
        "Slide the metasurface across the beam until the most light gets through.",
        adjust.adjust_centring,
        state="obscured",
        spoils=("halo",),
        by_hand=True,
    ),
    "halo": Step(
        "Halo and shift",
        "A blurred white image shows how far the light spreads, and so how large the ROI must be.",
        field.measure_halo,
        state="obscured",
        needs=_LOCATED,
        fills="halo",
        brings=("exposure-obscured",),
    ),
    "exposure-obscured": Step(
        "Exposure, obscured state",
        _EXPOSURE,
        partial(sensor.measure_exposure, state="obscured"),
        state="obscured",
        needs=("halo",),
        fills="light.obscured",
    ),
    "timing": Step(
        "Video delay",
        "Exposures across a change from black to white show when a picture reaches the mirrors.",
        timing.measure_timing,
        needs=_LOCATED,
        fills="video_timing",
    ),
    "psf": Step(
        "Point-spread function",
        "Random patterns give the bench's own PSF, which `simulate --psf` takes in place of a design.",
        psf.measure_psf,
        state="obscured",
        needs=("halo",),
        fills="psf",
    ),
    "match": Step(
        "Match to the design",
        "The design's PSF is mirrored, turned and shifted to lie on the measured one, for `simulate --like`.",
        match.measure_match,
        needs=("psf",),
        fills="psf_match",
    ),
    "handedness": Step(
        "Handedness",
        "If the PSF is that of the opposite circular polarisation, you are asked to turn both wave plates by 90°.",
        dials.judge_handedness,
        state="obscured",
        needs=("psf",),
    ),
    "leak": Step(
        "Sharp leak",
        "Light that passes the metasurface unconverted is a sharp point in the PSF, and shows the scene.",
        psf.measure_leak,
        state="obscured",
        needs=("halo",),
        fills="leak",
    ),
    "superposition": Step(
        "Superposition",
        "A checkerboard and its complement add up to white unless the light is partly coherent.",
        field.measure_superposition,
        state="obscured",
        needs=("halo",),
        fills="superposition_error",
    ),
    "linearity": Step(
        "Camera linearity",
        "The signal must grow in proportion to the exposure.",
        sensor.measure_linearity,
        needs=_LOCATED,
    ),
    "response-video": Step(
        "Response, video mode",
        _RESPONSE,
        partial(response.measure_response, mode="video"),
        needs=_LOCATED,
        fills="response.video",
    ),
    "response-video-pattern": Step(
        "Response, video pattern mode",
        _RESPONSE,
        partial(response.measure_response, mode="video_pattern"),
        needs=_LOCATED,
        fills="response.video_pattern",
    ),
}


def with_needs(names: Iterable[str], calibration: Calibration) -> list[str]:
    """These steps with the missing ones that they need and those that they bring, in the order of `STEPS`."""
    wanted = set(names)
    for name in reversed(STEPS):
        if name in wanted:
            wanted |= set(STEPS[name].needs) - set(calibration.results)
    wanted.update(*(STEPS[name].brings for name in wanted))
    return [name for name in STEPS if name in wanted]


def forget(calibration: Calibration, names: Iterable[str]) -> Calibration:
    """Without these steps' results, nor those of the steps that build on them."""
    dropped = set(names)
    for name, step in STEPS.items():
        if name in dropped or dropped.intersection(step.needs):
            dropped.add(name)
            field_name, _, key = step.fills.partition(".")
            if key:
                kept = {other: part for other, part in getattr(calibration, field_name).items() if other != key}
                calibration = calibration.replace(**{field_name: kept})
            elif field_name:
                calibration = calibration.replace(**{field_name: Calibration.model_fields[field_name].default})
    return calibration.replace(
        results={name: kept for name, kept in calibration.results.items() if name not in dropped}
    )
