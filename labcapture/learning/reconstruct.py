"""The reconstruction attack, with a known PSF and training pairs: Wiener deconvolution followed by a U-Net."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.compare.ssim_torch import ssim
from labcapture.data.imageset import open_set
from labcapture.data.provenance import Provenance
from labcapture.learning.history import CurvePoint
from labcapture.learning.inputs.batches import Batch, as_stored, evenly_spaced, map_batches
from labcapture.learning.inputs.reader import ImageReader
from labcapture.learning.inputs.reconstruction_pairs import ReconstructionPairs
from labcapture.learning.inputs.set_writer import write_set
from labcapture.learning.models.unet import UNet
from labcapture.learning.models.weights import MODEL, save_tensors
from labcapture.learning.reports.training import write_reconstruction_report
from labcapture.learning.result import TrainingResult, new_result
from labcapture.learning.settings import ReconstructSettings
from labcapture.learning.training.compute import Compute, announced_compute
from labcapture.learning.training.loop import TrainingLoop, set_gradients
from labcapture.learning.training.output import TrainingOutput, describe_set
from labcapture.learning.training.own_files import PAIRS
from labcapture.optics.fingerprints import array_fingerprint
from labcapture.optics.wiener import Wiener
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table

SCORES = ("ssim", "rmse", "wiener_ssim", "wiener_rmse", "obscured_ssim", "obscured_rmse")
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
        self.wiener = Wiener(psf.numpy(), shape)
        stored = nn.Module()  # its buffers share the filter's memory, so a checkpoint restores the filter
        stored.register_buffer("transfer", torch.view_as_real(torch.from_numpy(self.wiener.transfer)))
        stored.register_buffer("tuning", torch.from_numpy(self.wiener.tuning))
        self.unet = UNet(3 if len(shape) == 3 else 1, settings.width).to(compute.device)
        self.model = nn.ModuleDict({"wiener": stored, "unet": self.unet})
        self.pairs, self.read = pairs, pairs.read
        self._settings, self._compute, self._progress = settings, compute, progress

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(list(self.unet.parameters()), self._settings.learning_rate)]

    def prepare(self) -> None:
        self.pairs.tune(self.wiener)

    def stages(self, both: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The source, the capture scaled to the source's level, the Wiener estimate, and the U-Net's estimate."""
        captures, sources = both.chunk(2, dim=1)
        on_cpu = captures.cpu().numpy()
        estimate, scaled = (torch.from_numpy(f(on_cpu)).to(both) for f in (self.wiener, self.wiener.at_source_level))
        if not self._settings.epochs:  # an untrained U-Net changes nothing
            return sources, scaled, estimate, estimate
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

    def write_images(self, folder: Path, provenance: Provenance) -> None:
        def reconstructed(batch: Batch) -> Tensor:
            return self.stages(batch.images)[-1].clamp(0, 1)  # as they are scored

        rows, shape, origin = self.pairs.rows, self.pairs.source.shape, self.pairs.origin
        write_set(folder, rows, shape, provenance, origin, self.read, reconstructed, self._compute, self._progress)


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
    noise: bool = True,
    allow_partial: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TrainingResult:
    """Train a network to restore the sharp images, and write every image's reconstruction as the set `out`.

    The PSF comes from one of `design`, a `psf` file or a fitted `twin`, and is oriented as in `simulate_set` with
    `like=obscured`. A noise-free simulated set gets the sensor's noise, unless `noise` is False.
    Returns the test scores. Call it again to resume. `progress.show` gets `CurvePoint`s.
    """
    out, settings, progress = Path(out), settings or ReconstructSettings(), progress or Progress()
    with (
        open_set(obscured) as captures,
        open_set(source) as sources,
        announced_compute(settings.precision, progress) as compute,
    ):
        output = TrainingOutput(out, "reconstruction", overwrite, (obscured, source, design, psf, twin), compute)
        pairs = ReconstructionPairs(captures, sources, allow_partial)
        optics = pairs.optics(design, psf, twin, psf_upright)
        kernel = pairs.psf(optics)
        task = ReconstructionTask(pairs, kernel, settings, compute, progress)
        recipe = {**settings.model_dump(), **describe_set(captures), **describe_set(sources, "source")}
        recipe |= {"psf": array_fingerprint(kernel.numpy()), "noise": ImageReader(captures, noise).describe_noise()}
        with output.checkpoint_folder(recipe) as checkpoints:
            pairs.read_obscured = ImageReader(captures, noise and not output.resumes_version_1)
            provenance = pairs.provenance(optics, kernel)
            loop = TrainingLoop(out.name, task, pairs.splits["train"], settings, checkpoints, compute, progress)
            transfer = task.wiener.transfer.copy()
            loop.run()
            if not np.allclose(transfer, task.wiener.transfer, atol=1e-4):  # version 1 has it only in its checkpoint
                raise InputError(f"{checkpoints} was started with another PSF.", "Use that PSF, or delete the folder.")
            scores = task.scores(pairs.splits["test"])
            values = {
                **dict(zip(SCORES, scores.mean(axis=0).tolist(), strict=True)),
                "test_images": len(scores),
                "set": str(captures.path),
                "noise": pairs.read_obscured.describe_noise(),
                "best_epoch": loop.best_epoch,
                "settings": settings.model_dump(),
            }
            summary = new_result("reconstruction", provenance, compute, values)
            progress.start(f"{out.name}: reconstructing", len(pairs.rows))
            output.write_result(
                summary, loop.history, partial(_write_files, task, provenance, summary, scores, loop.history)
            )
    return summary


@torch.no_grad()
def _write_files(
    task: ReconstructionTask,
    provenance: Provenance,
    summary: TrainingResult,
    scores: Array,
    history: list[CurvePoint],
    folder: Path,
) -> None:
    pairs, test = task.pairs, task.pairs.splits["test"]
    task.write_images(folder, provenance)
    rows = zip(test, np.round(scores.astype(float), 6), strict=True)
    write_table(folder / PAIRS, ["id", *SCORES], [[pairs.rows[index]["id"], *row] for index, row in rows])
    save_tensors(folder / MODEL, task.model.state_dict(), {"reconstruction": summary["settings"]})
    examples = task.stages(pairs.read(evenly_spaced(test, _EXAMPLES)).to(task.unet.correction.weight.device))
    write_reconstruction_report(folder, summary, history, [as_stored(stage) for stage in examples])
