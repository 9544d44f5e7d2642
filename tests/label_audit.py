"""Capturing on a simulated bench, and comparing every stored frame with the bench's ground truth."""

import zlib
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

from labcapture.bench import connect
from labcapture.capture.acquisition import block as block_module
from labcapture.capture.acquisition.views import Tally
from labcapture.capture.checks.preflight import Preflight
from labcapture.capture.engine import capture
from labcapture.capture.run import Run, RunSummary
from labcapture.capture.storage.blocks import read_block
from labcapture.data.imageset import open_set
from labcapture.data.pixels import to_dmd_grey
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.simulated.display import SimulatedDisplay

OVERLAYS = {"notification", "room_light"}  # the ground truth gives them no share of a frame


@dataclass
class Audit:
    summary: RunSummary
    wrong: int = 0  # frames with more of anything else than the manual promises
    worst_foreign: float = 0.0  # the largest fraction of anything else in an accepted frame
    corrupted: int = 0  # accepted frames that an overlay or room light affected, however slightly
    retakes: int = 0
    faulted: int = 0  # frames that a fault other than the fading LED affected, or that never arrived
    lights: list = field(default_factory=list)  # (true, stored) for each image
    shifts_px: list = field(default_factory=list)  # stored
    evidence: dict = field(default_factory=dict)
    images_per_s: float = 0.0  # on the bench's clock, from the first block
    took_s: float = 0.0  # from the end of the preflight
    estimate_s: float = 0.0

    @property
    def light_spreads(self):
        """The images' relative standard deviation of light, before and after `process` divides by the stored one."""
        true, stored = np.log(self.lights).T
        return float(true.std()), float((true - stored).std())


class Stopwatch(Progress):
    def __init__(self, clock):
        super().__init__()
        self.clock, self.began_s = clock, None

    def show(self, view):
        if isinstance(view, Preflight):
            self.go_s = self.clock.now_s()
            self.estimate_s = next((one.value for one in view.findings if one.code == "duration"), None)
        elif isinstance(view, Tally):
            self.began_s, self.ended_s = self.began_s or self.clock.now_s(), self.clock.now_s()


def audited_capture(sequence, dataset, bench_file, out, **options):
    """Frames are traced by their pixels, so the audit does not depend on the run's own records."""
    parts, add = {}, block_module._sum

    def traced_sum(frames):
        total = add(frames)
        parts[zlib.crc32(total.tobytes()), int(total.sum())] = [log.of_pixels(frame) for frame in frames]
        return total

    with connect(bench_file) as bench, mock.patch.object(block_module, "_sum", traced_sum):
        log, watch = bench.rig.record_truth(), Stopwatch(bench.clock)
        audit = Audit(capture(sequence, dataset, bench, out, progress=watch, **options))
        audit.images_per_s = audit.summary.proved / (watch.ended_s - watch.began_s)
        audit.took_s, audit.estimate_s = watch.ended_s - watch.go_s, watch.estimate_s
        caused = bench.rig.faults.caused
    audit.faulted = sum(bool(truth.faults - {"fading_led"}) for truth in log.by_frame_id.values())
    audit.faulted += caused["dropped_frame"] + caused["incomplete_frame"] + caused["ignored_trigger"]
    images = open_set(dataset)
    with Run(out) as run:
        audit.evidence = run.index.evidence()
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
                audit.wrong += foreign > 0.15
                audit.worst_foreign = max(audit.worst_foreign, foreign)
                audit.corrupted += any(truth.faults & OVERLAYS for truth in truths)
                audit.retakes += row.retakes
                audit.lights.append((np.mean([truth.led for truth in truths]), row.light))
                audit.shifts_px.append((row.shift_x_px, row.shift_y_px))
    return audit


def overlay_kept(dataset, bench_file, side_px, level):
    """In how many of how many single frames of `fast` a square passes, which differs from its image by `level`."""
    play, random, covered = SimulatedDisplay.play, np.random.default_rng(0), []

    def with_overlays(self, images, holds):
        if len(images) > 20 and not covered:
            images = images.copy()
            for image in images[4:-6:4]:
                x, y = random.integers(0, len(image) - side_px, 2)
                square = image[y : y + side_px, x : x + side_px]
                square[:] = (square + np.int16(level if square.mean() < 128 else -level)).clip(0, 255)
                covered.append(image)
        play(self, images, holds)

    with mock.patch.object(SimulatedDisplay, "play", with_overlays):
        return audited_capture("fast", dataset, bench_file, "run").wrong, len(covered)
