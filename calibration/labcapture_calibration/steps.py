"""The calibration steps: what each needs, and what it stores in the calibration."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from labcapture_calibration.measurements import leak, match, psf, response, sensor, timing, trigger
from labcapture_calibration.measurements.flat_field import measure_flat_field, measure_illumination
from labcapture_calibration.measurements.halo import measure_halo
from labcapture_calibration.measurements.image_position import measure_geometry
from labcapture_calibration.measurements.linearity import measure_linearity
from labcapture_calibration.measurements.live_adjustment import adjust_centring, adjust_focus
from labcapture_calibration.measurements.polarisation_steps import align_dials, check_handedness
from labcapture_calibration.measurements.proof_model import measure_proof_model
from labcapture_calibration.measurements.steadiness import measure_led_noise
from labcapture_calibration.measurements.superposition import measure_superposition
from labcapture_calibration.measurements.warm_up import wait_for_warm_up
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import STEP_TITLES, StepResult
from labcapture_hardware.devices import BenchState, DmdMode

_LOCATED = ("geometry",)
# These compare amounts of light, so they and their dependants come after the camera's curve, and are outdated by it.
PHOTOMETRIC = (
    "illumination",
    "exposure-reference",
    "proof-reference",
    "halo",
    "response-video",
    "response-video-pattern",
)


@dataclass(frozen=True)
class Step:
    """Missing `needs` run first. Running a step drops the results that it `invalidates`, and their dependants."""

    guidance: str
    measure: Callable[[Probe, Observation], StepResult]
    state: BenchState | None = None  # None: either state
    needs: tuple[str, ...] = ()
    fills: str = ""  # a field of the calibration, or `field.key`
    followed_by: tuple[str, ...] = ()  # always run with it: an exposure step stores what the "check" step compares with
    invalidates: tuple[str, ...] = ()
    manual: bool = False  # the operator works or waits, and the light changes meanwhile
    title: str = ""  # from `STEP_TITLES`, which stored results need too


def _exposure_step(state: BenchState, needs: tuple[str, ...]) -> Step:
    guidance = "The exposure is set in whole DMD periods, for white near 80% of full scale. A dark frame is taken too."
    return Step(guidance, partial(sensor.measure_exposure, state=state), state, needs, fills=f"light.{state}")


def _flat_step(state: BenchState, needs: tuple[str, ...]) -> Step:
    guidance = "Half-lit patterns tell the sensor's gain, which is divided out, from added light, which is not."
    return Step(guidance, partial(measure_flat_field, state=state), state, needs, fills=f"flat.{state}")


def _proof_step(state: BenchState, needs: tuple[str, ...]) -> Step:
    guidance = "Some 200 patterns show how any image will look, so that a capture can prove each frame's label."
    return Step(guidance, partial(measure_proof_model, state=state), state, needs, fills=f"proof.{state}")


def _response_step(mode: DmdMode) -> Step:
    guidance = "The intensity of all 256 grey levels is measured, so that a capture can apply the inverse curve."
    return Step(guidance, partial(response.measure_response, mode=mode), needs=_LOCATED, fills=f"response.{mode}")


# In the order of a guided calibration, which changes state twice.
_STEPS = {
    "warmup": Step(
        "Switch the LED on and wait. A white pattern is measured until its drift per minute is small.",
        wait_for_warm_up,
        manual=True,
    ),
    "polarisation": Step(
        "Place and turn LP1, QWP1, QWP2 and LP2 as asked, about 33 turns in total. The camera is the power meter.",
        align_dials,
        fills="polarisation",
        invalidates=_LOCATED,
        manual=True,
    ),
    "focus": Step(
        "Focus while watching the contrast of a fine checkerboard, in the middle and in the worst corner.",
        adjust_focus,
        state="reference",
        invalidates=_LOCATED,
        manual=True,
    ),
    "geometry": Step(
        "Squares and fringes locate the image on the sensor, with its rotation, mirroring, keystone and vibration.",
        measure_geometry,
        state="reference",
        fills="framing",
        followed_by=("dark", "illumination", "exposure-reference"),
    ),
    "dark": Step(
        "A long exposure of a black pattern shows the pixels that are too bright to use.",
        sensor.find_hot_pixels,
        fills="hot_pixels",
    ),
    "timing": Step(
        "Exposures across a change from black to white show when an image reaches the mirrors.",
        timing.measure_timing,
        needs=_LOCATED,
        fills="video_timing",
    ),
    "led-noise": Step(
        "Successive frames of white show how steady the LED is. Later steps allow for its noise.",
        measure_led_noise,
        needs=_LOCATED,
        fills="led_noise",
    ),
    "linearity": Step(
        "The signal must grow in proportion to the exposure. If it does not, the camera's curve is corrected.",
        measure_linearity,
        needs=_LOCATED,
        fills="camera_curve",
    ),
    "illumination": Step(
        "A sharp white image shows how evenly the LED illuminates the DMD.",
        measure_illumination,
        state="reference",
        needs=_LOCATED,
        fills="illumination",
    ),
    "exposure-reference": _exposure_step("reference", needs=_LOCATED),
    "flat-reference": _flat_step("reference", needs=("illumination",)),
    "proof-reference": _proof_step("reference", needs=_LOCATED),
    "centring": Step(
        "Slide the metasurface across the beam until the most light gets through.",
        adjust_centring,
        state="obscured",
        invalidates=("halo",),
        manual=True,
    ),
    "halo": Step(
        "A blurred white image shows how far the light spreads, and so how large the ROI must be.",
        measure_halo,
        state="obscured",
        needs=_LOCATED,
        fills="halo",
        followed_by=("exposure-obscured",),
    ),
    "exposure-obscured": _exposure_step("obscured", needs=("halo",)),
    "psf": Step(
        "The bench's PSF is measured with random patterns. A simulation can use it in place of a design.",
        psf.measure_psf,
        state="obscured",
        needs=("halo",),
        fills="psf",
    ),
    "match": Step(
        "The design's PSF is mirrored, rotated and shifted to match the measured one, for use in simulations.",
        match.measure_match,
        needs=("psf",),
        fills="psf_match",
    ),
    "handedness": Step(
        "If the PSF is that of the opposite circular polarisation, you are asked to turn both wave plates by 90°.",
        check_handedness,
        state="obscured",
        needs=("psf",),
    ),
    "leak-source": Step(
        "You are asked to turn LP2 by 90° and back. That tells a leak from the metasurface's own core.",
        leak.measure_leak_source,
        state="obscured",
        needs=("psf",),
        followed_by=("leak",),
        invalidates=("leak",),
        manual=True,
    ),
    "leak": Step(
        "Light that passes the metasurface unconverted is a sharp point in the PSF, and shows the scene.",
        leak.measure_leak,
        state="obscured",
        needs=("halo",),
        fills="leak",
    ),
    "flat-obscured": _flat_step("obscured", needs=("psf",)),
    "proof-obscured": _proof_step("obscured", needs=("halo",)),
    "superposition": Step(
        "A checkerboard and its complement add up to white unless the light is partly coherent.",
        measure_superposition,
        state="obscured",
        needs=("halo",),
        fills="superposition_error",
    ),
    "response-video": _response_step("video"),
    "response-video-pattern": _response_step("video_pattern"),
    "trigger": Step(
        "The dark time between two patterns is exposed, to check that a triggered exposure misses no light.",
        trigger.measure_trigger,
        needs=_LOCATED,
    ),
}
STEPS = {name: replace(step, title=STEP_TITLES[name]) for name, step in _STEPS.items()}
"""The calibration steps by name, each with its title, guidance, state and the steps that it needs."""
SAMPLE_STEPS = tuple(name for name, step in STEPS.items() if step.state == "obscured" or name == "match")


def with_needs(names: Iterable[str], calibration: Calibration) -> list[str]:
    """These steps, their missing `needs` and the steps that they are `followed_by`, in the order of `STEPS`."""
    wanted = set(names)
    for name in reversed(STEPS):
        if name in wanted:
            wanted |= set(STEPS[name].needs) - set(calibration.results)
    wanted.update(*(STEPS[name].followed_by for name in wanted))
    if wanted.intersection(("linearity", *PHOTOMETRIC)):
        wanted |= {"timing", "led-noise", "linearity"} - set(calibration.results)  # the delay shortens every wait
    return [name for name in STEPS if name in wanted]


def forget(calibration: Calibration, names: Iterable[str]) -> Calibration:
    """A copy without the results of these steps and of the steps that depend on them."""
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
    results = {name: result for name, result in calibration.results.items() if name not in dropped}
    return calibration.replace(results=results)
