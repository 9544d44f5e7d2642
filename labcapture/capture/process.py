"""`process`: convert a run's proved frames to an image set. The raw frames are only read."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from labcapture.capture.recipes import PaperRecipe, Recipe, RedRecipe
from labcapture.capture.run import Run, RunSummary
from labcapture.capture.storage.blocks import FOLDER, read_block
from labcapture.capture.storage.index import Block
from labcapture.data.imageset import create_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.provenance import Provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.progress import Progress


@dataclass(frozen=True)
class Processed:
    path: Path
    run: RunSummary

    def __str__(self) -> str:
        left_out = self.run.expected - self.run.proved
        text = f"{self.run.proved:,} images in {self.path}{' (simulated bench)' if self.run.simulated else ''}."
        incomplete = f" The run is incomplete: {left_out:,} have no proved frame and are left out."
        return text + incomplete if left_out else text


def process_run(
    run: Path | str,
    out: Path | str,
    *,
    recipe: Recipe = "red",
    halo: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Processed:
    """Convert a run's proved frames to a uint16 set in the source's order and size. `halo` widens the crop."""
    progress = progress or Progress()
    if recipe not in ("red", "paper"):
        raise InputError(f"There is no recipe `{recipe}`.", "Use `red` or `paper`.")
    with Run(run) as opened:
        if Path(out).resolve().is_relative_to((opened.path / FOLDER).resolve()):
            raise InputError(f"{out} is inside the folder of the run's raw frames.", "Choose another folder.")
        # Blocks are listed first, so that a running capture cannot add rows without their frames.
        blocks = {block: opened.index.captures(block.number) for block in opened.index.blocks()}
        proved = sorted(capture.image for captures in blocks.values() for capture in captures)
        if not proved:
            raise LabError(f"{run} has no proved frames yet.", "Continue the capture.", "labcapture capture")
        manifest, place = opened.manifest(), {image: index for index, image in enumerate(proved)}
        size_px = opened.calibration.geometry.image_px
        halo_px = (opened.calibration.halo_px or size_px // 8) if halo else 0
        convert = (RedRecipe if recipe == "red" else PaperRecipe)(opened, size_px, halo_px)
        rows, provenance = [manifest[image] for image in proved], _provenance(opened, recipe, halo_px, len(proved))
        with create_set(Path(out), rows, (size_px, size_px), np.uint16, provenance, overwrite, [opened.path]) as images:

            def fill(block: Block) -> int:
                pages = read_block(opened.path, block)
                for capture in blocks[block]:
                    unit = convert(pages[capture.page], capture)
                    cv2.multiply(unit, 65535, images[place[capture.image]], dtype=cv2.CV_16U)  # rounds and clips
                return len(blocks[block])

            progress.start("Processing", len(proved))
            for count in map_in_threads(fill, blocks):
                progress.advance(count)
        return Processed(Path(out), replace(opened.summary(), proved=len(proved)))


def _provenance(run: Run, recipe: Recipe, halo_px: int, proved: int) -> Provenance:
    calibration, sequence = run.calibration, run.sequence
    match = calibration.psf_match if sequence.state == "obscured" else None
    response = calibration.response.get(sequence.dmd_mode)
    ssim, rmse = (run.noise_ceiling() if recipe == "red" and not halo_px else None) or (None, None)
    lab = LabRecord(
        run=str(run.path.resolve()),
        sequence=sequence.name,
        state=sequence.state,
        dmd_mode=sequence.dmd_mode,
        inverse_curve=sequence.inverse_curve,
        recipe=recipe,
        source_px=calibration.geometry.image_px,
        halo_px=halo_px,
        red_samples_across=calibration.geometry.red_samples_across,
        psf_turn_deg=match.turn_deg if match else None,
        psf_mirrored=match.mirrored if match else None,
        psf_handedness=match.handedness if match else None,
        shift_px=match.shift_px if match else None,
        noise_ceiling_ssim=ssim,
        noise_ceiling_rmse=rmse,
        display_gamma=response.gamma if response else None,
        superposition_passed=calibration.superposition_passed,
        superposition_error=calibration.superposition_error,
    )
    details = {"dataset": run.record.dataset, "bench": calibration.bench, "proved": f"{proved} of {run.record.images}"}
    accepted = run.record.accepted
    return Provenance(kind="lab", simulated_bench=run.record.simulated, accepted=accepted, lab=lab, details=details)
