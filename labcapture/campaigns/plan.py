"""A campaign's captures, and the order in which they ask least of the operator."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import ValidationError

from labcapture.campaigns.file import MAX_CAPTURES, Campaign, Grid
from labcapture.capture.conditions import Conditions
from labcapture.capture.sequence import Sequence, load_sequence
from labcapture_calibration.offsets import Placement, describe_offsets
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import DIALS, Dial
from labcapture_hardware.bench_file import BenchFile, MountSection


class Optics(NamedTuple):
    """What a person or a motor has to arrange."""

    reference: bool
    sample: str
    offsets_deg: frozenset[tuple[Dial, float]]

    @classmethod
    def left(cls, placement: Placement) -> "Optics":
        return cls(False, placement.sample, frozenset(placement.offsets_deg.items()))


@dataclass(frozen=True)
class Planned:
    """One capture. Its name says what it is, so it keeps its folders when the campaign is extended."""

    sequence: Sequence
    conditions: Conditions
    repeat: int
    every_h: float

    @property
    def optics(self) -> Optics:
        offsets_deg = frozenset(self.conditions.offsets_deg.items())
        return Optics(self.sequence.state == "reference", self.conditions.sample, offsets_deg)

    @property
    def name(self) -> str:
        return self.name_of(self.repeat)

    def name_of(self, repeat: int) -> str:
        sequence, sample = self.sequence, self.conditions.sample
        parts = (
            sample if sample and sequence.state == "obscured" else sequence.state,
            describe_offsets(self.conditions.offsets_deg),
            sequence.name[:24],
            f"{sequence.exposure_periods}periods" if sequence.exposure_periods else "",
            str(repeat),
        )
        return re.sub(r"[^\w+.-]+", "_", " ".join(filter(None, parts)))


def list_captures(campaign: Campaign, config: BenchFile) -> list[Planned]:
    """In the file's order, each once."""
    if len({sample for grid in campaign.captures for sample in grid.samples}) > 1 and not config.samples:
        raise InputError(
            "The campaign has several samples, and the bench file lists none.", "Add them under `samples`."
        )
    found: dict[str, Planned] = {}
    for grid in campaign.captures:
        for one in _expand(grid, campaign, config):
            first = found.setdefault(one.name.casefold(), one)
            if (first.sequence, first.conditions) != (one.sequence, one.conditions):
                remedy = "Give each sequence its own `name`, and each sample a more distinct one."
                raise InputError(f"Two different captures would both be called {one.name}.", remedy)
            if one.repeat > 1 and first.every_h != one.every_h:
                cause = f"Two entries list {one.name}, with `every_h` {first.every_h:g} and {one.every_h:g}."
                raise InputError(cause, "Keep one of them.")
            if len(found) > MAX_CAPTURES:
                raise InputError(f"The campaign has more than the limit of {MAX_CAPTURES:,} captures.", "Divide it.")
    return list(found.values())


def _expand(grid: Grid, campaign: Campaign, config: BenchFile) -> Iterator[Planned]:
    base = load_sequence(grid.sequence or campaign.sequence)
    if base.patterns_per_refresh > 1 and not config.camera.trigger_line:
        cause = f"The sequence `{base.name}` needs a trigger cable, and the bench file names no `trigger_line`."
        raise InputError(cause, "Name the camera's line, or use the `fast` sequence.")
    states = grid.states or [base.state]
    offsets = [
        dict(zip(grid.offsets_deg, angles, strict=True)) for angles in itertools.product(*grid.offsets_deg.values())
    ]
    for state, sample, offsets_deg, periods, repeat in itertools.product(
        states,
        grid.samples or config.samples or [""],
        offsets,
        grid.exposure_periods or [base.exposure_periods],
        range(1, grid.repeats + 1),
    ):
        try:
            sequence = Sequence.model_validate(dict(base) | {"state": state, "exposure_periods": periods})
        except ValidationError:
            cause = f"The sequence `{base.name}` is triggered, so its exposure cannot be varied."
            raise InputError(cause, "Give these captures `sequence: stepped`.") from None
        applies = state == "obscured" or "obscured" not in states  # offsets that no capture would have are refused
        turned = {str(dial): angle_deg for dial, angle_deg in offsets_deg.items() if applies}
        conditions = Conditions.checked(config, state, sample, campaign.note, turned)
        yield Planned(sequence, conditions, repeat, grid.every_h)


def in_order(captures: Iterable[Planned], config: BenchFile, start: Optics) -> list[Planned]:
    """Round by round of the repeats that are hours apart, and always next the captures that need fewest requests."""
    rounds: dict[float, dict[Optics, list[Planned]]] = {}
    for one in captures:
        rounds.setdefault((one.repeat - 1) * one.every_h, {}).setdefault(one.optics, []).append(one)
    ordered: list[Planned] = []
    manual = _manual_dials(config)
    for _, groups in sorted(rounds.items()):
        while groups:
            # Of equals, the same sample comes first and the reference last, so that no sample is put in twice.
            costs = {
                to: (_requests(start, to, config, manual), to.reference, to.sample != start.sample) for to in groups
            }
            start = min(costs, key=costs.__getitem__)
            ordered += groups.pop(start)
    return ordered


def count_requests(captures: list[Planned], config: BenchFile, start: Optics) -> list[int]:
    """Before each capture, on a bench that is calibrated."""
    steps, manual = itertools.pairwise([start, *(one.optics for one in captures)]), _manual_dials(config)
    return [_requests(before, after, config, manual) for before, after in steps]


def _manual_dials(config: BenchFile) -> set[Dial]:
    return {dial for dial in DIALS if config.mounts.get(dial, MountSection()).driver == "manual"}


def _requests(before: Optics, after: Optics, config: BenchFile, manual: set[Dial]) -> int:
    def turns(first: frozenset[tuple[Dial, float]], second: frozenset[tuple[Dial, float]]) -> set[Dial]:
        return {dial for dial, _ in first ^ second} & manual

    if (before.reference, before.sample) == (after.reference, after.sample):
        return len(turns(before.offsets_deg, after.offsets_deg))
    # A sample is recognised with the dials aligned.
    back = turns(before.offsets_deg, frozenset()) | (manual & {"LP2"} if before.reference != after.reference else set())
    handled = not config.metasurface_fixed and (bool(config.samples) or before.reference != after.reference)
    return len(back) + handled + len(turns(frozenset(), after.offsets_deg))
