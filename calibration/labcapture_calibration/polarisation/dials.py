"""The mounts and the meter, with undo.

Each request and reading goes into a log. Undo cuts the log before the last request and runs the work again. The log
then answers up to that point, so the work needs no code of its own for going back.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple, TypeVar, cast

from labcapture_calibration.polarisation.meter import PowerMeter
from labcapture_calibration.polarisation.record import Estimate
from labcapture_calibration.polarisation.sweep import Sweep
from labcapture_calibration.probing.probe import Probe
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import DIALS, Dial, Element, Place, Undo
from labcapture_hardware.mounts.manual import DIAL_STEP_DEG, ManualMount

T = TypeVar("T")


class _Entry(NamedTuple):
    outcome: Any  # what the action returned, or the `BenchError` that it raised
    asked: bool  # it was a request to the operator


class Dials:
    """`readings_deg` and `in_beam` are as the work has asked for them. Nothing that is already so is asked again."""

    def __init__(self, probe: Probe) -> None:
        self.fixed, self.limits = probe.bench.config.metasurface_fixed, probe.limits
        self.meter = PowerMeter(probe)
        self.readings_deg: dict[Dial, float] = {}
        self.in_beam: dict[Element, bool] = {}
        self.turns = 0
        self._bench, self._progress = probe.bench, probe.progress
        self._log: list[_Entry] = []
        self._position, self._reason, self._has_earlier_work = 0, "", False
        self._turned: dict[Dial, float] = {}  # these two are as the bench really is, which differs after an undo
        self._placed: dict[Element, bool] = {}

    def run(self, work: Callable[[], T], has_earlier_work: bool = False) -> T:
        """`work` may depend only on what this object returns. An undo past its start is raised to the caller."""
        self._log, self._has_earlier_work, start = [], has_earlier_work, self._progress.done
        while True:
            self._position, self._reason, self._progress.done = 0, "", start
            self.forget()
            with suppress(Undo):
                result = work()
                self._catch_up()
                return result
            asked = [index for index, entry in enumerate(self._log) if entry.asked]
            if not asked:
                raise Undo
            del self._log[asked[-1] :]

    def forget(self) -> None:
        """Ask for every element and dial again when it is next needed."""
        self.readings_deg, self.in_beam = {}, {}

    def assume(self, readings_deg: dict[Dial, float]) -> None:
        """The work starts from these readings, with every element in the beam."""
        self.readings_deg, self.in_beam = dict(readings_deg), dict.fromkeys(DIALS, True)
        if not self.turns and not self._log:
            self._turned, self._placed = dict(self.readings_deg), dict(self.in_beam)

    def explain(self, reason: str) -> None:
        """Shown with the next request."""
        self._reason = reason

    def place(self, element: Element, inserted: bool) -> None:
        if self.in_beam.get(element) != inserted:
            self._logged(lambda: self._place(element, inserted), asked=True)
            self.in_beam[element], self._reason = inserted, ""

    def arrange(self, *elements: Dial) -> None:
        """Have only these in the beam, and the metasurface if it is fixed."""
        if not self.fixed:
            self.place("metasurface", False)
        for dial in DIALS:
            self.place(dial, dial in elements)

    def turn(self, dial: Dial, angle_deg: float, again: bool = False) -> float:
        now_deg = self.readings_deg.get(dial)
        if again or now_deg is None or abs((angle_deg - now_deg + 180) % 360 - 180) >= DIAL_STEP_DEG / 4:
            asked = isinstance(self._bench.mounts[dial], ManualMount)
            self.readings_deg[dial], self._reason = self._logged(lambda: self._turn(dial, angle_deg % 360), asked), ""
            if self._progress.total:
                self._progress.total = max(self._progress.total, self._progress.done + 1)
            self._progress.advance()
        return self.readings_deg[dial]

    def confirm(self, *dials: Dial) -> None:
        """Ask again for the readings that these should already have."""
        for dial in dials:
            self.turn(dial, self.readings_deg[dial], again=True)

    def find_beam(self) -> None:
        def found() -> PowerMeter:
            meter = copy(self.meter)  # earlier readings in the log keep the meter that they were taken with
            meter.find_beam()
            return meter

        self.meter = self._measured(found)

    def read(self, all_light: bool = False) -> Estimate:
        return self._measured(lambda: self.meter.read(all_light))

    def measure(self, sweep: Sweep, *angles_deg: float, again: bool = False) -> None:
        """Add readings to a sweep, and show it as a `Plot` after each."""
        for angle_deg in angles_deg:
            sweep.add(self.turn(sweep.dial, angle_deg, again), self.read())
            if self._position == len(self._log):
                self._progress.show(sweep.plot())

    def _measured(self, action: Callable[[], T]) -> T:
        if self._position == len(self._log):
            self._catch_up()
        return self._logged(action, asked=False)

    def _logged(self, action: Callable[[], T], asked: bool) -> T:
        if self._position == len(self._log):
            try:
                self._log.append(_Entry(action(), asked))
            except BenchError as error:
                self._log.append(_Entry(error, asked))
        outcome = self._log[self._position].outcome
        self._position += 1
        if isinstance(outcome, BenchError):
            raise outcome
        return cast(T, outcome)

    def _catch_up(self) -> None:
        """Put back whatever the undone requests changed."""
        for element, inserted in self.in_beam.items():
            if self._placed.get(element) != inserted:
                self._place(element, inserted)
        for dial, reading_deg in self.readings_deg.items():
            if self._turned.get(dial) != reading_deg:
                self._turn(dial, reading_deg)
                self._turned[dial] = reading_deg

    @property
    def _can_undo(self) -> bool:
        return self._has_earlier_work or any(entry.asked for entry in self._log)

    def _place(self, element: Element, inserted: bool) -> None:
        self._progress.check()
        self._placed.pop(element, None)  # the operator may move it, and only then undo
        self._bench.operator.ask(Place(element, inserted, reason=self._reason, can_undo=self._can_undo))
        self._placed[element] = inserted

    def _turn(self, dial: Dial, angle_deg: float) -> float:
        mount = self._bench.mounts[dial]
        self._turned.pop(dial, None)
        if isinstance(mount, ManualMount):
            self._turned[dial] = mount.turn_to(angle_deg, self._reason, self._can_undo)
        else:
            if self._reason:
                self._progress.note(self._reason)
            self._turned[dial] = mount.turn_to(angle_deg)
        self.turns += 1
        return self._turned[dial]
