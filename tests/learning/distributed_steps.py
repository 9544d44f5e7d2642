"""Run alone or under torchrun: a few steps of each training, on batches that two processes cannot split evenly."""

import sys
from pathlib import Path

import torch

from labcapture.learning.classifier import train_classifier
from labcapture.learning.codesign import train_codesign
from labcapture.learning.models.weights import save_tensors
from labcapture.learning.reconstruct import train_reconstruction
from labcapture.learning.settings import ClassifierSettings, CodesignSettings, ReconstructSettings
from labcapture.learning.training import loop


def train_all(root, out):
    """Return each training's summed gradients at its first step, and its weights after its last."""
    kept, step = {}, torch.optim.AdamW.step

    def recording_step(optimiser):
        for number, group in enumerate(optimiser.param_groups):
            kept.setdefault(f"{name} {number} gradient", torch.cat([p.grad.flatten() for p in group["params"]]))
            kept.setdefault(f"{name} {number} start", torch.cat([p.detach().flatten() for p in group["params"]]))
        step(optimiser)
        for number, group in enumerate(optimiser.param_groups):
            kept[f"{name} {number} end"] = torch.cat([p.detach().flatten() for p in group["params"]])

    shared = {"batch_size": 11, "epochs": 1, "precision": "float32"}
    torch.optim.AdamW.step = recording_step
    try:
        name = "classifier"
        settings = ClassifierSettings(**shared, task="attacker", backbone="tiny")
        train_classifier(root / "set", out / name, settings)
        name = "codesign"
        models = {"task_model": root / "person", "attacker_model": root / "attacker"}
        train_codesign(root / "set", out / name, CodesignSettings(**shared, start_rad=0.1), **models)
        name = "reconstruct"
        train_reconstruction(
            out.parent / "blurred",
            root / "set",
            out / name,
            ReconstructSettings(**shared, width=4),
            psf=out.parent / "psf.npy",
        )
    finally:
        torch.optim.AdamW.step = step
    return kept


if __name__ == "__main__":
    loop.CHECKPOINT_EVERY_S = 0
    source, folder = map(Path, sys.argv[1:])
    results = train_all(source, folder)
    save_tensors(folder / f"rank{torch.distributed.get_rank()}.safetensors", results, {})
