"""The study file: the paper's whole protocol, from the baselines to the reconstruction attack."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from labcapture.learning.settings import Classification, Codesign, ReconstructSettings, SensorSettings
from labcapture.runtime.shipped import find_file, resolve_paths
from labcapture_hardware.base.settings import Settings, SettingsFile, read_settings


class LabSection(Settings):
    """Either a bench that the study captures on, or sets that were captured before."""

    bench: str | None = None
    sequence: str = "fast"
    sample: str | None = None  # on a real bench that lists samples; None is the one that has the study's design
    reference: bool = True  # also capture the unobscured state on `bench`
    accept: tuple[str, ...] = ()
    set: Path | None = None
    reference_set: Path | None = None

    @model_validator(mode="after")
    def _has_bench_or_set(self) -> Self:
        if (self.bench is None) == (self.set is None) or (self.bench and self.reference_set):
            raise ValueError("Give either `bench`, or `set` with an optional `reference_set`")
        return self


class Study(SettingsFile):
    """The settings in a study file, for `run_study`."""

    name: str = "study"
    dataset: Path | None = None
    design: str | None = None  # where co-design starts or, with no co-design, the design to evaluate
    twin: Path | None = None  # co-design trains through it
    classifier: Classification = Classification()
    codesign: Codesign | None = Codesign()
    sensor: SensorSettings = SensorSettings()
    defocus_px: tuple[Annotated[float, Field(gt=0, le=512)], ...] = Field(default=(4, 8, 16, 32, 64), max_length=32)
    reconstruct: ReconstructSettings | None = ReconstructSettings()
    probes: bool = True  # cross-validated linear probes on frozen features
    lab: LabSection | None = None

    def evaluating(self, design: str) -> Self:
        """The same study of a finished design, with no co-design."""
        return self.model_copy(update={"design": design, "codesign": None, "twin": None})

    @model_validator(mode="after")
    def _has_a_design(self) -> Self:
        if self.codesign is None and self.design is None:
            raise ValueError("With no `codesign`, name the `design` to evaluate")
        return self


def load_study(path_or_name: str | Path) -> Study:
    """Read a study file, or a shipped one by its name. Paths relative to the file are made absolute."""
    path = find_file("study", path_or_name)
    study = read_settings(path, Study)
    lab = study.lab and resolve_paths(study.lab, path.parent, "bench", "sequence", "set", "reference_set")
    return resolve_paths(study, path.parent, "dataset", "design", "twin").model_copy(update={"lab": lab})
