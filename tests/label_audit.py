"""Capturing on a simulated bench, and comparing every stored frame with the bench's ground truth."""

import zlib
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

from labcapture.bench import connect
from labcapture.capture.acquisition import block as block_module
from labcapture.capture.engine import capture
from labcapture.capture.run import Run, RunSummary
from labcapture.capture.storage.blocks import read_block
from labcapture.data.images import to_dmd_grey
from labcapture.data.imageset import open_set

IMAGE_FAULTS = {"notification", "screen_saver", "room_light", "torn_frame"}


@dataclass
class Audit:
    summary: RunSummary
    wrong: int = 0  # frames that mostly show something else
    worst_foreign: float = 0.0  # the largest fraction of anything else in an accepted frame
    corrupted: int = 0  # accepted frames that an image fault affected, however slightly
    retakes: int = 0
    faulted: int = 0  # frames that a fault other than the fading LED affected, or that never arrived
    lights: list = field(default_factory=list)  # (true, stored) for each image
    shifts_px: list = field(default_factory=list)  # stored

    @property
    def light_spreads(self):
        """The images' relative standard deviation of light, before and after `process` divides by the stored one."""
        true, stored = np.log(self.lights).T
        return float(true.std()), float((true - stored).std())


def audited_capture(sequence, dataset, bench_file, out, **options):
    """Frames are traced by their pixels, so the audit does not depend on the run's own records."""
    parts, add = {}, block_module._sum

    def traced_sum(frames):
        total = add(frames)
        parts[zlib.crc32(total.tobytes()), int(total.sum())] = [log.of_pixels(frame) for frame in frames]
        return total

    with connect(bench_file) as bench, mock.patch.object(block_module, "_sum", traced_sum):
        log = bench.rig.record_truth()
        audit = Audit(capture(sequence, dataset, bench, out, **options))
        caused = bench.rig.faults.caused
    audit.faulted = sum(bool(truth.faults - {"fading_led"}) for truth in log.by_frame_id.values())
    audit.faulted += caused["dropped_frame"] + caused["incomplete_frame"] + caused["ignored_trigger"]
    images = open_set(dataset)
    with Run(out) as run:
        inverse = run.calibration.response[run.sequence.dmd_mode].inverse
        for block in run.index.blocks():
            pages = read_block(run.path, block)
            for row in run.index.captures(block.number):
                levels = to_dmd_grey(
                    images.raw(images.ids.index(row.id) if images.ids[row.image] != row.id else row.image)
                )
                checksum = zlib.crc32((inverse[levels] if run.sequence.inverse_curve else levels).tobytes())
                truths = parts[zlib.crc32(pages[row.page].tobytes()), int(pages[row.page].sum())]
                foreign = max(1 - truth.shares.get(checksum, 0) for truth in truths)
                audit.wrong += foreign > 0.5
                audit.worst_foreign = max(audit.worst_foreign, foreign)
                audit.corrupted += any(truth.faults & IMAGE_FAULTS for truth in truths)
                audit.retakes += row.retakes
                audit.lights.append((np.mean([truth.led for truth in truths]), row.light))
                audit.shifts_px.append((row.shift_x_px, row.shift_y_px))
    return audit
