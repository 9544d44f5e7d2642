"""What the window's training process runs."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import labcapture.api as lc
from labcapture.app.inventory import identify_optics
from labcapture.learning.process import Job
from labcapture.learning.settings import ClassifierSettings, CodesignSettings, ReconstructSettings
from labcapture_hardware.base.progress import Progress

LABELS = "labels.csv"
Kind = Job | Literal["predict"]
Input = Literal["set", "source", "model", "optics", "study", "design"]
TrainingSettings = ClassifierSettings | CodesignSettings | ReconstructSettings


@dataclass(frozen=True)
class Training:
    job: Kind
    inputs: dict[Input, str]
    settings: TrainingSettings | None = None  # None only for "evaluate", "predict" and "study"
    noise: bool = True  # add sensor noise to a noise-free simulation

    @property
    def study(self) -> "lc.Study":
        study, design = lc.load_study(self.inputs["study"]), self.inputs.get("design")
        return study.evaluating(design) if design else study

    @property
    def resume_key(self) -> str:
        """A stopped training resumes in its own folder if it is started again with the same inputs and settings."""
        described = f"{self.job} {list(self.inputs.values())} {self.settings!r}{'' if self.noise else ' no noise'}"
        return f"train/stopped-{hashlib.sha256(described.encode()).hexdigest()[:16]}"


def needs_real_bench(training: Training) -> bool:
    with suppress(lc.LabError):  # the training reports it
        lab = training.study.lab if training.job == "study" else None
        return bool(lab and lab.bench and lc.load_bench(lab.bench).simulated is None)
    return False


def train(progress: Progress, training: Training, out: Path) -> dict[str, Any]:
    inputs, dataset, settings, noise = training.inputs, training.inputs["set"], training.settings, training.noise
    if isinstance(settings, ClassifierSettings):
        return lc.train_classifier(dataset, out, settings, noise=noise, progress=progress)
    if isinstance(settings, CodesignSettings):
        return lc.train_codesign(dataset, out, settings, progress=progress)
    if isinstance(settings, ReconstructSettings):
        design, psf, twin = identify_optics(inputs["optics"])
        return lc.train_reconstruction(
            dataset, inputs["source"], out, settings, design=design, psf=psf, twin=twin, noise=noise, progress=progress
        )
    if training.job == "evaluate":
        return lc.evaluate_classifier(inputs["model"], dataset, out, noise=noise, progress=progress)
    if training.job == "predict":
        found = lc.predict(inputs["model"], dataset, out / LABELS, progress=progress)
        return {"labels": str(found)}
    return lc.run_study(training.study, out, dataset=dataset, progress=progress)


def make_lowpass(progress: Progress, blur_px: float, out: Path) -> str:
    return str(lc.design_lowpass(out, blur_px=blur_px, progress=progress))
