"""The attacker who knows the PSF and has pairs to learn from: Wiener deconvolution, and a U-Net after it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.compare.ssim_torch import ssim
from labcapture.data.imageset import MARKER, ImageSet, open_set
from labcapture.learning.history import CurvePoint, write_history
from labcapture.learning.inputs.batches import Batch, as_stored, evenly, map_batches
from labcapture.learning.inputs.reconstruction_pairs import Pairs, known_psf
from labcapture.learning.inputs.set_writer import write_set
from labcapture.learning.models.unet import UNet
from labcapture.learning.models.weights import FORMAT_VERSION, MODEL, save_tensors
from labcapture.learning.reports.training import write_reconstruction_report
from labcapture.learning.settings import ReconstructSettings
from labcapture.learning.training.device import World, find_world
from labcapture.learning.training.loop import Loop, set_gradients
from labcapture.learning.training.work_folder import METRICS, describe_set, weights_digest, workspace, write_json
from labcapture.optics.wiener import Wiener
from labcapture.runtime.results import refuse_existing_folder, result_folder
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.tables import write_table

PAIRS = "pairs.csv"
SCORES = ("ssim", "rmse", "wiener_ssim", "wiener_rmse", "obscured_ssim", "obscured_rmse")
_TUNING_IMAGES = 24
_EXAMPLES = 6
_SSIM_WEIGHT = 0.25


class ReconstructionLesson:
    """A batch holds the captures' channels, then their sources'."""

    def __init__(
        self, pairs: Pairs, psf: Tensor, settings: ReconstructSettings, world: World, progress: Progress
    ) -> None:
        torch.manual_seed(settings.seed)
        shape = pairs.source.shape
        self.wiener = Wiener(psf, shape).to(world.device)
        self.unet = UNet(3 if len(shape) == 3 else 1, settings.width).to(world.device)
        self.model = nn.ModuleDict({"wiener": self.wiener, "unet": self.unet})
        self.pairs, self.read = pairs, pairs.read
        self._settings, self._world, self._progress = settings, world, progress

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(list(self.unet.parameters()), self._settings.learning_rate)]

    def prepare(self) -> None:
        sample = self.read(evenly(self.pairs.splits["train"], _TUNING_IMAGES)).to(self._world.device)
        self.wiener.tune(*sample.chunk(2, dim=1))

    def stages(self, both: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The source, the capture at the source's level, Wiener's estimate, and the network's."""
        captures, sources = both.chunk(2, dim=1)
        estimate, levelled = self.wiener(captures), captures * self.wiener.tuning[1] + self.wiener.tuning[2]
        with self._world.autocast():
            return sources, levelled, estimate, self.unet(estimate, levelled)

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        sources, *_, found = self.stages(batch.images)
        loss = batch.share * ((found - sources).abs().mean() + _SSIM_WEIGHT * (1 - ssim(found, sources).mean()))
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

        return map_batches(of_batch, self.read, indices, self._settings.batch_size, self._world, self._progress).numpy()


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
    world = find_world(settings.precision)
    inputs = [Path(path) for path in (obscured, source, design, psf, twin) if path]
    refuse_existing_folder(out, MARKER, overwrite, inputs)
    pairs = Pairs(open_set(obscured), open_set(source), allow_partial)
    lesson = ReconstructionLesson(pairs, known_psf(pairs, design, psf, twin), settings, world, progress)
    recipe = {**settings.model_dump(), **describe_set(pairs.obscured), **describe_set(pairs.source, "source")}
    with workspace(out, MARKER, recipe | {"psf": weights_digest(lesson.wiener)}, world, overwrite, inputs) as work:
        loop = Loop(out.name, lesson, pairs.splits["train"], settings, work, world, progress)
        loop.run()
        scores = lesson.scores(pairs.splits["test"])
        summary = _summary(pairs.obscured, scores) | {"best_epoch": loop.best_epoch, "settings": settings.model_dump()}
        progress.start(f"{out.name}: reconstructing", len(pairs.rows))

        def write() -> None:
            with result_folder(out, MARKER, overwrite) as folder:
                _write_images(folder, lesson, world, progress)
                _write_figures(folder, lesson, summary, scores, loop.history, world)

        world.once(write)
    return summary


def _summary(obscured: ImageSet, scores: Array) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        **dict(zip(SCORES, scores.mean(axis=0).tolist(), strict=True)),
        "test_images": len(scores),
        "set": str(obscured.path),
        **obscured.provenance.model_dump(include={"simulated_bench", "stand_in_design", "accepted"}),
    }


def _write_images(folder: Path, lesson: ReconstructionLesson, world: World, progress: Progress) -> None:
    pairs = lesson.pairs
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
        lambda batch: lesson.stages(batch.images)[-1],
        world,
        progress,
    )


@torch.no_grad()
def _write_figures(
    folder: Path,
    lesson: ReconstructionLesson,
    summary: dict[str, Any],
    scores: Array,
    history: list[CurvePoint],
    world: World,
) -> None:
    test = lesson.pairs.splits["test"]
    rows = [
        [lesson.pairs.rows[index]["id"], *row]
        for index, row in zip(test, np.round(scores.astype(float), 6), strict=True)
    ]
    write_table(folder / PAIRS, ["id", *SCORES], rows)
    save_tensors(folder / MODEL, lesson.model.state_dict(), {"reconstruction": summary["settings"]})
    write_history(folder, history)
    examples = [as_stored(stage) for stage in lesson.stages(lesson.read(evenly(test, _EXAMPLES)).to(world.device))]
    write_reconstruction_report(folder, summary, history, examples)
    write_json(folder / METRICS, summary)
