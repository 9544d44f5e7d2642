"""Where a training runs: its device, its number format and, under `torchrun`, its part of each batch."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from labcapture.learning.settings import Precision
from labcapture.runtime.accelerator import check_accelerator
from labcapture_hardware.base.errors import LabError
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.progress import Progress

T = TypeVar("T")

_TIMEOUT = timedelta(days=7)  # the other processes wait while the first process runs a study's capture
_announced = ContextVar("announced", default=False)


@dataclass(frozen=True)
class Compute:
    """`rank` is the number of this process, and `size` is the number of processes."""

    device: torch.device
    bfloat16: bool = False
    rank: int = 0
    size: int = 1

    def __str__(self) -> str:
        name = f"GPU ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else "CPU"
        processes = f", {self.size} processes" if self.size > 1 else ""
        return f"{name}, {'bfloat16' if self.bfloat16 else 'float32'}{processes}"

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """A warning if an NVIDIA card goes unused. It concerns only the speed, so later results do not inherit it."""
        return () if self.device.type == "cuda" else carried([check_accelerator()])

    def autocast(self) -> torch.autocast:
        # bfloat16 has the range of float32, so the three gradients of co-design need no loss scaling.
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def shard(self, count: int) -> slice:
        """This process's part of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum_over_processes(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the processes, in one exchange."""
        if self.size == 1:
            return
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def run_once(self, work: Callable[[], T]) -> T:
        """Run `work` in the first process only. Every process waits for it, and gets its result or its error."""
        outcome: Any = None
        if self.rank == 0:
            try:
                outcome = work()
            except LabError as error:
                outcome = error
        result: T | LabError = self.gather(outcome)[0]
        if isinstance(result, LabError):
            raise result
        return result


@contextmanager
def announced_compute(precision: Precision, progress: Progress) -> Iterator[Compute]:
    """Find the device and tell the operator. The steps of a study or a co-design do not repeat this."""
    compute = find_compute(precision)
    if compute.rank == 0 and not _announced.get():
        for line in (f"Device: {compute}.", *map(str, compute.findings)):
            progress.note(line)
    token = _announced.set(True)
    try:
        yield compute
    finally:
        _announced.reset(token)


def find_compute(precision: Precision = "auto") -> Compute:
    """Use CUDA if it is available, else the CPU. Under `torchrun`, connect to the other processes."""
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True  # choosing kernels by their timing would change the result
        native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device = torch.device("cpu")
        features = torch.cpu.get_capabilities()
        native_bfloat16 = bool(features.get("avx512_bf16") or features.get("amx_bf16"))  # emulated, it is slower
    bfloat16 = native_bfloat16 and precision == "auto"
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Compute(device, bfloat16)
    if not distributed.is_initialized():
        # Python objects are sent through Gloo. Windows has no NCCL.
        if os.name == "nt":  # PyTorch's builds for it lack libuv
            os.environ.setdefault("USE_LIBUV", "0")
        with_nccl = device.type == "cuda" and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if with_nccl else "gloo", timeout=_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return Compute(device, bfloat16, distributed.get_rank(), distributed.get_world_size())
