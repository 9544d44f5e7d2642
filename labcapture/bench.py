"""Finding a bench file and connecting to the bench that it describes."""

from contextlib import AbstractContextManager
from pathlib import Path

from labcapture.optics.bench_optics import Optics, bench_optics
from labcapture.optics.design import load_design
from labcapture.runtime.shipped import find_file, shipped_files
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import read_settings
from labcapture_hardware.bench import Bench, open_bench, put_in_standby
from labcapture_hardware.bench_file import BenchFile, SampleSection

DEFAULT_FILE = Path("bench.yaml")


def load_bench(name_or_path: BenchFile | str | Path | None = None) -> BenchFile:
    """A bench file by path or shipped name. None is `bench.yaml` in the working folder, never a simulation."""
    if isinstance(name_or_path, BenchFile):
        return name_or_path
    if name_or_path is None and not DEFAULT_FILE.is_file():
        raise InputError(
            f"No bench was named, and the working folder has no {DEFAULT_FILE}.",
            f"Copy {shipped_files('bench')['lab']} here as {DEFAULT_FILE} and edit it, or use the simulated bench.",
            "--bench simulated",
        )
    path = find_file("bench", name_or_path or DEFAULT_FILE)
    config = read_settings(path, BenchFile)
    if config.simulated is not None:
        true = {name: _resolve_design(path, design) for name, design in config.simulated.samples.items()}
        config = config.with_simulated(design=_resolve_design(path, config.simulated.design), samples=true)
    samples = {name: SampleSection(design=_resolve_design(path, one.design)) for name, one in config.samples.items()}
    return config.model_copy(update={"design": _resolve_design(path, config.design), "samples": samples})


def connect(
    bench: BenchFile | str | Path | None = None,
    *,
    operator: Operator | None = None,
    realtime: bool = False,
    rehearsal: bool = False,
    progress: Progress | None = None,
) -> AbstractContextManager[Bench]:
    """Open a bench's devices for the length of a `with` block.

    A simulated bench runs on virtual time unless `realtime`, and turns its own dials unless this is a `rehearsal`.
    `progress` gets the countdown if the DMD is still going into standby.
    """
    config = load_bench(bench)
    return open_bench(
        config,
        operator=operator,
        optics=simulated_optics(config),
        realtime=realtime,
        rehearsal=rehearsal,
        progress=progress,
    )


def standby(bench: BenchFile | str | Path | None = None, *, progress: Progress | None = None) -> None:
    """Park the mirrors of a bench that is not connected. Returns after 123 s, when the DMD's power may be cut."""
    put_in_standby(load_bench(bench), progress)


def simulated_optics(config: BenchFile) -> dict[str, Optics] | None:
    """The metasurfaces of a simulated bench, by sample. They may differ from the designs that the bench file names."""
    if config.simulated is None:
        return None
    named = {name: config.simulated.design or config.design_of(name) for name in config.samples or [""]}
    designs = named | config.simulated.samples
    return {name: bench_optics(load_design(design or "example")) for name, design in designs.items()}


def _resolve_design(bench_path: Path, design: str | None) -> str | None:
    """A design's path is relative to the bench file, so that both work from any folder."""
    return str((bench_path.parent / design).resolve()) if design and (bench_path.parent / design).is_file() else design
