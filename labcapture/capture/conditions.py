"""What a run is captured through, and what the operator says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from labcapture.calibrate import named_sample
from labcapture.capture.run import RunRecord
from labcapture_calibration.offsets import describe_offsets
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import DIALS, Dial
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import BenchState

MAX_OFFSET_DEG = 180.0
MAX_TEXT = 2000


@dataclass(frozen=True)
class Conditions:
    """On a bench that lists no samples, `sample` is only a label."""

    sample: str = ""
    note: str = ""
    offsets_deg: dict[Dial, float] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, config: BenchFile, state: BenchState, sample: str | None, note: str, offsets_deg: Mapping[str, float]
    ) -> Self:
        for dial, angle_deg in offsets_deg.items():
            if dial not in DIALS:
                raise InputError(f"There is no dial `{dial}`.", f"The dials are: {', '.join(DIALS)}.")
            if not abs(angle_deg) <= MAX_OFFSET_DEG:
                raise InputError(f"The offset of {dial} is {angle_deg}°.", f"Give one within ±{MAX_OFFSET_DEG:g}°.")
        offsets = {dial: float(offsets_deg[dial]) for dial in DIALS if offsets_deg.get(dial)}
        if offsets and state == "reference":
            raise InputError("Dials are offset only in the obscured state, and this is a reference sequence.")
        if max(len(sample or ""), len(note)) > MAX_TEXT:
            raise InputError(f"A note or a sample's name has a limit of {MAX_TEXT:,} characters.")
        if config.samples:
            sample = named_sample(config, sample)
            sample *= state == "obscured" or config.metasurface_fixed  # otherwise it is out of the beam
        # A terminal passes on bytes that are not text, which no file could store.
        sample, note = (text.encode(errors="replace").decode().strip() for text in (sample or "", note))
        return cls(sample, note, offsets)

    def continuing(self, record: RunRecord, name: str) -> Self:
        """A run keeps its sample, note and offsets if none are given."""
        if self.sample not in ("", record.sample):
            then = f"the sample {record.sample}" if record.sample else "no named sample"
            raise InputError(f"{name} was started with {then}, not with {self.sample}.", "Capture into a new folder.")
        if self.offsets_deg not in ({}, record.offsets_deg):
            then = f"the offset {describe_offsets(record.offsets_deg)}°" if record.offsets_deg else "no dial offset"
            raise InputError(f"{name} was started with {then}.", "Give the same offsets, or capture into a new folder.")
        return replace(self, sample=record.sample, note=self.note or record.note, offsets_deg=record.offsets_deg)

    def on(self, bench: Bench) -> Bench:
        return replace(bench, sample=self.sample if bench.config.samples else "", offsets_deg=self.offsets_deg)
