"""The training loop: batch order, learning rate, validation, the best model, checkpoints and stopping."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from labcapture.learning.history import CurvePoint, is_validation, write_history
from labcapture.learning.inputs.batches import Batch, BatchRng, read_ahead
from labcapture.learning.inputs.reader import Draw
from labcapture.learning.models.weights import Tensors, add_prefix, load_tensors, save_tensors, strip_prefix
from labcapture.learning.settings import Schedule
from labcapture.learning.training.compute import Compute
from labcapture.runtime.capture_lock import capture_is_on, wait_for_capture
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import Cancelled, InputError, LabError
from labcapture_hardware.base.progress import Progress

CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_EVERY_S = 60.0
_POINTS_PER_EPOCH = 10
_MAX_GRADIENT_NORM = 5.0


class TrainingTask(Protocol):
    """What the loop trains: the model, its data, its gradients and its validation."""

    @property
    def model(self) -> nn.Module: ...

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """Each model's trained parameters, with their peak learning rate."""

    @property
    def read(self) -> Callable[[Array, Draw], Tensor]: ...

    def prepare(self) -> None:
        """Initialise a new model. A resumed training skips this."""

    def gradients(self, batch: Batch) -> dict[str, Tensor]:
        """Set this process's part of each `.grad`, and return its part of each loss."""

    def validate(self) -> tuple[dict[str, float], tuple[float, ...]]:
        """Return the validation scores and a figure of merit. The last epoch with the highest merit is kept."""


class TrainingLoop:
    """Each step depends only on the seed and the step's number, so a resumed training gives the same result."""

    def __init__(
        self,
        name: str,
        task: TrainingTask,
        train: Array,
        schedule: Schedule,
        folder: Path,
        compute: Compute,
        progress: Progress,
    ) -> None:
        self._name, self._task, self._train, self._schedule = name, task, train, schedule
        self._folder, self._compute, self._progress = folder, compute, progress
        self._per_epoch = math.ceil(len(train) / schedule.batch_size)
        self._total = schedule.epochs * self._per_epoch
        if len(train) // self._per_epoch < compute.size:
            raise InputError(f"A batch is too small to split among {compute.size} processes.", "Raise the batch size.")
        self._groups = task.parameter_groups()
        self._step = 0
        self._best: Tensors = {}
        self._best_merit: tuple[float, ...] = ()
        self._losses: list[dict[str, Tensor]] = []
        self._saved_at = time.monotonic()
        self.best_epoch = 0
        self.history: list[CurvePoint] = []

    @cached_property
    def _optimiser(self) -> torch.optim.AdamW:
        """Making the first one takes over a second, which a training of 0 epochs need not spend."""
        return torch.optim.AdamW([{"params": group} for group, _ in self._groups], weight_decay=0.01, fused=True)

    def run(self) -> None:
        """Train to the end, and leave the model at its best epoch."""
        if not self._resume():
            self._progress.start(f"{self._name}: preparing")
            self._task.prepare()
            self._validate()
        self._progress.start(f"{self._name}: training", self._total, self._step)
        while self._step < self._total:
            for batch in self._rest_of_epoch():
                self._take_step(batch)
                self._between_steps()
            self._validate()
        if time.monotonic() - self._saved_at > CHECKPOINT_EVERY_S / 2:
            self._save()  # the test that follows can be stopped too
        self._task.model.load_state_dict(self._best)

    def _rest_of_epoch(self) -> Iterator[Batch]:
        compute, seed = self._compute, self._schedule.seed
        epoch, done = divmod(self._step, self._per_epoch)
        order = np.random.default_rng([seed, epoch]).permutation(self._train)
        batches = [np.sort(indices) for indices in np.array_split(order, self._per_epoch)[done:]]
        shards = [indices[compute.shard(len(indices))] for indices in batches]
        ahead = read_ahead(lambda shard: self._task.read(shard, (seed, epoch)), shards, compute)
        for indices, images in zip(batches, ahead, strict=True):
            rng = BatchRng.seeded(compute.device, len(indices), compute.shard(len(indices)), seed, self._step)
            yield Batch(indices, images, rng)

    def _take_step(self, batch: Batch) -> None:
        torch.manual_seed(self._schedule.seed + self._step)  # for a backbone with dropout
        self._optimiser.zero_grad()
        losses = self._task.gradients(batch)
        gradients = [p.grad for parameters, _ in self._groups for p in parameters if p.grad is not None]
        self._compute.sum_over_processes([*gradients, *losses.values()])
        warm_up = min(1.0, (self._step + 1) / (0.1 * self._total))
        cosine_decay = (1 + math.cos(math.pi * self._step / self._total)) / 2
        for group, (parameters, peak) in zip(self._optimiser.param_groups, self._groups, strict=True):
            nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
            group["lr"] = peak * warm_up * cosine_decay
        self._optimiser.step()
        self._step += 1
        self._losses.append(losses)
        if len(self._losses) * _POINTS_PER_EPOCH >= self._per_epoch or self._step % self._per_epoch == 0:
            totals = {name: float(sum(step[name] for step in self._losses)) for name in losses}
            self._record({f"train {name}": total / len(self._losses) for name, total in totals.items()})
            self._losses = []

    def _between_steps(self) -> None:
        progress = self._progress
        progress.done = self._step
        progress.changed()
        due = time.monotonic() - self._saved_at > CHECKPOINT_EVERY_S
        requests = self._compute.gather((progress.cancelled, due, capture_is_on()))
        stop, save, wait = (any(flags) for flags in zip(*requests, strict=True))
        if stop or save or wait:
            self._save()
        if stop:
            raise Cancelled(remedy="To resume the training, start it again with the same inputs and settings.")
        if wait:
            wait_for_capture(progress)

    def _validate(self) -> None:
        self._task.model.eval()
        values, merit = self._task.validate()
        self._record({f"val {name}": value for name, value in values.items()})
        if merit >= self._best_merit:
            self._best = {name: tensor.to("cpu", copy=True) for name, tensor in self._task.model.state_dict().items()}
            self._best_merit, self.best_epoch = merit, self._step // self._per_epoch
        self._compute.run_once(lambda: write_history(self._folder, self.history))
        self._task.model.train()

    def _record(self, values: dict[str, float]) -> None:
        if not all(map(math.isfinite, values.values())):
            raise LabError(f"The training of {self._name} diverged.", "Start again with a lower learning rate.")
        self.history.append(CurvePoint(self._name, self._step / self._per_epoch, values))
        self._progress.show(self.history[-1])

    def _save(self) -> None:
        tensors = add_prefix("model.", self._task.model.state_dict()) | add_prefix("best.", self._best)
        for number, state in self._optimiser.state_dict()["state"].items():
            tensors |= add_prefix(f"optimiser.{number}.", state)
        history = [asdict(point) for point in self.history]
        metadata = {"step": self._step, "merit": self._best_merit, "best_epoch": self.best_epoch, "history": history}
        self._compute.run_once(lambda: save_tensors(self._folder / CHECKPOINT, tensors, metadata))
        self._saved_at = time.monotonic()

    def _resume(self) -> bool:
        path = self._folder / CHECKPOINT
        if not self._compute.run_once(path.exists):
            return False
        tensors, metadata = load_tensors(path)
        self._task.model.load_state_dict(strip_prefix("model.", tensors))
        self._best = strip_prefix("best.", tensors)
        self._load_optimiser(strip_prefix("optimiser.", tensors))
        self._step, self._best_merit, self.best_epoch = (
            metadata["step"],
            tuple(metadata["merit"]),
            metadata["best_epoch"],
        )
        self.history = [CurvePoint(**point) for point in metadata["history"]]
        self._progress.note(f"Resuming {self._name} at step {self._step} of {self._total}.")
        for point in self.history:
            self._progress.show(point)
        self._task.model.train()
        if not any(map(is_validation, self.history[-1].values)) and self._step % self._per_epoch == 0:
            self._validate()
        return True

    def _load_optimiser(self, tensors: Tensors) -> None:
        state, parameters = self._optimiser.state_dict(), [p for group, _ in self._groups for p in group]
        for name, tensor in tensors.items():
            number, key = name.split(".")
            # The fused step reads memory in order, so moments need their parameter's channels-last layout.
            moment = torch.empty_like(parameters[int(number)]).copy_(tensor) if tensor.ndim else tensor
            state["state"].setdefault(int(number), {})[key] = moment
        self._optimiser.load_state_dict(state)


def set_gradients(loss: Tensor, parameters: Sequence[nn.Parameter], keep_graph: bool = False) -> None:
    """Back-propagate `loss` into these parameters only."""
    torch.autograd.backward(loss, inputs=list(parameters), retain_graph=keep_graph)
