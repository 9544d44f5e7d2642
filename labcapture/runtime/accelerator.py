"""Whether training can use this computer's NVIDIA card. This module never imports torch, which takes seconds."""

import runpy
import subprocess
from importlib.util import find_spec
from pathlib import Path

from labcapture_hardware.base.findings import Finding

_CODE, _TITLE = "accelerator", "Training device"
_TIMEOUT_S = 10


def check_accelerator() -> Finding:
    """A warning if there is an NVIDIA card and torch was built without CUDA."""
    build = torch_build()
    if build is None:
        return Finding(_CODE, "skipped", _TITLE, "PyTorch is not installed.")
    version, cuda = build
    cards = ", ".join(nvidia_cards())
    if not cards:
        return Finding(_CODE, "ok", _TITLE, f"PyTorch {version}. No NVIDIA card was found.")
    if cuda:
        return Finding(_CODE, "ok", _TITLE, f"{cards}, and PyTorch {version} with CUDA {cuda}.")
    detail = (
        f"This computer has an NVIDIA card ({cards}), but PyTorch {version} was built without CUDA, so cannot use it."
    )
    remedy = (
        "Uninstall torch and torchvision, then install both with the command that PyTorch's Get Started page gives "
        "for this operating system and CUDA. Use the Python environment that labcapture is installed in."
    )
    return Finding(_CODE, "warning", _TITLE, detail, remedy)


def torch_build() -> tuple[str, str | None] | None:
    """The version of torch and of its CUDA. A CPU-only wheel's metadata need not say so, but its `version.py` does."""
    spec = find_spec("torch")
    if spec is None or spec.origin is None or not (file := Path(spec.origin).with_name("version.py")).is_file():
        return None
    values = runpy.run_path(str(file))
    return values["__version__"], values.get("cuda")


def nvidia_cards() -> list[str]:
    """The cards' names, from the program that NVIDIA's driver installs on Windows and Linux."""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, check=True, timeout=_TIMEOUT_S, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError):
        return []
    return list(dict.fromkeys(filter(None, map(str.strip, listed.stdout.decode(errors="replace").splitlines()))))
