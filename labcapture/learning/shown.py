"""What a live demonstration is told and what it shows. This module needs no torch."""

from dataclasses import dataclass
from typing import NamedTuple

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding


@dataclass
class DemoChoice:
    """`image` is an id, or a row, which wraps around. With `restored`, the classifiers see the restoration."""

    image: str | int = 0
    restored: bool = False

    def row_in(self, ids: list[str]) -> int:
        image = self.image  # read once, since another thread may change it
        if isinstance(image, str) and image not in ids:
            raise InputError(f"The set has no image {image!r}.", f"Give an id, such as {ids[0]!r}.")
        return ids.index(image) if isinstance(image, str) else image % len(ids)


class Guess(NamedTuple):
    label: str
    probability: float

    def __str__(self) -> str:
        return f"{self.label}: {self.probability:.0%}"


@dataclass(frozen=True)
class DemoFrame:
    """The three pictures are grey, from 0 to 1. `findings` are those of the calibration."""

    row: int
    id: str
    label: str
    source: Floats
    capture: Floats
    restored: Floats
    task: Guess | None
    attacker: Guess | None
    frames_per_s: float
    findings: tuple[Finding, ...]

    def __str__(self) -> str:
        guesses = (f"{name} {guess}" for name, guess in (("task", self.task), ("attacker", self.attacker)) if guess)
        return "; ".join([f"{self.id} ({self.label or 'no label'})", *guesses, f"{self.frames_per_s:.1f} fps"])
