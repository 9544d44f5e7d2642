"""`demo`: the complete experiment on the simulated bench, with no download and no hardware."""

from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.capture.run import RunSummary
from labcapture.compare.result import Comparison
from labcapture.compare.sets import compare_sets
from labcapture.data.imageset import MARKER
from labcapture.data.provenance import read_provenance
from labcapture.data.samples import build_sample_set
from labcapture.learning.rehearsal import rehearse
from labcapture.optics.simulate import simulate_set
from labcapture.runtime.results import REPORT_FILE, refuse_existing_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

_IMAGES = 200


@dataclass(frozen=True)
class Demo:
    run: RunSummary
    comparison: Comparison
    rehearsals: dict[str, tuple[float, float]]  # for each set: average precision, and its chance level

    def __str__(self) -> str:
        scores = "; ".join(f"{name} {ap:.2f} (chance {chance:.2f})" for name, (ap, chance) in self.rehearsals.items())
        return (
            f"\n{self.run}\n{self.comparison.summary}\n"
            f"Classifier rehearsal, too short to give meaningful scores. Average precision: {scores}.\n\n"
            f"Run report: {self.run.path / REPORT_FILE}\nReport:     {self.comparison.report}"
        )


def run_demo(out: Path | str = "demo", *, overwrite: bool = False, progress: Progress | None = None) -> Demo:
    """Run the demo. It writes `source`, `run`, `lab`, `simulation`, `report` and `rehearsal` into `out`."""
    out, progress = Path(out).resolve(), progress or Progress()
    refuse_existing_folder(out, "source/set.yaml", overwrite)
    source, lab, simulation = out / "source", out / "lab", out / "simulation"
    found = [read_provenance(one / MARKER) for one in (source, lab) if (one / MARKER).exists()]
    if not all(one.simulated_bench or one.details.get("made by") == "dataset sample" for one in found):
        raise InputError(f"{out} holds sets that are not those of a demo.", "Choose a new or empty folder.")
    build_sample_set(source, _IMAGES, overwrite=overwrite, progress=progress)
    with chdir(out):  # the demo's bench keeps its calibration here, apart from the user's own
        run = capture("paper", source, "simulated", out / "run", progress=progress)
    process_run(run.path, lab, overwrite=overwrite, progress=progress)
    simulate_set(source, simulation, design="example", like=lab, overwrite=overwrite, progress=progress)
    comparison = compare_sets(simulation, lab, out / "report", overwrite=overwrite, progress=progress)
    rehearsals = {}
    for images in (simulation, lab):
        metrics = rehearse(images, out / "rehearsal" / images.name, overwrite=overwrite, progress=progress)
        rehearsals[images.name] = metrics["ap"], metrics["chance"]
    return Demo(run, comparison, rehearsals)
