"""Cross-validated ridge probes on a frozen backbone's features. They score every image, not only the test split."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from torch import Tensor

from labcapture.audit.captures import in_source_frame
from labcapture.data.imageset import ImageSet, open_set, pair_ids
from labcapture.data.provenance import Provenance
from labcapture.learning.classifier import starting_model
from labcapture.learning.inputs.batches import BatchRng
from labcapture.learning.inputs.loader import BatchLoader, Camera
from labcapture.learning.inputs.reconstruction_pairs import ReconstructionPairs
from labcapture.learning.inputs.targets import goal_of, labels_of
from labcapture.learning.result import new_result
from labcapture.learning.scoring import metrics
from labcapture.learning.scoring.predictions import PREDICTIONS
from labcapture.learning.scoring.seen import groups_of
from labcapture.learning.settings import Classification, ClassifierSettings
from labcapture.learning.training.compute import Compute
from labcapture.learning.training.output import TrainingOutput
from labcapture.optics.wiener import Wiener
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import read_written_table, write_table

FOLDS = 10
_PENALTIES = (0.1, 1.0, 10.0)  # times the number of features, which are scaled to a mean variance of 1


class KnownOptics(NamedTuple):
    design: Path | None = None
    psf: Path | None = None


@dataclass(frozen=True)
class Truth:
    """For each image of a study's source set. Copies, and crops of one photograph, share a group."""

    positive: Array
    labels: Array
    scored: Array
    groups: Array

    @classmethod
    def of(cls, source: ImageSet, settings: Classification) -> "Truth":
        task, attacker = goal_of(settings, "person"), goal_of(settings, "attacker")
        labels = labels_of(source, attacker.column)
        positive = labels_of(source, task.column) == task.task_class
        return cls(positive, labels, labels != attacker.task_class, groups_of(source))

    @property
    def chance(self) -> dict[str, float]:
        most = np.unique(self.labels[self.scored], return_counts=True)[1].max()
        return {"ap": float(self.positive.mean()), "accuracy": float(most / self.scored.sum())}

    def scores(self, task_scores: Array, predicted: Array, counts: Array | None = None) -> Array:
        """AP and accuracy."""
        accuracy = metrics.hit_rate(predicted == self.labels, self.scored, counts)
        return np.array([metrics.average_precision(self.positive, task_scores, counts), accuracy])


def run_probes(
    path: Path,
    source: ImageSet,
    optics: KnownOptics | None,
    out: Path,
    settings: Classification,
    compute: Compute,
    progress: Progress,
) -> None:
    """On the images as they are and, with `optics`, after a Wiener filter. A U-Net would know its training images."""
    output, truth = TrainingOutput(out, "probe", True, (path,), compute), Truth.of(source, settings)
    progress.start(f"{out.name}: computing features")
    model = starting_model(source, ClassifierSettings(**dict(settings)), None).on_device(compute.device).eval()
    values: dict[str, Any] = {"set": str(path), "images": len(source)}
    columns: dict[str, list[Any]] = {"id": source.ids, "label": truth.labels.tolist()}
    with open_set(path) as images:
        rows = pair_ids(source, images)[1]
        cameras = {"": None, **({"restored_": _restoring(images, source, optics)} if optics else {})}
        for prefix, camera in cameras.items():
            loader = BatchLoader(images, settings.batch_size, compute, progress, camera)
            task_scores, predicted = cross_validated(loader.apply(model.embed, rows).numpy(), truth, settings.seed)
            columns |= {f"{prefix}score": task_scores.tolist(), f"{prefix}predicted": predicted.tolist()}
            values[f"{prefix}ap"], values[f"{prefix}accuracy"] = truth.scores(task_scores, predicted).tolist()
        provenance = Provenance(inputs={"set": images.content.fingerprint}).inheriting(images.provenance)

    def write_files(folder: Path) -> None:
        write_table(folder / PREDICTIONS, list(columns), zip(*columns.values(), strict=True))

    output.write_result(new_result("probe", provenance, compute, values), [], write_files)


def read_probes(folder: Path, source: ImageSet, truth: Truth, counts: Array) -> Array:
    """(views, 2, samples): AP and accuracy of each view, on the images themselves and then on each resample."""
    table = read_written_table(folder / PREDICTIONS)
    place = {name: row for row, name in enumerate(table.texts("id"))}
    rows, counts = [place[name] for name in source.ids], np.vstack([np.ones(len(source)), counts])
    views = [prefix for prefix in ("", "restored_") if f"{prefix}score" in table.header]
    found = [(table.numbers(f"{view}score"), np.array(table.texts(f"{view}predicted"))) for view in views]
    return np.array([truth.scores(scores[rows], predicted[rows], counts) for scores, predicted in found])


def cross_validated(features: Array, truth: Truth, seed: int) -> tuple[Array, Array]:
    """The task's score and the attacker's class for each image, each with the penalty that serves it best."""
    centred = features - features.mean(0)
    scaled, groups = centred / max(centred.std(), 1e-12), np.unique(truth.groups, return_inverse=True)[1]
    folds = (np.random.default_rng(seed).permutation(groups.max() + 1) % FOLDS)[groups]
    classes, numbers = np.unique(truth.labels[truth.scored], return_inverse=True)
    task_scores = ridge_outputs(scaled, truth.positive.astype(int), folds)[1]
    predicted = np.full((len(_PENALTIES), len(features)), "", classes.dtype)
    predicted[:, truth.scored] = classes[ridge_outputs(scaled[truth.scored], numbers, folds[truth.scored])[0]]
    best = np.array([truth.scores(*both) for both in zip(task_scores, predicted, strict=True)]).argmax(axis=0)
    return task_scores[best[0]], predicted[best[1]]


def ridge_outputs(features: Array, classes: Array, folds: Array) -> tuple[Array, Array]:
    """For each penalty and image, from a fit without its fold: the best class, and the output for the last class."""
    inputs = np.column_stack([features, np.ones(len(features))])
    targets = csr_array((np.ones(len(classes)), (np.arange(len(classes)), classes)))
    gram, cross = inputs.T @ inputs, (targets.T @ inputs).T
    ridge = np.diag([*[features.shape[1]] * features.shape[1], 1e-9])  # the intercept is free
    best, last = (np.zeros((len(_PENALTIES), len(classes)), dtype) for dtype in (int, float))
    for fold in np.unique(folds):
        held = np.flatnonzero(folds == fold)
        others_gram, others_cross = gram - inputs[held].T @ inputs[held], cross - (targets[held].T @ inputs[held]).T
        for number, penalty in enumerate(_PENALTIES):
            outputs = inputs[held] @ cho_solve(cho_factor(others_gram + penalty * ridge), others_cross)
            best[number, held], last[number, held] = outputs.argmax(axis=1), outputs[:, -1]
    return best, last


def _restoring(images: ImageSet, source: ImageSet, optics: KnownOptics) -> Camera:
    pairs = ReconstructionPairs(images, source)
    wiener = Wiener(pairs.psf(pairs.optics(optics.design, optics.psf, None, False)).numpy(), source.shape)
    pairs.tune(wiener)

    def restored(captures: Tensor, _: BatchRng) -> Tensor:
        found = wiener(in_source_frame(captures.cpu().numpy(), images, source.shape))
        return torch.from_numpy(found).to(captures).clamp(0, 1)

    return restored
