"""`process`: convert a run's proved frames to an image set. The raw frames are only read."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from labcapture.capture.noise import image_noise, noise_curve
from labcapture.capture.recipes import PaperRecipe, Recipe, RedRecipe
from labcapture.capture.run import CALIBRATION, Run, RunSummary
from labcapture.capture.source import recorded_source
from labcapture.capture.storage import rejected, spare
from labcapture.capture.storage.blocks import FOLDER, read_pages, sample_pages, uncache_block
from labcapture.capture.storage.index import Block, Capture
from labcapture.data.content import Content
from labcapture.data.images_file import new_images, store_image
from labcapture.data.imageset import IMAGES, finish_set, set_folder
from labcapture.data.lab_record import FLAT_FILE, LabRecord
from labcapture.data.provenance import Provenance
from labcapture.runtime.parallel import map_in_threads
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress

_ILLUMINATION_CELLS = 16
_NOISE_FRAMES = 12
_RUN_FOLDERS = (FOLDER, CALIBRATION, spare.FOLDER, rejected.FOLDER)


@dataclass(frozen=True)
class Processed:
    """`findings` are those that the set carries."""

    path: Path
    run: RunSummary
    images: int
    findings: tuple[Finding, ...] = ()

    def __str__(self) -> str:
        text = f"{self.images:,} images in {self.path}{' (simulated bench)' if self.run.simulated else ''}."
        return "\n".join([*map(str, self.findings), text])


def process_run(
    run: Path | str,
    out: Path | str,
    *,
    recipe: Recipe = "red",
    halo: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Processed:
    """Convert a run's proved frames to a float16 set in the source's order and size. `halo` widens the crop."""
    progress = progress or Progress()
    if recipe not in ("red", "paper"):
        raise InputError(f"There is no recipe `{recipe}`.", "Use `red` or `paper`.")
    with Run(run) as opened:
        if any(Path(out).resolve().is_relative_to((opened.path / own).resolve()) for own in _RUN_FOLDERS):
            raise InputError(f"{out} is inside a folder of the run's raw frames or settings.", "Choose another folder.")
        # Blocks are listed first, so that a running capture cannot add rows without their frames.
        blocks = {block: opened.index.captures(block.number) for block in opened.index.blocks()}
        proved = sorted(capture.image for captures in blocks.values() for capture in captures)
        if not proved:
            raise LabError(f"{run} has no proved frames yet.", "Continue the capture.", "labcapture capture")
        ids = opened.proved_ids()
        columns, number_of = opened.columns([ids[image] for image in proved]), {ids[image]: image for image in proved}
        place = {number_of[name]: index for index, name in enumerate(columns["id"])}
        size_px = opened.calibration.geometry.image_px
        halo_px = (opened.calibration.halo_px or size_px // 8) if halo else 0
        convert = (RedRecipe if recipe == "red" else PaperRecipe)(opened, halo_px)
        summary = opened.summary(len(proved))
        origin, fingerprints, inherited = _source(opened)
        provenance = Provenance(
            kind="lab",
            design=opened.design,
            **opened.record.model_dump(include={"sample", "note", "dials_deg"}),
            simulated_bench=opened.record.simulated,
            accepted=opened.record.accepted,
            findings=carried(inherited, summary.findings, _left_out(len(proved) - len(place))),
            inputs=fingerprints,
            selected_from=opened.record.selected_from,
            lab=_lab_record(opened, recipe, halo_px, _noise(opened, blocks, convert)),
            details={
                "dataset": opened.record.dataset,
                "bench": opened.calibration.bench,
                "proved": f"{len(proved)} of {opened.record.images}",
            },
        )
        inputs, shape = [opened.path, Path(opened.record.dataset)], (len(place), size_px, size_px)
        # Caching all frames of a large run takes longer than converting them, and displaces the new images.
        is_large = sum(block.file_bytes for block in blocks) > psutil.virtual_memory().available / 2
        with (
            set_folder(Path(out), shape, np.float16, overwrite, inputs, "lab") as scratch,
            new_images(scratch / IMAGES, shape, np.float16) as images,
        ):

            def fill(block: Block) -> int:
                on_page = {capture.page: capture for capture in blocks[block] if capture.image in place}
                for page, pixels in enumerate(read_pages(opened.path, block, blocks[block])):
                    if capture := on_page.get(page):
                        store_image(images, place[capture.image], _in_float16(convert(pixels, capture)))
                if is_large:
                    uncache_block(opened.path, block)
                return len(on_page)

            progress.start("Processing", len(place))
            for count in map_in_threads(fill, blocks):
                progress.advance(count)
            _save_flat(scratch, opened, convert, halo_px)
            finish_set(scratch, columns, images, provenance, None if origin is None else origin[list(place)])
        return Processed(Path(out), summary, len(place), provenance.findings)


def _in_float16(image: Floats) -> Array:
    """Ten times faster than NumPy."""
    if hasattr(cv2, "convertFp16"):  # OpenCV 4 has no float16 arithmetic
        return np.asarray(cv2.convertFp16(image)).view(np.float16)
    return np.asarray(cv2.multiply(image, np.ones(1), dtype=cv2.CV_16F))


def _save_flat(folder: Path, run: Run, convert: RedRecipe | PaperRecipe, halo_px: int) -> None:
    """What is fixed on the sensor and still in the images, for a simulation to add."""
    gain, hot_spot = run.calibration.upright_flat(run.sequence.state, run.calibration.geometry.image_px, halo_px)
    left = {"hot_spot": hot_spot}
    if isinstance(convert, PaperRecipe):
        left |= {"gain": gain, "dark": convert.of_frames(np.rint(run.dark).astype(np.uint16), 1)}
    arrays: dict[str, Any] = {name: array for name, array in left.items() if array is not None}
    if arrays:
        np.savez(folder / FLAT_FILE, **arrays)


def _left_out(count: int) -> list[Finding]:
    detail = f"{count:,} proved images are left out, since their rows were deleted from the run's manifest."
    return [Finding("images-left-out", "warning", "Images", detail, value=count, unit="images")] if count else []


def _source(run: Run) -> tuple[Content | None, dict[str, str], tuple[Finding, ...]]:
    """The source's content, the inputs' fingerprints, and the source's findings that the run does not store."""
    if run.record.version > 1:
        return run.origin, run.record.inputs, ()
    with recorded_source(run) as source:
        if source is None:
            return None, {}, ()
        return source.images.origin, {"source": source.images.content.fingerprint}, source.findings


def _noise(
    run: Run, blocks: dict[Block, list[Capture]], convert: RedRecipe | PaperRecipe
) -> tuple[float, float] | None:
    """A live run's preflight measured the sensor's noise. Otherwise it is measured from some of the frames."""
    filled = [(block, captures) for block, captures in blocks.items() if captures]
    block, captures = filled[len(filled) // 2]
    captures = captures[: 3 if run.record.noise else _NOISE_FRAMES]
    pages = sample_pages(run.path, block, (capture.page for capture in captures))
    curve = run.record.noise or noise_curve(page[0::2, 0::2] for page in pages)
    black = (run.dark + captures[0].black_dn) * captures[0].frames_summed
    brightest = max(pages, key=lambda page: page[::8, ::8].mean())
    return image_noise(curve, partial(convert, capture=captures[0]), [np.rint(black).clip(0, 65535), brightest])


def _illumination(measured: Floats) -> tuple[tuple[float, ...], ...] | None:
    if not measured.size:
        return None
    cells = min(len(measured), _ILLUMINATION_CELLS)
    coarse = cv2.resize(measured.astype(np.float64), (cells, cells), interpolation=cv2.INTER_AREA)
    return tuple(map(tuple, np.round(coarse / coarse.mean(), 3).tolist()))


def _lab_record(run: Run, recipe: Recipe, halo_px: int, noise: tuple[float, float] | None) -> LabRecord:
    calibration, sequence = run.calibration, run.sequence
    match = calibration.psf_match if sequence.state == "obscured" else None
    response = calibration.response.get(sequence.dmd_mode)
    ssim, rmse = (run.noise_ceiling() if recipe == "red" and not halo_px else None) or (None, None)
    return LabRecord(
        run=str(run.path.resolve()),
        captured=run.record.created,
        sequence=sequence.name,
        state=sequence.state,
        dmd_mode=sequence.dmd_mode,
        inverse_curve=sequence.inverse_curve,
        recipe=recipe,
        source_px=calibration.geometry.image_px,
        halo_px=halo_px,
        red_samples_across=calibration.samples_across,
        psf_turn_deg=match.turn_deg if match else None,
        psf_mirrored=match.mirrored if match else None,
        psf_handedness=match.handedness if match else None,
        shift_px=match.shift_px if match else None,
        noise_ceiling_ssim=ssim,
        noise_ceiling_rmse=rmse,
        display_gamma=response.gamma if response else None,
        superposition_passed=calibration.superposition_passed,
        superposition_error=calibration.superposition_error,
        illumination=_illumination(calibration.illumination),
        shot_variance=noise[0] if noise else None,
        read_variance=noise[1] if noise else None,
    )
