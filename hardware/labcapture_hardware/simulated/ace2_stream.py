"""When the fake camera exposes, and which exposures reach the computer. Nothing is rendered here."""

import math
from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import Protocol

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.devices import Roi
from labcapture_hardware.simulated.ace2_nodes import Ace2Nodes
from labcapture_hardware.simulated.dlpc900 import FakeDlpc900
from labcapture_hardware.simulated.exposure import Exposure


class World(Protocol):
    """What the camera needs from the simulated bench."""

    board: FakeDlpc900

    def sync(self) -> None:
        """Update everything to the current time, including the camera's stream."""

    def next_pattern_s(self, after_s: float) -> float: ...

    def pulses(self, line: str, pattern_s: float) -> bool: ...

    def exposure_starts(self, time_s: float) -> None:
        """Called so that the bench can inject faults."""

    def expose(self, begin_s: float, end_s: float) -> Exposure: ...

    def electrons(self, exposure: Exposure, roi: Roi) -> Floats: ...


@dataclass
class Shot:
    begin_s: float
    end_s: float
    arrives_s: float
    exposure_us: float
    frame_id: int
    counter: int
    block_id: int = 0
    complete: bool = True
    content: Exposure | None = None


class PendingFaults:
    """The faults that will affect the next frames, of this stream or a later one."""

    def __init__(self) -> None:
        self.waiting: Counter[str] = Counter()
        self.previous: Exposure | None = None  # the content of a `stale_frame`

    def take(self, fault: str) -> bool:
        due = self.waiting[fault] > 0
        self.waiting[fault] -= due
        return due


class Stream:
    """One acquisition, from start to stop. `advance` computes the events since its last call."""

    def __init__(self, world: World, nodes: Ace2Nodes, pending: PendingFaults, tick_s: float, now_s: float) -> None:
        self.arrived: deque[Shot] = deque()
        self.ready_s = now_s  # a trigger before this is ignored
        self._world, self._nodes, self._pending, self._tick_s = world, nodes, pending, tick_s
        self._in_progress: deque[Shot] = deque()
        self._checked_s = now_s
        self._blocks = 0

    def next_event_s(self) -> float:
        return min(self._next_start_s(), self._in_progress[0].arrives_s if self._in_progress else math.inf)

    def advance(self, now_s: float) -> None:
        while self._nodes.grabbing and (event_s := self.next_event_s()) <= now_s:
            if self._in_progress and self._in_progress[0].arrives_s == event_s:
                self._arrive(self._in_progress.popleft())
            elif self._nodes.trigger == "Off":
                self.trigger(event_s)
            else:
                self._checked_s = event_s
                self._check_line(event_s)

    def trigger(self, time_s: float) -> None:
        if time_s < self.ready_s:
            return
        nodes = self._nodes
        if len(self.arrived) < nodes.read("MaxNumBuffer"):
            self._world.exposure_starts(time_s)
        if self._pending.take("ignored_trigger") and nodes.trigger != "Off":
            return
        exposure_us = nodes.read("BslEffectiveExposureTime")
        begin_s = time_s + (nodes.start_delay_us + nodes.unreported_delay_us) * 1e-6
        end_s = begin_s + exposure_us * 1e-6 * self._tick_s
        self.ready_s = time_s + nodes.frame_s * self._tick_s
        nodes.count("ExposureStart")
        arrives_s = end_s + max(nodes.readout_s, nodes.transfer_s)
        self._in_progress.append(Shot(begin_s, end_s, arrives_s, exposure_us, nodes.frame_id, nodes.counter))
        nodes.frame_id += 1

    def _next_start_s(self) -> float:
        trigger = self._nodes.trigger
        if trigger == "Software":
            return math.inf
        return self.ready_s if trigger == "Off" else self._world.next_pattern_s(self._checked_s)

    def _check_line(self, pattern_s: float) -> None:
        nodes, line = self._nodes, self._nodes.trigger
        if self._world.pulses(line, pattern_s) and nodes.read_for("LineMode", line) == "Input":
            nodes.count(line)
            delay_us = self._world.board.pulse_delay_us + nodes.read_for("TriggerDelay", "FrameStart") * self._tick_s
            self.trigger(pattern_s + delay_us * 1e-6)

    def _arrive(self, shot: Shot) -> None:
        if len(self.arrived) >= self._nodes.read("MaxNumBuffer"):
            return  # with no free buffer it is never sent, so only the exposure's own number shows a gap
        shot.block_id, self._blocks = self._blocks, self._blocks + 1
        shot.content = self._world.expose(shot.begin_s, shot.end_s)
        previous, self._pending.previous = self._pending.previous, shot.content
        if self._pending.take("dropped_frame"):
            return
        if self._pending.take("incomplete_frame"):
            shot.complete = False
        elif previous is not None and self._pending.take("stale_frame"):  # old content with new counters
            shot.content = replace(previous, faults=previous.faults | {"stale_frame"})
        self.arrived.append(shot)
