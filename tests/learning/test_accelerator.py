import subprocess
import sys
from importlib.machinery import ModuleSpec

import pytest
import torch

from labcapture.learning.training.compute import announced_compute
from labcapture.runtime import accelerator
from learning.toys import Watcher


@pytest.fixture
def computer(monkeypatch, tmp_path):
    """A torch with this CUDA version, and a program in place of nvidia-smi."""

    def set_up(cuda, program):
        (tmp_path / "version.py").write_text(f"__version__ = '2.9.0'\ncuda = {cuda!r}", encoding="utf-8")
        spec, run = ModuleSpec("torch", None, origin=str(tmp_path / "__init__.py")), subprocess.run
        monkeypatch.setattr(accelerator, "find_spec", lambda _: spec)
        command = [sys.executable, "-S", "-c", program] if program else [tmp_path / "absent"]
        monkeypatch.setattr(subprocess, "run", lambda _, **options: run(command, **options))

    return set_up


@pytest.mark.parametrize(
    ("cuda", "program", "status"),
    [
        (None, "print('RTX 4090')", "warning"),
        ("13.0", "print('RTX 4090')", "ok"),
        (None, None, "ok"),
        (None, "print('No devices were found'); raise SystemExit(6)", "ok"),
    ],
)
def test_only_a_card_with_a_cpu_only_torch_gives_a_warning(computer, cuda, program, status):
    computer(cuda, program)
    assert accelerator.check_accelerator().status == status


def test_the_installed_build_is_read_as_torch_reports_it():
    assert accelerator.torch_build() == (torch.__version__, torch.version.cuda)


def test_training_names_its_device_once_with_the_advice(computer, monkeypatch):
    computer(None, "print('RTX 4090')")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    watcher = Watcher()
    with announced_compute("float32", watcher), announced_compute("float32", watcher):
        device, advice = watcher.notes
    assert device == "Device: CPU, float32."
    assert "RTX 4090" in advice
    assert "Get Started" in advice
