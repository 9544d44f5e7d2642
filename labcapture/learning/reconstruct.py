"""The attacker who knows the PSF and has pairs to learn from: Wiener deconvolution, and a U-Net after it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.compare.ssim_torch import ssim
from labcapture.data.imageset import MARKER, ImageSet, open_set
from labcapture.learning.history import CurvePoint
from labcapture.learning.inputs.batches import Batch, as_stored, evenly_spaced, map_batches
from labcapture.learning.inputs.reconstruction_pairs import Pairs, known_psf
from labcapture.learning.inputs.set_writer import write_set
from labcapture.learning.models.unet import UNet
from labcapture.learning.models.weights import FORMAT_VERSION, MODEL, save_tensors
from labcapture.learning.reports.training import write_reconstruction_report
from labcapture.learning.settings import ReconstructSettings
from labcapture.learning.training.compute import Compute, find_compute
from labcapture.learning.training.loop import TrainingLoop, set_gradients
from labcapture.learning.training.output import TrainingOutput, describe_set, weights_digest
from labcapture.optics.wiener import Wiener
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table

PAIRS = "pairs.csv"
SCORES = ("ssim", "rmse", "wiener_ssim", "wiener_rmse", "obscured_ssim", "obscured_rmse")
_TUNING_IMAGES = 24
_EXAMPLES = 6
_SSIM_WEIGHT = 0.25


class ReconstructionTask:
    """A batch holds the captures' channels, then their sources'."""

    def __init__(
        self, pairs: Pairs, psf: Tensor, settings: ReconstructSettings, compute: Compute, progress: Progress
    ) -> None:
        torch.manual_seed(settings.seed)
        shape = pairs.source.shape
        self.wiener = Wiener(psf, shape).to(compute.device)
        self.unet = UNet(3 if len(shape) == 3 else 1, settings.width).to(compute.device)
        self.model = nn.ModuleDict({"wiener": self.wiener, "unet": self.unet})
        self.pairs, self.read = pairs, pairs.read
        self._settings, self._compute, self._progress = settings, compute, progress

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(list(self.unet.parameters()), self._settings.learning_rate)]

    def prepare(self) -> None:
        sample = self.read(evenly_spaced(self.pairs.splits["train"], _TUNING_IMAGES)).to(self._compute.device)
        self.wiener.tune(*sample.chunk(2, dim=1))

    def stages(self, both: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The source, the capture at the source's level, Wiener's estimate, and the network's."""
        captures, sources = both.chunk(2, dim=1)
        estimate, levelled = self.wiener(captures), captures * self.wiener.tuning[1] + self.wiener.tuning[2]
        with self._compute.autocast():
            return sources, levelled, estimate, self.unet(estimate, levelled)

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        sources, *_, found = self.stages(batch.images)
        loss = batch.fraction * ((found - sources).abs().mean() + _SSIM_WEIGHT * (1 - ssim(found, sources).mean()))
        set_gradients(loss, list(self.unet.parameters()))
        return {"loss": loss.detach()}

    def validate(self) -> tuple[dict[str, float], tuple[float, ...]]:
        similarity, error = self.scores(self.pairs.splits["val"]).mean(axis=0)[:2].tolist()
        return {"ssim": similarity, "rmse": error}, (similarity,)

    def scores(self, indices: Array) -> Array:
        """One row for each image, with the columns of `SCORES`."""

        def of_batch(batch: Batch) -> Tensor:
            sources, *stages = self.stages(batch.images)
            columns = []
            for found in (stage.clamp(0, 1) for stage in reversed(stages)):
                columns += [ssim(found, sources).mean(1), (found - sources).square().mean((1, 2, 3)).sqrt()]
            return torch.stack(columns, dim=1)

        return map_batches(
            of_batch, self.read, indices, self._settings.batch_size, self._compute, self._progress
        ).numpy()


def train_reconstruction(
    obscured: Path | str,
    source: Path | str,
    out: Path | str,
    settings: ReconstructSettings | None = None,
    *,
    design: str | Path | None = None,
    psf: Path | str | None = None,
    twin: Path | str | None = None,
    allow_partial: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Learn to undo the optics from the training pairs, and write every image's reconstruction as the set `out`.

    The PSF comes from one of `design`, a `psf` file or a fitted `twin`. The `test` figures of `metrics.json` are
    returned. A stopped training resumes when it is called again. `progress.show` gets `CurvePoint`s.
    """
    obscured, source, out = Path(obscured), Path(source), Path(out)
    psf, twin = (Path(path) if path else None for path in (psf, twin))
    settings, progress = settings or ReconstructSettings(), progress or Progress()
    compute = find_compute(settings.precision)
    output = TrainingOutput(out, overwrite, (obscured, source, design, psf, twin), compute, MARKER)
    pairs = Pairs(open_set(obscured), open_set(source), allow_partial)
    training = ReconstructionTask(pairs, known_psf(pairs, design, psf, twin), settings, compute, progress)
    recipe = {**settings.model_dump(), **describe_set(pairs.obscured), **describe_set(pairs.source, "source")}
    with output.checkpoint_folder(recipe | {"psf": weights_digest(training.wiener)}) as checkpoints:
        loop = TrainingLoop(out.name, training, pairs.splits["train"], settings, checkpoints, compute, progress)
        loop.run()
        scores = training.scores(pairs.splits["test"])
        summary = _summary(pairs.obscured, scores) | {"best_epoch": loop.best_epoch, "settings": settings.model_dump()}
        progress.start(f"{out.name}: reconstructing", len(pairs.rows))

        def write_files(folder: Path) -> None:
            _write_images(folder, training, compute, progress)
            _write_figures(folder, training, summary, scores, loop.history, compute)

        output.write_result(summary, loop.history, write_files)
    return summary


def _summary(obscured: ImageSet, scores: Array) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        **dict(zip(SCORES, scores.mean(axis=0).tolist(), strict=True)),
        "test_images": len(scores),
        "set": str(obscured.path),
        **obscured.provenance.model_dump(include={"simulated_bench", "stand_in_design", "accepted"}),
    }


def _write_images(folder: Path, training: ReconstructionTask, compute: Compute, progress: Progress) -> None:
    pairs = training.pairs
    details = {"obscured": str(pairs.obscured.path), "source": str(pairs.source.path)}
    provenance = pairs.obscured.provenance.model_copy(
        update={"kind": "reconstruction", "lab": None, "details": details}
    )
    write_set(
        folder,
        pairs.rows,
        pairs.source.shape,
        provenance,
        pairs.read,
        lambda batch: training.stages(batch.images)[-1],
        compute,
        progress,
    )


@torch.no_grad()
def _write_figures(
    folder: Path,
    training: ReconstructionTask,
    summary: dict[str, Any],
    scores: Array,
    history: list[CurvePoint],
    compute: Compute,
) -> None:
    test = training.pairs.splits["test"]
    rows = [
        [training.pairs.rows[index]["id"], *row]
        for index, row in zip(test, np.round(scores.astype(float), 6), strict=True)
    ]
    write_table(folder / PAIRS, ["id", *SCORES], rows)
    save_tensors(folder / MODEL, training.model.state_dict(), {"reconstruction": summary["settings"]})
    examples = [
        as_stored(stage) for stage in training.stages(training.read(evenly_spaced(test, _EXAMPLES)).to(compute.device))
    ]
    write_reconstruction_report(folder, summary, history, examples)
