"""Training in a process of its own, so that a window stays quick and never loads torch."""

from typing import Any, Literal

from labcapture.runtime.worker import Worker
from labcapture_hardware.base.progress import Progress

Job = Literal["classifier", "evaluate", "codesign", "reconstruct", "study"]

_FUNCTIONS: dict[Job, str] = {
    "classifier": "labcapture.learning.classifier:train_classifier",
    "evaluate": "labcapture.learning.classifier:evaluate_classifier",
    "codesign": "labcapture.learning.codesign:train_codesign",
    "reconstruct": "labcapture.learning.reconstruct:train_reconstruction",
    "study": "labcapture.learning.study:run_study",
}


def run_in_process(job: Job, progress: Progress, **arguments: object) -> dict[str, Any]:
    """Call the job's function with these keyword arguments in a new process of low priority, and wait for it.

    Its stages, notes and curves reach `progress`, and its `LabError` is raised here. Cancelling `progress`, or the
    death of this process, stops it at a checkpoint.
    """
    with Worker("training", low_priority=True) as worker:
        progress.start("Loading the training libraries")
        return dict(worker.call(_FUNCTIONS[job], progress, **arguments))
