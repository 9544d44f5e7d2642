"""Where a training runs: its device, its number format and, under `torchrun`, its part of each batch."""

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from labcapture.learning.settings import Precision
from labcapture_hardware.base.errors import LabError

T = TypeVar("T")

_TIMEOUT = timedelta(days=7)  # the other processes wait while the first process runs a study's capture


@dataclass(frozen=True)
class Compute:
    """`rank` is the number of this process, and `size` is the number of processes."""

    device: torch.device
    bfloat16: bool = False
    rank: int = 0
    size: int = 1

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


def find_compute(precision: Precision = "auto") -> Compute:
    """Use CUDA if it is available, else the CPU. Under `torchrun`, connect to the other processes."""
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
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
        with_nccl = device.type == "cuda" and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if with_nccl else "gloo", timeout=_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return Compute(device, bfloat16, distributed.get_rank(), distributed.get_world_size())
