"""A live demonstration: a photograph beside its capture, its restoration, and what the classifiers make of them."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter, sleep

import cv2
import numpy as np
import torch

from labcapture.calibrate import named_sample, predicted_psf
from labcapture.data.imageset import ImageSet, open_set
from labcapture.data.pixels import resize, to_dmd_grey, to_grey
from labcapture.learning.inputs.loader import MEAN_LEVEL
from labcapture.learning.models.classifier import LABEL
from labcapture.learning.predict import TrainedModel, load_model
from labcapture.learning.shown import DemoChoice, DemoFrame, Guess
from labcapture.optics.wiener import Wiener
from labcapture_calibration.ensure import ensure_calibrated
from labcapture_calibration.probing.probe import Probe, View
from labcapture_calibration.recognition import recognise_sample
from labcapture_calibration.record import Calibration
from labcapture_hardware.base.arrays import Floats, Words
from labcapture_hardware.base.errors import DeviceLost, FrameDamaged, FrameTimeout, InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.bench import Bench

_TUNING_IMAGES, _LEVEL_IMAGES, _FLAT_FRAMES = 3, 64, 4
_MAX_FPS = 30
_MAX_FAULTS = 10  # in a row


def demonstrate(
    dataset: Path | str,
    bench: Bench,
    choice: DemoChoice | None = None,
    *,
    task_model: Path | str | None = None,
    attacker_model: Path | str | None = None,
    sample: str | None = None,
    progress: Progress | None = None,
) -> Generator[DemoFrame, None, None]:
    """Show an image of the set on an open bench, and yield a `DemoFrame` for each frame until the caller stops.

    Any thread may change `choice` meanwhile. The obscured state is calibrated first if necessary. No frame is stored
    or proved. `sample` is as in `capture`.
    """
    choice, progress = choice or DemoChoice(), progress or Progress()
    given = {"person": task_model, "attacker": attacker_model}
    models = {task: _model_for(task, path) for task, path in given.items() if path}
    with open_set(dataset) as images:
        images.check_depth()
        row = choice.row_in(images.ids)
        predicted = {model.classifier.card.column for model in models.values()} or {LABEL}
        columns = [texts for name, texts in images.columns.items() if name in predicted]
        with (
            Probe(bench, _calibrated(bench, sample, progress), progress) as probe,
            _one_core_each(len(models)) as pool,
        ):
            progress.start("Preparing the demonstration")
            camera, times_s = _Camera(probe, images), deque([perf_counter()], 20)
            progress.start("Demonstrating")
            capture = camera.take(row)
            while True:
                restored, shown = camera.wiener(capture[None])[0].clip(0, 1), row
                seen = torch.from_numpy(camera.gain * (restored if choice.restored else capture))[None]
                guesses = {task: pool.submit(_guess, model, seen) for task, model in models.items()}
                try:
                    row = choice.row_in(images.ids)
                except InputError as error:  # a mistyped id does not end the demonstration
                    progress.note(error.cause)
                    choice.image = row
                last, capture = capture, camera.take(row)  # while the networks work on the last one
                found = {task: guess.result() for task, guess in guesses.items()}
                sleep(max(times_s[-1] + 1 / _MAX_FPS - perf_counter(), 0))
                times_s.append(perf_counter())
                yield DemoFrame(
                    row=shown,
                    id=images.ids[shown],
                    label=", ".join(filter(None, (texts[shown] for texts in columns))),
                    source=camera.source(shown),
                    capture=last,
                    restored=restored,
                    task=found.get("person"),
                    attacker=found.get("attacker"),
                    frames_per_s=(len(times_s) - 1) / (times_s[-1] - times_s[0]),
                    findings=probe.calibration.findings("obscured", "video"),
                )
                progress.check()


class _Camera:
    """Upright frames at the brightness of their sources, which are shown in proportion to their values."""

    def __init__(self, probe: Probe, images: ImageSet) -> None:
        calibration = probe.calibration
        self._probe, self._images, self._row = probe, images, -1
        self._view = View(calibration.roi, calibration.light["obscured"].exposure_periods)
        self._levels = calibration.response["video"].inverse.astype(np.float32) / 255
        self._rectify = calibration.rectifier(calibration.roi)
        self._black, white = (
            np.mean([self._upright(one) for one in probe.mosaics(self._view, flat, _FLAT_FRAMES)], axis=0)
            for flat in (probe.black, probe.white)
        )
        self._white = float(cv2.blur(white - self._black, (9, 9)).max())
        rows = np.unique(np.linspace(0, len(images) - 1, _LEVEL_IMAGES).astype(int)).tolist()
        level = np.mean([self.source(row).mean() for row in rows]) * (white - self._black).mean() / self._white
        self.gain = MEAN_LEVEL / max(float(level), 1e-3)  # as in training
        tuning = rows[:: -(-len(rows) // _TUNING_IMAGES)]
        self.wiener = Wiener(calibration.psf, white.shape)
        self.wiener.tune(*(np.array([[read(row)] for row in tuning]) for read in (self.take, self.source)))

    def source(self, row: int) -> Floats:
        return resize(to_grey(self._images.finite(row)), self._probe.size_px, self._probe.size_px)

    def take(self, row: int) -> Floats:
        probe, faults = self._probe, 0
        while True:
            try:
                if row != self._row:
                    probe.show(self._levels[to_dmd_grey(self.source(row))])
                    self._row = row
                mosaic = probe.expose(self._view)
                probe.bench.dmd.check()  # a frame with no video would look private
                return np.asarray((self._upright(mosaic) - self._black) / self._white)
            except (FrameTimeout, FrameDamaged, DeviceLost) as fault:
                self._row, faults = -1, faults + 1
                if faults == _MAX_FAULTS:
                    raise
                probe.recover_from(fault)

    def _upright(self, mosaic: Words) -> Floats:
        calibration = self._probe.calibration
        return self._rectify(calibration.linear(calibration.sites(mosaic)))


def _calibrated(bench: Bench, sample: str | None, progress: Progress) -> Calibration:
    """A leak is part of what the demonstration shows, so it does not stop it."""
    if bench.config.samples:
        bench = replace(bench, sample=named_sample(bench.config, sample))
        bench = replace(bench, sample=recognise_sample(bench, progress)[0])
    predicted = predicted_psf(bench.config, bench.sample)
    return ensure_calibrated(bench, "obscured", "video", accept=["leak"], predicted_psf=predicted, progress=progress)


def _model_for(task: str, path: Path | str) -> TrainedModel:
    model = load_model(path)
    if model.classifier.card.task != task:
        raise InputError(f"{path} is not {'a task model' if task == 'person' else 'an attacker'}.")
    model.gain = 1.0
    model.classifier.on_device(torch.device("cpu"))
    return model


@contextmanager
def _one_core_each(models: int) -> Iterator[ThreadPoolExecutor]:
    """For single images, networks side by side are faster than each on all cores."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(2, "classifier", torch.set_num_threads, (max(threads // max(models, 1), 1),)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


@torch.inference_mode()
def _guess(model: TrainedModel, images: torch.Tensor) -> Guess:
    """The task's probability of its class, or the attacker's best class."""
    probabilities = model(images)[0].softmax(0)
    best = 1 if model.classifier.card.task == "person" else int(probabilities.argmax())
    return Guess(model.classes[best], float(probabilities[best]))
