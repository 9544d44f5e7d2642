"""Where an image set came from, and the findings that bear on it: the content of its `set.yaml`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol, Self

from labcapture.data.lab_record import LabRecord
from labcapture.data.noise_record import Noise
from labcapture.data.placeholders import PLACEHOLDER_DESIGN, PLACEHOLDER_SPECTRA
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings, write_settings

Kind = Literal["source", "lab", "simulation", "reconstruction"]
ABOUT = ("design", "sample", "note", "dials_deg")  # every result takes these from the first input that has them


class Provenance(Settings):
    """How an image set was made."""

    kind: Kind = "source"
    created: datetime | None = None
    design: str = ""  # the name of the design that was simulated, or that the bench file gave
    sample: str = ""  # the name of the metasurface that was in the beam
    note: str = ""  # the operator's note on the run
    dials_deg: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults); each dial's reading during the run
    simulated_bench: bool = False
    stand_in_design: bool = False
    accepted: tuple[str, ...] = ()  # failed quality gates that the user accepted
    findings: tuple[Finding, ...] = ()  # its own, and those of everything that it was made from
    inputs: dict[str, str] = {}  # noqa: RUF012 (as above); a fingerprint for each input, by its role
    selected_from: dict[str, str] = {}  # noqa: RUF012 (as above); fingerprints of a subset's ids, and of its parent's
    relative_level: float | None = None  # a subset's mean level, divided by that of the whole set
    lab: LabRecord | None = None
    noise: Noise | None = None  # of the camera that a simulation stands for, in the set's units
    noise_seed: int | None = None  # None if that noise was not added to the images
    details: dict[str, str] = {}  # noqa: RUF012

    @property
    def stand_in_spectra(self) -> bool:
        """Whether a colour simulation used placeholder spectra."""
        return "stand-in" in self.details.values()

    def inheriting(self, *parents: "Provenance") -> Self:
        """A copy that also has the findings, accepted gates, sample and simulated-bench mark of its parents."""
        everyone: list[Provenance] = [*parents, self]
        inherited = {
            **{
                key: next(filter(None, (getattr(one, key) for one in (self, *parents))), getattr(self, key))
                for key in ABOUT
            },
            "simulated_bench": any(one.simulated_bench for one in everyone),
            "accepted": accepted_by(everyone),
            "selected_from": {part: whole for one in everyone for part, whole in one.selected_from.items()},
            "findings": carried(*(one.findings for one in everyone)),
        }
        return self.model_copy(update=inherited)


class Described(Protocol):
    """A run's record, a set's provenance or a result's summary."""

    @property
    def sample(self) -> str: ...
    @property
    def note(self) -> str: ...
    @property
    def dials_deg(self) -> dict[str, float]: ...


def about_sample(result: Described) -> dict[str, str]:
    """For the line under a report's title."""
    dials = ", ".join(f"{dial} {reading_deg:.2f}°" for dial, reading_deg in result.dials_deg.items())
    return {"Sample": result.sample, "Dials": dials, "Note": result.note}


class SetFile(Provenance, SettingsFile):
    """`set.yaml`. Every key has a default, so `version: 2` alone is valid."""

    version: int = 2


def read_provenance(path: Path) -> Provenance:
    stored = read_settings(path, SetFile)
    provenance = Provenance(**{key: value for key, value in stored if key in Provenance.model_fields})
    return from_version_1(provenance) if stored.version == 1 else provenance


def kind_stated_in(path: Path) -> str | None:
    """Also that of a newer file, or of one with a mistyped key. None if there is no file, or it is too damaged."""
    with suppress(InputError):
        return read_provenance(path).kind
    with suppress(OSError):
        stated = re.search(rb"^kind: *(\w+)", path.read_bytes(), re.MULTILINE)
        return stated[1].decode() if stated else None
    return None


def write_provenance(path: Path, provenance: Provenance) -> None:
    write_settings(path, SetFile(**dict(provenance) | {"created": now()}))


def now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def accepted_by(origins: Iterable[Provenance]) -> tuple[str, ...]:
    """The failed gates that were accepted for any of the sets, without duplicates."""
    return tuple(dict.fromkeys(gate for origin in origins for gate in origin.accepted))


def from_version_1(provenance: Provenance) -> Provenance:
    """Version 1 has no findings, but records what some of them are about. Only its studies stored noisy sets."""
    noise_seed = 0 if "white_electrons" in provenance.details else provenance.noise_seed
    findings = carried(provenance.findings, _version_1_findings(provenance))
    return provenance.model_copy(update={"findings": findings, "noise_seed": noise_seed})


def accepted_gates(gates: Iterable[str]) -> Iterator[Finding]:
    """For version 1 files, which store a failed gate's name without its finding."""
    for gate in gates:
        yield Finding(gate, "failed", "Accepted", f"The captures failed the quality gate `{gate}`.")


def _version_1_findings(provenance: Provenance) -> Iterator[Finding]:
    yield from accepted_gates(provenance.accepted)
    if provenance.stand_in_design:
        yield PLACEHOLDER_DESIGN
    if provenance.stand_in_spectra:
        yield PLACEHOLDER_SPECTRA
    if provenance.lab and provenance.lab.superposition_passed is False:
        detail = "Two patterns did not add up on this bench, so no PSF describes it exactly."
        yield Finding("superposition", "failed", "Superposition", detail, value=provenance.lab.superposition_error)
