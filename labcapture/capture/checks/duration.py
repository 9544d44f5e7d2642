"""How long a run will take, with the markers that its images need."""

import math
from datetime import datetime, timedelta

from labcapture.capture.acquisition.block import repeats_in
from labcapture.capture.acquisition.fitter import MARKER_REPEATS, TRACK_S, WANTED_PX
from labcapture.capture.plan import Plan
from labcapture.capture.proof.arrange import arrange
from labcapture.capture.proof.slots import Slots
from labcapture.capture.sequence import Sequence
from labcapture.data.imageset import ImageSet
from labcapture_calibration.probing.tracking import SWAY_S
from labcapture_calibration.proof.model import ProofModel
from labcapture_calibration.record import Calibration
from labcapture_hardware.base.findings import Finding

_WORK_S = 0.0004  # the computer's, for each slot of a block, while the screen waits


def check_duration(
    sequence: Sequence,
    plan: Plan,
    calibration: Calibration,
    model: ProofModel,
    images: ImageSet,
    count: int,
    resumed: bool,
) -> Finding:
    """The first block is arranged as the run would do it. Faults and their retakes come on top."""
    size = min(plan.block_images(sequence.block_images), count)
    slots, rows = (
        Slots(images, calibration.response[sequence.dmd_mode], sequence.inverse_curve),
        sequence.order(len(images)),
    )
    shown = [slots.image(row) for row in rows[:size] + rows[: repeats_in(size)]]
    markers = len(arrange(model, 1.0, slots, shown, (), plan.spacing())) - len(shown)
    image_s, marker_s = plan.image_s + _WORK_S, plan.slot_s(plan.marker_frames) + _WORK_S
    block_s = len(shown) * image_s + markers * marker_s
    blocks_s = count / size * block_s + math.ceil(count / size) * (plan.settle_s + 2 * plan.frame_period_s)
    start_s = 2 * (plan.settle_s + (MARKER_REPEATS * plan.marker_frames + 1) * plan.frame_period_s)
    start_s += (not resumed) * (plan.settle_s + 4 * plan.frame_period_s)  # checking the dark frame
    if not resumed and calibration.framing and (calibration.framing.vibration_px or 0) > WANTED_PX:
        start_s += (SWAY_S + TRACK_S) / 2
    duration = timedelta(seconds=round(start_s + blocks_s))
    end = datetime.now() + duration
    detail = f"{count:,} images at {count / blocks_s:.3g} per second take {duration}, until {end:%a %H:%M}."
    if markers > 0.2 * size + 6:
        detail += " Many of them are dark or look alike, so markers are shown between them."
    return Finding("duration", "ok", "Time", detail, value=start_s + blocks_s, unit="s")
