"""Making a study's captures before its training, on a bench that another part of the program has open."""

from collections.abc import Callable
from pathlib import Path

from labcapture.data.imageset import open_set
from labcapture.learning.codesign import check_source
from labcapture.learning.studies.file import Study
from labcapture.learning.studies.folder import StudyFolder
from labcapture.learning.studies.lab import LabCapture, check_lab
from labcapture.runtime.shipped import find_file
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench


def capture_first(study: Study, out: Path, dataset: Path, bench: Callable[[], Bench], progress: Progress) -> None:
    """For a real bench. `run_study` then finds the sets, and needs no bench. `bench` is called only if one is due."""
    with open_set(dataset) as source:
        check_source(source, study.classifier)
        check_lab(study, source)
        assert study.lab
        assert study.design
        work, has_version_1_runs = StudyFolder(out, study, source).prepare(overwrite=False)
        design = find_file("design", study.design)
        captures = LabCapture(study.lab, source, design, out / "runs", has_version_1_runs, None, progress, bench)
        captures.complete(work / "sets" / "lab", reference=False)
        if study.lab.reference:
            captures.complete(work / "sets" / "reference", reference=True)
