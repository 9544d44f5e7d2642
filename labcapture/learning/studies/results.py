"""A study's results, read from the folders of its steps, with the paper's results for comparison."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from labcapture.audit.measure import effective_px_of
from labcapture.audit.pairs import PairAudit
from labcapture.audit.plain_optics import circular_psf, defocus_design
from labcapture.audit.scenes import measure_scenes
from labcapture.data.copies import SPLIT_OVERLAP
from labcapture.data.imageset import ImageSet
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.reader import noise_used
from labcapture.learning.inputs.targets import goal_of
from labcapture.learning.models.backbones import TINY
from labcapture.learning.result import TrainingResult, new_result, read_result
from labcapture.learning.scoring.metrics import resample_counts
from labcapture.learning.scoring.predictions import Predictions, read_predictions
from labcapture.learning.scoring.seen import NAME_SEEN, SEEN, checked_provenance, without_overlap
from labcapture.learning.settings import Classification
from labcapture.learning.studies.file import Study
from labcapture.learning.studies.lab import lab_findings
from labcapture.learning.studies.probes import Truth, read_probes
from labcapture.learning.studies.verdict import Tradeoff
from labcapture.learning.training.compute import Compute
from labcapture.learning.training.own_files import DESIGN
from labcapture.optics.design import load_design
from labcapture.optics.psf import psf_size
from labcapture.optics.psf_cache import cached_psf
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.progress import Progress

TITLES = {
    "unobscured": "Unobscured",
    "reference": "Lab, unobscured",
    "simulated": "Simulated",
    "lab": "Lab",
    "transfer": "Trained on simulated, tested on lab",
    "simulated-reconstructed": "Simulated, reconstructed",
    "lab-reconstructed": "Lab, reconstructed",
}
# (task AP, attacker's accuracy) from the paper's sections 4.1 and 4.3
_PAPER_GREY = {
    "unobscured": (0.957, 0.754),
    "simulated": (0.771, 0.335),
    "lab": (0.670, 0.175),
    "simulated-reconstructed": (0.795, 0.374),
    "lab-reconstructed": (0.769, 0.325),
}
_PAPER_COLOUR = {"unobscured": (0.982, 0.811), "simulated": (0.859, 0.364)}
RESTORED = "-reconstructed"
_NOT_RESTORED = Finding(
    "not-restored",
    "warning",
    "Attacker",
    "The trained attackers saw the images only as captured. One who restores them first may do much better.",
    "Add `reconstruct` to the study file, and run it again.",
)
_NEAR_CHANCE = Finding(
    "attacker-near-chance",
    "unclear",
    "Attacker",
    "Even on unobscured images the trained attacker is near chance, so a low accuracy does not show privacy.",
)


def defocus_name(diameter_px: float) -> str:
    return f"defocus-{diameter_px:g}"


@dataclass(frozen=True)
class Condition:
    """The results of the task model and the attacker on one kind of image."""

    name: str
    title: str
    task: Predictions
    attacker: Predictions
    paper: tuple[float, float] | None
    row: dict[str, Any]

    def resampled(self) -> Array:
        """AP and accuracy: on the test split, then on each resample."""
        return np.array([[model.score(), *model.resampled()] for model in (self.task, self.attacker)])


class StudyResults:
    def __init__(self, study: Study, sets: dict[str, ImageSet], out: Path) -> None:
        self.study, self.sets, self._out = study, sets, out
        self._steps = [read_result(out / "codesign")] if study.codesign else []
        self.colour = len(self.sets["unobscured"].shape) == 3
        present = [*sets, "transfer"] if "lab" in sets else sets
        self.conditions = {name: self._read(name, title) for name, title in TITLES.items() if name in present}
        self.defocus = {px: self._read(defocus_name(px), f"Defocus, {px:g} px") for px in sorted(set(study.defocus_px))}
        self.every = dict(self.conditions)
        for lens in self.defocus.values():
            self.every[lens.name] = lens
            if (name := lens.name + RESTORED) in sets:
                self.every[name] = self._read(name, f"{lens.title}, reconstructed")

    def select(self, *names: str) -> list[Condition]:
        """The named conditions that the study has."""
        return [self.conditions[name] for name in names if name in self.conditions]

    @cached_property
    def trained(self) -> Tradeoff:
        """Of the fine-tuned models, on the test split."""
        sharp, every = self.conditions["unobscured"], self.every
        views = {
            name: [every[key].resampled() for key in (name, name + RESTORED) if key in every] for name in self._optics
        }
        chance = {"ap": sharp.task.chance(), "accuracy": sharp.attacker.chance()}
        return self._tradeoff({name: np.array(found) for name, found in views.items()}, chance)

    @cached_property
    def probes(self) -> Tradeoff | None:
        if not self.study.probes:
            return None
        source = self.sets["unobscured"]
        truth = Truth.of(source, self.study.classifier)
        counts, folder = resample_counts(truth.groups), self._out / "models"
        views = {name: read_probes(folder / f"{name}-probe", source, truth, counts) for name in self._optics}
        return self._tradeoff(views, truth.chance)

    @cached_property
    def effective_px(self) -> dict[str, float | None]:
        """By the audit: from the PSF for a simulation, and from the pairs, as a lower bound, for a lab set."""
        source, design = self.sets["unobscured"], load_design(self._out / DESIGN)
        scenes, noise, size_px = measure_scenes(source), self.study.sensor.noise(), psf_size(source.shape)
        psfs = {defocus_name(px): cached_psf(defocus_design(design, px), size_px).psf for px in self.defocus}
        psfs["unobscured"] = circular_psf(design.pixel_pitch(), 0, scenes.shape)
        psfs["simulated"] = cached_psf(design, size_px, self.colour).psf
        found: dict[str, float | None] = dict.fromkeys(self._optics)
        found |= {name: effective_px_of(psf, scenes, noise) for name, psf in psfs.items()}
        for name in found.keys() & {"lab", "reference"}:
            with suppress(InputError):  # the pairs cannot tell
                pairs = PairAudit(source, self.sets[name], False, Progress())
                found[name] = None if any(pairs.findings()) else pairs.coherence.effective_px
        return found

    @property
    def has_papers_task(self) -> bool:
        """The paper's scores are no reference for other classes."""
        return all(
            goal_of(self.study.classifier, task) == goal_of(Classification(), task) for task in ("person", "attacker")
        )

    @property
    def _optics(self) -> list[str]:
        return [name for name in self.every if name in self.sets and not name.endswith(RESTORED)]

    def _tradeoff(self, views: dict[str, Array], chance: dict[str, float]) -> Tradeoff:
        about = {name: {"title": self.every[name].title, "effective_px": self.effective_px[name]} for name in views}
        return Tradeoff(views, about, ["unobscured", *map(defocus_name, self.defocus)], chance)

    def summary(self, design: str, findings: list[Finding], compute: Compute) -> TrainingResult:
        sharp = self.conditions["unobscured"]
        restored = [name for name in self.sets if name.endswith(RESTORED)]
        values = {
            "set": str(self.sets["unobscured"].path),
            "name": self.study.name,
            "images": len(self.sets["unobscured"]),
            "test_images": len(sharp.task.ids),
            "attacker_scored_images": int(sharp.attacker.scored.sum()),
            "colour": self.colour,
            "chance": self.trained.chance,
            "conditions": {name: one.row for name, one in self.every.items()},
            "reconstruction_ssim": {name: read_result(self.sets[name].path)["ssim"] for name in restored},
            **self.trained.summary(),
            "probes": self.probes and {**self.probes.summary(), "chance": self.probes.chance},
            "rehearsal": self.study.classifier.backbone == TINY,
            "noise": noise_used("sensor", self.study.sensor.noise()) | {"text": "added to the simulated sets"},
        }
        return new_result("study", self._provenance(design, findings), compute, values)

    def _provenance(self, design: str, given: list[Finding]) -> Provenance:
        sets, lab = self.sets, self.study.lab
        findings = [*given, *(lab_findings(sets["lab"]) if lab and lab.set else ())]
        findings += [finding for step in self._steps for finding in step.findings]
        # Every step has its own count of these. The highest stands for all.
        seen = [finding for finding in findings if finding.code in (SEEN, NAME_SEEN)]
        findings = [finding for finding in findings if finding.code not in (SEEN, NAME_SEEN, SPLIT_OVERLAP)]
        findings += sorted(seen, key=lambda finding: (finding.code == SEEN, finding.value or 0))[-1:]
        findings += [_NOT_RESTORED] if self.defocus and not self.study.reconstruct else []
        if self.trained.verdict and self.trained.verdict.attacker_near_chance:
            findings.append(_NEAR_CHANCE)
        own = Provenance(
            design=design,
            simulated_bench=any(step["simulated_bench"] for step in self._steps),
            stand_in_design=any(images.provenance.stand_in_design for images in sets.values()),
            findings=tuple(findings),
            inputs={name: images.content.fingerprint for name, images in sets.items()},
        )
        return own.inheriting(
            checked_provenance(sets["unobscured"]), *(without_overlap(one.provenance) for one in sets.values())
        )

    def _read(self, name: str, title: str) -> Condition:
        folders = [self._out / "models" / f"{name}-{task}" for task in ("person", "attacker")]
        task, attacker = map(read_result, folders)
        self._steps += [task, attacker]
        paper = (_PAPER_COLOUR if self.colour else _PAPER_GREY).get(name) if self.has_papers_task else None
        row = {
            "title": title,
            "ap": task["ap"],
            "ap_interval": task["interval"],
            "accuracy": attacker["accuracy"],
            "accuracy_interval": attacker["interval"],
            "paper_ap": paper and paper[0],
            "paper_accuracy": paper and paper[1],
            "simulated_bench": task["simulated_bench"],
            "test_images_seen_in_training": task["test_images_seen_in_training"],
        }
        predictions = read_predictions(folders[0], task), read_predictions(folders[1], attacker)
        return Condition(name, title, *predictions, paper, row)
