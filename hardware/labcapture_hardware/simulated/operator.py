"""A simulated operator, who carries out every request exactly."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.operator import Adjust, Place, Request, TurnBy, TurnTo
from labcapture_hardware.simulated.setup import on_dial

if TYPE_CHECKING:
    from labcapture_hardware.simulated.rig import Rig

HANDLING_S = 5.0
MAX_READINGS = 60


class SimulatedOperator:
    """`turns` counts the dials turned. With `takes_time`, each request takes `HANDLING_S`."""

    def __init__(self, rig: "Rig", metasurface_fixed: bool, takes_time: bool) -> None:
        self.turns = 0
        self._rig, self._metasurface_fixed, self._takes_time = rig, metasurface_fixed, takes_time

    def ask(self, request: Request) -> None:
        rig = self._rig
        rig.clock.sleep(HANDLING_S * self._takes_time)
        rig.sync()
        match request:
            case TurnTo(dial, angle_deg) | TurnBy(dial, angle_deg):
                self.turns += 1
                start_deg = rig.setup.dials_deg[dial] if isinstance(request, TurnBy) else 0.0
                rig.turn(dial, on_dial(start_deg + angle_deg))
            case Place("metasurface", False) if self._metasurface_fixed:
                raise LabError("The metasurface of this bench must not be moved.")
            case Place(element, inserted, sample):
                if sample:
                    rig.swap(sample)
                rig.place(element, inserted)
            case Adjust("focus"):
                _maximise([rig.setup.defocus_px], 1.6, 0.1, lambda knob: rig.change(defocus_px=knob[0]), request)
            case Adjust("centring"):
                _maximise([*rig.setup.decentre], 0.32, 0.04, lambda knobs: rig.change(decentre=tuple(knobs)), request)


def _maximise(at: list[float], step: float, min_step: float, move: Callable[[list[float]], None], job: Adjust) -> None:
    """Try each knob both ways, keep what raises the main score, and take finer steps when nothing does."""

    def score(knobs: list[float]) -> float:
        move(knobs)
        return next(iter(job.read().values()))

    best, readings = score(at), 0
    while step >= min_step and readings < MAX_READINGS:
        start = at
        for knob in range(len(at)):
            for direction in (1, -1):
                while readings < MAX_READINGS:
                    trial = [value + direction * step * (index == knob) for index, value in enumerate(at)]
                    found, readings = score(trial), readings + 1
                    if found <= best:
                        break
                    at, best = trial, found
                if at[knob] != start[knob]:
                    break
        step /= 2
    move(at)
