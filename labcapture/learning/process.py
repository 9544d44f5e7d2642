"""Training in a separate process, so that the caller stays responsive and never loads torch."""

from collections.abc import Callable
from contextlib import closing
from typing import Concatenate, Literal

from labcapture.learning.result import TrainingResult
from labcapture.runtime.worker import P, R, Worker
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

Job = Literal["classifier", "evaluate", "codesign", "reconstruct", "study"]


def run_in_process(job: Job, progress: Progress, **arguments: object) -> TrainingResult:
    """Call the job's function with these keyword arguments in a new process of low priority, and wait for it.

    Its stages, notes and curves reach `progress`, and its `LabError` is raised here. Cancelling `progress`, or the
    death of this process, stops it at a checkpoint.
    """
    return in_training_process(_run_job, job, arguments)(progress)


def in_training_process(
    function: Callable[Concatenate[Progress, P], R], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[Progress], R]:
    def call(progress: Progress) -> R:
        with closing(Worker[None]("training", low_priority=True)) as worker:
            progress.start("Loading the training libraries")
            return worker.bind(function, *args, **kwargs)(progress)

    return call


def _run_job(progress: Progress, job: Job, arguments: dict[str, object]) -> TrainingResult:
    function: Callable[..., TrainingResult]
    if job == "classifier":
        from labcapture.learning.classifier import train_classifier as function
    elif job == "evaluate":
        from labcapture.learning.classifier import evaluate_classifier as function
    elif job == "codesign":
        from labcapture.learning.codesign import train_codesign as function
    elif job == "reconstruct":
        from labcapture.learning.reconstruct import train_reconstruction as function
    elif job == "study":
        from labcapture.learning.study import run_study as function
    else:
        raise InputError(f"There is no training job `{job}`.")
    return function(**arguments, progress=progress)
