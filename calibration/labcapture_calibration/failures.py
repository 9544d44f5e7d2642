"""The steps whose latest attempt failed. A stored calibration is never altered, so they are kept beside it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labcapture_calibration.results import Plot, StepResult
from labcapture_hardware.base.errors import BenchError, DeviceError, InputError
from labcapture_hardware.base.settings import SettingsFile, read_settings, write_settings

_FILE = "failures.yaml"


class CurveError(BenchError):
    """A step could not go on, and `plots` show why."""

    def __init__(self, cause: str, remedy: str, *plots: Plot) -> None:
        super().__init__(cause, remedy)
        self.plots = plots


class _Failures(SettingsFile):
    results: dict[str, StepResult]


def failed_steps(bench_folder: Path | str) -> dict[str, StepResult]:
    """These replace the stored calibration's results wherever those are shown."""
    try:
        return read_settings(Path(bench_folder) / _FILE, _Failures).results
    except InputError:
        return {}


def set_failure(bench_folder: Path, step: str, result: StepResult | None) -> None:
    """Remember how a step failed or, with None, that it no longer does."""
    before = failed_steps(bench_folder)
    results = {name: other for name, other in before.items() if name != step} | ({step: result} if result else {})
    if results != before:
        with suppress(OSError):  # a full disk must not hide the step's own error
            write_settings(bench_folder / _FILE, _Failures(results=results))


@contextmanager
def remembering_failure(bench_folder: Path, step: str) -> Iterator[None]:
    try:
        yield
    except (BenchError, DeviceError) as error:
        plots = error.plots if isinstance(error, CurveError) else ()
        result = StepResult(step, "failed", "", error.cause, error.remedy, command=error.command, plots=plots)
        set_failure(bench_folder, step, result)
        raise
