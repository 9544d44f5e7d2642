"""Weights and checkpoints on disk. They are safetensors files, which cannot run code as a pickle can."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically

FORMAT_VERSION = 1
MODEL = "model.safetensors"

Tensors = dict[str, Tensor]


def save_tensors(path: Path, tensors: Tensors, facts: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"labcapture": json.dumps({"version": FORMAT_VERSION, **facts})}
    write_atomically(path, safetensors.torch.save(plain, metadata))


def load_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    """The tensors, and the facts that `save_tensors` stored with them. Another program's file has no facts."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, so that the file is not left mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            facts = json.loads((file.metadata() or {}).get("labcapture", "{}"))
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        remedy = "A .pt or .pth file is a pickle and is never opened: convert it with safetensors.torch.save_file."
        raise InputError(f"{path} is not a whole safetensors file.", remedy) from error
    if facts.get("version", 1) > FORMAT_VERSION:
        cause = f"{path} has format version {facts['version']}, but this release reads up to {FORMAT_VERSION}."
        raise InputError(cause, "Install a newer labcapture.")
    return tensors, facts


def with_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
