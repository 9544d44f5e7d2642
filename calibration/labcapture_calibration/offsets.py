"""Dials that are turned from their aligned readings on purpose. Each such setting has its own calibration.

A few degrees hardly change the light, so where the dials were left is kept in a file.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult, Value
from labcapture_calibration.samples import same_basis
from labcapture_calibration.session import Session
from labcapture_calibration.store import latest_calibration, store_calibration
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.findings import Status
from labcapture_hardware.base.operator import DIALS, Dial
from labcapture_hardware.base.settings import SettingsFile, read_settings, write_settings
from labcapture_hardware.devices import BenchState, DmdMode

Offsets = Mapping[Dial, float]
ALIGN_FIRST = "Run the polarisation calibration step, which finds them.", "labcapture calibrate polarisation"
NO_READINGS = "A dial can be offset only from its aligned reading, and this bench has none stored."
_FILE = "placement.yaml"
_VISIBLE_TURN = 0.1  # in the squared sine of LP2's offset: 19° from its null
_MIN_LEAK_CHANGE_PERCENT = 0.2  # such a turn gives more than this, even if 98% of the light is converted


class Placement(SettingsFile):
    """How the bench was left. The light is checked against it before it is relied on."""

    sample: str = ""
    alike: tuple[str, ...] = ()  # other samples that its light may be
    offsets_deg: dict[Dial, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    turned_deg: dict[Dial, float] = {}  # noqa: RUF012 (as above); the readings that those dials reached
    turning: tuple[Dial, ...] = ()  # these may be anywhere, since their turn was not confirmed


def read_placement(bench_folder: Path) -> Placement:
    return read_settings(bench_folder / _FILE, Placement) if (bench_folder / _FILE).exists() else Placement()


def update_placement(bench_folder: Path, **changes: object) -> None:
    write_settings(bench_folder / _FILE, read_placement(bench_folder).model_copy(update=changes))


def describe_offsets(offsets_deg: Offsets) -> str:
    return " ".join(f"{dial}{offsets_deg[dial]:+g}" for dial in DIALS if dial in offsets_deg)


def turn_dials(session: Session, offsets_deg: Offsets, state: BenchState = "obscured") -> list[Dial]:
    """Turn, and return, the dials that were not left at these offsets."""
    bench, polarisation = session.probe.bench, session.calibration.polarisation
    left = read_placement(bench.folder)
    dials = [dial for dial in DIALS if dial in left.turning or left.offsets_deg.get(dial) != offsets_deg.get(dial)]
    if not dials or (polarisation is None and not offsets_deg):
        return []
    if polarisation is None:
        raise BenchError(NO_READINGS, *ALIGN_FIRST)
    update_placement(bench.folder, turning=tuple(dials))
    readings_deg, turned_deg = polarisation.readings(state), dict(left.turned_deg)
    for dial in dials:
        turned_deg[dial] = bench.mounts[dial].turn_to((readings_deg[dial] + offsets_deg.get(dial, 0.0)) % 360)
    turned_deg = {dial: turned_deg[dial] for dial in offsets_deg}
    update_placement(bench.folder, offsets_deg=dict(offsets_deg), turned_deg=turned_deg, turning=())
    session.discard_observation()
    return dials


def resume_offsets(session: Session, dmd_mode: DmdMode = "video") -> bool:
    """If the dials were left offset, and the light is as it was then, go on with that setting's calibration."""
    left, aligned = read_placement(session.probe.bench.folder), session.calibration
    if left.offsets_deg and not left.turning and _adopt(session, aligned, left.offsets_deg, dmd_mode):
        return True
    session.probe.calibration = aligned
    return False


def enter_offsets(session: Session, aligned: Calibration, dmd_mode: DmdMode) -> None:
    """From a setting that was checked a moment ago. Only what the dials change is measured again."""
    probe, before = session.probe, session.calibration
    offsets_deg, before_deg = probe.bench.offsets_deg, read_placement(probe.bench.folder).offsets_deg
    turned = turn_dials(session, offsets_deg)
    adopted = _adopt(session, aligned, offsets_deg, dmd_mode) if turned else True
    stored = session.calibration.results if adopted else {}
    if not adopted:
        probe.calibration = aligned.replace(turned_deg=read_placement(probe.bench.folder).turned_deg)
    leak = _measure_leak(session, [] if adopted else ["exposure-obscured", "proof-obscured"])
    doubt = stored.get("offset")
    if adopted is False:
        doubt = _doubt("The light differs from the last time that the dials had these readings.")
    if turned == ["LP2"] and _unchanged(before.results["leak"], leak, before_deg.get("LP2"), offsets_deg.get("LP2")):
        doubt = _doubt("The sharp light did not change when LP2 was to be turned.")
    results = {name: result for name, result in session.calibration.results.items() if name != "offset"}
    probe.record(results=results | {"leak": leak} | ({"offset": doubt} if doubt else {}))
    if not adopted:
        probe.calibration = store_calibration(_folder(session, offsets_deg), session.calibration)
    probe.record(turned_deg=read_placement(probe.bench.folder).turned_deg)


def _measure_leak(session: Session, other_steps: list[str]) -> StepResult:
    """The leak is what the offset is there to vary, so it cannot fail."""
    probe, limits = session.probe, session.probe.limits
    probe.limits = limits.model_copy(update={"max_leak_percent": 1000.0})
    session.assume_obscured()
    session.run(["leak", *other_steps])
    probe.limits, leak = limits, session.calibration.results["leak"]
    if leak.value is None:
        return leak
    value = Value(name="sharp leak", value=leak.value, uncertainty=leak.uncertainty, unit=leak.unit)
    check = value.check("", high=limits.max_leak_percent, beyond="warning")
    offsets = describe_offsets(probe.bench.offsets_deg)
    detail = f"With the deliberate offset {offsets}°, {max(leak.value, 0):.2f}% of the light is sharp."
    status: Status = "ok" if check.status == "ok" else "warning"
    return replace(leak, status=status, detail=detail, limit=check.limit, values=(check.measured,))


def _folder(session: Session, offsets_deg: Offsets) -> Path:
    return session.probe.bench.folder / "offsets" / describe_offsets(offsets_deg)


def _adopt(session: Session, aligned: Calibration, offsets_deg: Offsets, dmd_mode: DmdMode) -> bool | None:
    """Whether the light is as it was stored for these offsets. None if nothing that still holds is stored."""
    own = latest_calibration(_folder(session, offsets_deg), aligned.sample)
    if own is None or not same_basis(own, aligned) or not np.array_equal(own.psf, aligned.psf):
        return None
    names = ("exposure-obscured", "proof-obscured", "leak", "offset")
    session.probe.calibration = aligned.replace(
        light=aligned.light | {"obscured": own.light["obscured"]},
        proof=aligned.proof | {"obscured": own.proof["obscured"]},
        results=aligned.results | {name: own.results[name] for name in names if name in own.results},
        turned_deg=own.turned_deg,
    )
    return session.observed.has_light and session.check("obscured", dmd_mode).result.passed


def _unchanged(before: StepResult, now: StepResult, before_deg: float | None, now_deg: float | None) -> bool:
    """LP2 passes unconverted light as the squared sine of its offset, so the leak must follow a large turn."""
    then_share, now_share = (math.sin(math.radians(angle_deg or 0.0)) ** 2 for angle_deg in (before_deg, now_deg))
    if abs(now_share - then_share) < _VISIBLE_TURN or now.value is None or before.value is None:
        return False
    return (now.value - before.value) * math.copysign(1, now_share - then_share) < _MIN_LEAK_CHANGE_PERCENT


def _doubt(detail: str) -> StepResult:
    return StepResult("offset", "unclear", "Dial offset", detail, "Check the dials' readings against the run's.")
