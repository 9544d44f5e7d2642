"""The reconstruction attack, with a known PSF and training pairs: Wiener deconvolution followed by a U-Net."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.compare.ssim_torch import ssim
from labcapture.data.imageset import MARKER, open_set
from labcapture.learning.inputs.batches import Batch, as_stored, evenly_spaced, map_batches
from labcapture.learning.inputs.reconstruction_pairs import ReconstructionPairs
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
    """A batch contains the captures' channels, then their sources'."""

    def __init__(
        self,
        pairs: ReconstructionPairs,
        psf: Tensor,
        settings: ReconstructSettings,
        compute: Compute,
        progress: Progress,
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
        """The source, the capture scaled to the source's level, the Wiener estimate, and the U-Net's estimate."""
        captures, sources = both.chunk(2, dim=1)
        estimate, scaled = self.wiener(captures), captures * self.wiener.tuning[1] + self.wiener.tuning[2]
        with self._compute.autocast():
            return sources, scaled, estimate, self.unet(estimate, scaled)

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

        batch_size = self._settings.batch_size
        return map_batches(of_batch, self.read, indices, batch_size, self._compute, self._progress).numpy()

    def write_images(self, folder: Path) -> None:
        def reconstructed(batch: Batch) -> Tensor:
            return self.stages(batch.images)[-1]

        obscured, source, rows = self.pairs.obscured, self.pairs.source, self.pairs.rows
        details = {"obscured": str(obscured.path), "source": str(source.path)}
        provenance = obscured.provenance.model_copy(update={"kind": "reconstruction", "lab": None, "details": details})
        write_set(folder, rows, source.shape, provenance, self.read, reconstructed, self._compute, self._progress)


def train_reconstruction(
    obscured: Path | str,
    source: Path | str,
    out: Path | str,
    settings: ReconstructSettings | None = None,
    *,
    design: str | Path | None = None,
    psf: Path | str | None = None,
    twin: Path | str | None = None,
    psf_upright: bool = False,
    allow_partial: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Train a network to restore the sharp images, and write every image's reconstruction as the set `out`.

    The PSF comes from one of `design`, a `psf` file or a fitted `twin`, and is oriented as in `simulate_set` with
    `like=obscured`. Returns the test scores. Call it again to resume. `progress.show` gets `CurvePoint`s.
    """
    obscured, source, out = Path(obscured), Path(source), Path(out)
    settings, progress = settings or ReconstructSettings(), progress or Progress()
    compute = find_compute(settings.precision)
    output = TrainingOutput(out, overwrite, (obscured, source, design, psf, twin), compute, MARKER)
    pairs = ReconstructionPairs(open_set(obscured), open_set(source), allow_partial)
    task = ReconstructionTask(pairs, pairs.psf(design, psf, twin, psf_upright), settings, compute, progress)
    recipe = {**settings.model_dump(), **describe_set(pairs.obscured), **describe_set(pairs.source, "source")}
    with output.checkpoint_folder(recipe | {"psf": weights_digest(task.wiener)}) as checkpoints:
        loop = TrainingLoop(out.name, task, pairs.splits["train"], settings, checkpoints, compute, progress)
        loop.run()
        test = pairs.splits["test"]
        scores = task.scores(test)
        summary = {
            "version": FORMAT_VERSION,
            **dict(zip(SCORES, scores.mean(axis=0).tolist(), strict=True)),
            "test_images": len(scores),
            "set": str(pairs.obscured.path),
            **pairs.obscured.provenance.model_dump(include={"simulated_bench", "stand_in_design", "accepted"}),
            "best_epoch": loop.best_epoch,
            "settings": settings.model_dump(),
        }
        progress.start(f"{out.name}: reconstructing", len(pairs.rows))

        def write_files(folder: Path) -> None:
            task.write_images(folder)
            rows = zip(test, np.round(scores.astype(float), 6), strict=True)
            write_table(folder / PAIRS, ["id", *SCORES], [[pairs.rows[index]["id"], *row] for index, row in rows])
            save_tensors(folder / MODEL, task.model.state_dict(), {"reconstruction": summary["settings"]})
            with torch.no_grad():
                examples = task.stages(pairs.read(evenly_spaced(test, _EXAMPLES)).to(compute.device))
            write_reconstruction_report(folder, summary, loop.history, [as_stored(stage) for stage in examples])

        output.write_result(summary, loop.history, write_files)
    return summary
