"""Telling from the light which sample is in the beam, and asking for the one that is wanted.

A sample's test pattern identifies it while it sits as it was calibrated. Its PSF is the same in any seat, but also in
a copy of its design, so that can only confirm what the operator has been asked to do.
"""

from collections.abc import Iterable
from dataclasses import replace

from labcapture_calibration.measurements.leak import resembles
from labcapture_calibration.measurements.psf import measure_psf
from labcapture_calibration.measurements.staleness import matching_lights
from labcapture_calibration.offsets import read_placement, resume_offsets, turn_dials, update_placement
from labcapture_calibration.probing.observation import Observation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import state_of
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult
from labcapture_calibration.samples import same_basis
from labcapture_calibration.session import Session, stored_or_blank
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.findings import Finding, Status
from labcapture_hardware.base.operator import Place
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench

NAME_IT = "Say which sample is in the beam.", "--sample NAME"
_REQUESTS = 2


def recognise_sample(bench: Bench, progress: Progress, calibrating: bool = False) -> tuple[str, Finding]:
    """The name of the sample in the beam, and how sure that is. It must be `bench.sample`, if that is set.

    Raise `BenchError` if the light shows another, or none that is known. When `calibrating`, the sample may have
    changed, so it is refused only if the light is clearly another's.
    """
    with Probe(bench, stored_or_blank(bench), progress) as probe, bench.unattended():
        progress.start("Recognising the sample")
        recogniser = _Recogniser(Session(probe), calibrating)
        return recogniser.confirm(bench.sample) if bench.sample else recogniser.identify()


def is_obscured(bench: Bench, progress: Progress) -> bool:
    with Probe(bench, stored_or_blank(bench), progress) as probe:
        return bool(read_placement(bench.folder).offsets_deg) or state_of(probe, Session(probe).observed) == "obscured"


class _Recogniser:
    def __init__(self, session: Session, calibrating: bool) -> None:
        self._session, self._probe, self._calibrating = session, session.probe, calibrating
        bench = session.probe.bench
        stored = {name: latest_calibration(bench.folder, name) for name in bench.config.samples}
        self._known = {name: own for name, own in stored.items() if own and own.psf.size}
        self._lights = {
            name: own.light["obscured"]
            for name, own in self._known.items()
            if "obscured" in own.light and same_basis(own, session.calibration)
        }
        self._left = read_placement(bench.folder)

    def identify(self) -> tuple[str, Finding]:
        if not self._lights:
            raise BenchError("No sample has a calibration by which the light could identify it.", *NAME_IT)
        self._enter()
        alike = self._matching()
        if not alike:
            raise BenchError("The light is not that of any sample as it was calibrated.", *NAME_IT)
        if len(alike) > 1:
            raise BenchError(f"The light cannot tell which is in the beam: {' or '.join(alike)}.", *NAME_IT)
        return alike[0], self._among(alike[0], alike)

    def confirm(self, name: str) -> tuple[str, Finding]:
        if self._session.calibration.framing is None:  # the calibration begins without the sample, then asks for it
            return name, self._as_told(name)
        was_in = self._left.sample == name
        if was_in and not self._calibrating and resume_offsets(self._session):
            return name, self._among(name, self._left.alike)
        asked, cause = self._enter(), ""
        while True:
            alike = self._matching()
            on_trust = bool(asked) or (was_in and name in self._lights)
            if alike == [name] or (name in alike and on_trust):
                return name, self._among(name, alike)
            if alike and name not in alike:
                cause = f"The light is that of the sample {' or '.join(alike)}, not of {name}."
                if self._calibrating and asked == _REQUESTS and name not in self._lights:
                    return name, self._among(name, alike)
            elif not alike and on_trust:
                if finding := self._by_psf(name, swapped=bool(asked)):
                    return name, finding
                cause = f"The light is not that of the sample {name}, nor of any other as it was calibrated."
            if asked == _REQUESTS or self._probe.bench.config.metasurface_fixed:
                remedy = f"Put {name} in the beam. If it is there, and is new or has changed, calibrate it."
                raise BenchError(cause, remedy, f"labcapture calibrate sample --sample {_quoted(name)}")
            self._probe.bench.operator.ask(Place("metasurface", True, name, reason=cause))
            self._session.discard_observation()
            asked += 1

    def _enter(self) -> int:
        """Bring the bench into the aligned, obscured state. Return 1 if that has asked for the sample."""
        turn_dials(self._session, {})
        return int(self._session.enter("obscured") or self._probe.bench.config.metasurface_fixed)

    def _matching(self) -> list[str]:
        alike: list[str] = []

        def measure(probe: Probe, observed: Observation) -> StepResult:
            alike[:] = matching_lights(probe, observed, self._lights)
            return StepResult("sample", "ok" if alike or not self._lights else "failed")  # rules out a disturbance

        self._session.measured(measure)
        return alike

    def _by_psf(self, name: str, swapped: bool) -> Finding | None:
        """None if the PSF is not this sample's. After a swap it sits differently, and is calibrated again."""
        if self._calibrating or name not in self._known:
            return self._as_told(name)
        alike = self._resembled(self._known[name])
        if name not in alike:
            return None
        if swapped and name in self._lights:
            self._probe.progress.note(f"The sample {name} does not sit as it did, so it is calibrated again.")
            self._session.forget(["halo"])
            self._session.store()
        return self._among(name, alike)

    def _resembled(self, own: Calibration) -> list[str]:
        probe, calibration = self._probe, self._session.calibration
        probe.record(halo=own.halo, psf_match=None)
        self._session.measured(measure_psf)
        alike = [name for name, other in self._known.items() if resembles(probe, other.psf)]
        probe.calibration = calibration
        return alike

    def _as_told(self, name: str) -> Finding:
        update_placement(self._probe.bench.folder, sample=name, alike=())
        return _finding("ok", f"The sample {name} is calibrated anew, under the name that the operator gave.")

    def _among(self, name: str, alike: Iterable[str]) -> Finding:
        others = [other for other in alike if other != name]
        update_placement(self._probe.bench.folder, sample=name, alike=tuple(others))
        if not others:
            return _finding("ok", f"The light shows the sample {name}.")
        detail = f"The light cannot tell {name} from {' or '.join(others)}, so its name is the operator's word."
        return replace(_finding("unclear", detail), remedy="Check the sample in the holder.")


def _finding(status: Status, detail: str) -> Finding:
    return Finding("sample", status, "Sample", detail)


def _quoted(name: str) -> str:
    return f'"{name}"' if " " in name else name
