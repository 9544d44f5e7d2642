"""The calibration of one sample: the newest shared steps, with that sample's own newest obscured state."""

from pathlib import Path

from labcapture_calibration.record import Calibration
from labcapture_calibration.steps import SAMPLE_STEPS, STEPS, forget
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.bench_file import BenchFile


def calibration_of(config: BenchFile, bench_folder: Path, sample: str) -> Calibration | None:
    """On a bench that lists samples, no name gives only the shared steps."""
    newest = latest_calibration(bench_folder)
    nameless = bool(config.samples) and not sample
    if newest is None or (newest.sample == sample and not nameless):
        return newest
    return with_sample(newest, sample, None if nameless else latest_calibration(bench_folder, sample))


def with_sample(shared: Calibration, sample: str, own: Calibration | None) -> Calibration:
    """The obscured state of `own` is left out if a shared step that it depends on has been measured since."""
    joined = forget(shared, SAMPLE_STEPS).replace(sample=sample, sharp_core=own and own.sharp_core)
    if own is None or not same_basis(own, shared):
        return joined
    changes: dict[str, object] = {"framing": own.framing}  # its ROI holds this sample's halo
    results = {name: own.results[name] for name in SAMPLE_STEPS if name in own.results}
    for field, _, key in (STEPS[name].fills.partition(".") for name in results if STEPS[name].fills):
        changes[field] = getattr(joined, field) | {key: getattr(own, field)[key]} if key else getattr(own, field)
    return joined.replace(**changes, results=joined.results | results)


def same_basis(first: Calibration, second: Calibration) -> bool:
    """Whether an obscured state that was measured with the shared steps of one holds with those of the other."""

    def basis(one: Calibration) -> object:
        return one.devices, one.framing and one.geometry, one.polarisation, one.camera_curve.tobytes()

    return basis(first) == basis(second)
