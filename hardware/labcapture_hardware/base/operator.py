"""Requests to a person at the bench. The terminal, the window and the simulated bench handle them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

Dial = Literal["LP1", "QWP1", "QWP2", "LP2"]
Element = Dial | Literal["metasurface"]
DIALS: tuple[Dial, ...] = ("LP1", "QWP1", "QWP2", "LP2")


class Undo(Exception):
    """An operator raises this, for a request that has `can_undo`, to be given the previous request again."""


@dataclass(frozen=True, kw_only=True)
class _Request:
    reason: str = field(default="", compare=False)  # why it is asked for again
    can_undo: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class TurnTo(_Request):
    """A request to turn a mount to a reading on its dial."""

    dial: Dial
    angle_deg: float

    def __str__(self) -> str:
        return f"Turn {self.dial} to {self.angle_deg % 360:.2f}° on its dial."


@dataclass(frozen=True)
class TurnBy(_Request):
    """A request to turn a mount by an angle, for a bench whose dial readings are not known."""

    dial: Dial
    angle_deg: float

    def __str__(self) -> str:
        return f"Turn {self.dial} by {self.angle_deg:+.2f}° on its dial."


@dataclass(frozen=True)
class Place(_Request):
    """A request to put an element into the beam, or to take it out. `sample` says which metasurface."""

    element: Element
    inserted: bool
    sample: str = ""

    def __str__(self) -> str:
        name: str = "the metasurface" if self.element == "metasurface" else self.element
        name = f"the sample {self.sample}" if self.sample else name
        return f"Make sure that {name} is {'in' if self.inserted else 'out of'} the beam."


@dataclass(frozen=True)
class Adjust(_Request):
    """A request to adjust a knob while watching a live score; higher is better.

    `read` takes a frame and returns named scores, the main one first. Call it on the thread that asked.
    """

    knob: Literal["focus", "centring"]
    instruction: str
    read: Callable[[], dict[str, float]]

    def __str__(self) -> str:
        return self.instruction


Request = TurnTo | TurnBy | Place | Adjust


class Operator(Protocol):
    """Passes requests on to the person at the bench."""

    def ask(self, request: Request) -> None:
        """Return when the request is done. Raise `Cancelled` if it is declined, `LabError` if nobody is there.

        If the request has `can_undo`, raise `Undo` to go back by one request.
        """
