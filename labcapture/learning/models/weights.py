"""Weights and checkpoints on disk. They are safetensors files, which, unlike pickles, cannot run code."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from labcapture.learning.result import FORMAT_VERSION, refuse_newer
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically

MODEL = "model.safetensors"

Tensors = dict[str, Tensor]


def save_tensors(path: Path, tensors: Tensors, metadata: dict[str, Any]) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {"labcapture": json.dumps({"version": FORMAT_VERSION, **metadata})}
    write_atomically(path, safetensors.torch.save(on_cpu, header))


def load_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    """The tensors, and the metadata that `save_tensors` stored with them. It is empty for another program's file."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, so that the file is not left mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = json.loads((file.metadata() or {}).get("labcapture", "{}"))
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        remedy = "A .pt or .pth file is a pickle and is never opened: convert it with safetensors.torch.save_file."
        raise InputError(f"{path} is not a complete safetensors file.", remedy) from error
    refuse_newer(path, metadata)
    return tensors, metadata


def add_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def strip_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
