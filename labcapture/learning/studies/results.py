"""A study's results, read from the folders of its steps, with the paper's results for comparison."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from labcapture.data.copies import SPLIT_OVERLAP
from labcapture.data.imageset import ImageSet
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.reader import noise_used
from labcapture.learning.models.backbones import TINY
from labcapture.learning.result import TrainingResult, new_result, read_result
from labcapture.learning.scoring.predictions import Predictions, read_predictions
from labcapture.learning.scoring.seen import NAME_SEEN, SEEN, checked_provenance, without_overlap
from labcapture.learning.studies.file import Study
from labcapture.learning.studies.lab import lab_findings
from labcapture.learning.studies.verdict import Verdict, compare_with_defocus
from labcapture.learning.training.compute import Compute
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.findings import Finding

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

    def select(self, *names: str) -> list[Condition]:
        """The named conditions that the study has."""
        return [self.conditions[name] for name in names if name in self.conditions]

    @cached_property
    def verdict(self) -> Verdict | None:
        """Compare the simulated design with simulated defocus, so that both have the same camera."""
        if not self.defocus:
            return None
        curve = np.array([point.resampled() for point in (self.conditions["unobscured"], *self.defocus.values())])
        return compare_with_defocus(self.conditions["simulated"].resampled(), curve)

    def summary(self, design: str, compute: Compute) -> TrainingResult:
        sharp = self.conditions["unobscured"]
        restored = [name for name in self.sets if name.endswith("-reconstructed")]
        values = {
            "set": str(self.sets["unobscured"].path),
            "name": self.study.name,
            "images": len(self.sets["unobscured"]),
            "test_images": len(sharp.task.ids),
            "attacker_scored_images": int(sharp.attacker.scored.sum()),
            "colour": self.colour,
            "chance": {"ap": sharp.task.chance(), "accuracy": sharp.attacker.chance()},
            "conditions": {one.name: one.row for one in (*self.conditions.values(), *self.defocus.values())},
            "reconstruction_ssim": {name: read_result(self.sets[name].path)["ssim"] for name in restored},
            "against_defocus": self.verdict and {**asdict(self.verdict), "text": str(self.verdict)},
            "rehearsal": self.study.classifier.backbone == TINY,
            "noise": noise_used("sensor", self.study.sensor.noise()) | {"text": "added to the simulated sets"},
        }
        return new_result("study", self._provenance(design), compute, values)

    def _provenance(self, design: str) -> Provenance:
        sets, lab = self.sets, self.study.lab
        findings: list[Finding] = [*lab_findings(sets["lab"])] if lab and lab.set else []
        findings += [finding for step in self._steps for finding in step.findings]
        # Every step has its own count of these. The highest stands for all.
        seen = [finding for finding in findings if finding.code in (SEEN, NAME_SEEN)]
        findings = [finding for finding in findings if finding.code not in (SEEN, NAME_SEEN, SPLIT_OVERLAP)]
        findings += sorted(seen, key=lambda finding: (finding.code == SEEN, finding.value or 0))[-1:]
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
        paper = (_PAPER_COLOUR if self.colour else _PAPER_GREY).get(name)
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
