"""The audit's speed and its accuracy from pairs; then `lowpass` against a U-Net, and on two simulated benches.

Arguments choose the parts: speed, pairs, unet, bench, live. They use the sample in ../shared/data/coco.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

import labcapture.api as lc
from _side_by_side import SHARED_DATA, command, seconds
from labcapture.audit.plain_optics import CLEAR, defocus_design


def designs(*diameters_px):
    for diameter_px in diameters_px:
        lc.save_design(f"defocus-{diameter_px}.yaml", defocus_design(CLEAR, diameter_px))
    return ["lowpass", "example", *(f"defocus-{diameter_px}.yaml" for diameter_px in diameters_px)]


def speed():
    command("simulate", "set", "--design", "example", "--noise", "--out", "noisy")
    for arguments in (
        ("audit", "set", "--design", "lowpass", "--out", "of-design"),
        ("audit", "set", "--lab", "noisy", "--out", "of-pairs"),
        ("lowpass", "--blur-px", 32, "--out", "made.yaml"),
    ):
        print(
            f"{' '.join(map(str, arguments[:3]))}: {seconds(lambda given=arguments: command(*given)):.1f} s", flush=True
        )


def pairs():
    source = lc.open_set(lc.select_set("set", "some", limit=200).path)
    images, rows = source.read(range(200)), [{"id": name} for name in source.ids]
    for design in designs(16, 32, 64, 128):
        psf = lc.design_psf(lc.load_design(design))
        light = fftconvolve(images, psf[None], "same") / fftconvolve(np.ones(source.shape), psf, "same").max()
        with lc.create_set("shot", rows, source.shape, np.float32, lc.Provenance(kind="lab"), True) as captures:
            captures[:] = np.random.default_rng(0).poisson(8000 * light.clip(0)) / 8000
        formula, found = (
            lc.audit_set("some", "audit", overwrite=True, **given).effective_px
            for given in ({"design": design}, {"lab": "shot"})
        )
        print(f"{design}: {formula:.1f} px by the formula, {found:.1f} from 200 pairs ({found / formula - 1:+.1%})")


def unet():
    for design in designs(32):
        lc.simulate_set("set", "blurred", design=design, overwrite=True)
        settings = lc.ReconstructSettings(epochs=4, width=8, batch_size=8)
        found = lc.train_reconstruction("blurred", "set", "restored", settings, design=design, overwrite=True)
        scores = ", ".join(f"{key} {found[key]:.3f}" for key in ("obscured_ssim", "wiener_ssim", "ssim", "rmse"))
        print(f"{design}: {scores}", flush=True)


def bench():
    lc.select_set("set", "shown", limit=200)
    designs(32)
    for name in ("simulated-lowpass", "simulated"):
        for design in ("lowpass", str(Path("defocus-32.yaml").resolve())):
            folder = f"{name}-{Path(design).stem}"
            config = lc.load_bench(name).model_copy(update={"name": folder, "design": design})
            lc.capture("paper", "shown", config, f"{folder}/run")
            lc.process_run(f"{folder}/run", f"{folder}/lab")
            found = lc.audit_set("shown", f"{folder}/audit", lab=f"{folder}/lab")
            plain = f"{found.defocus.name} would leave {found.defocus.effective_px:.1f}"
            print(f"{folder}: {found.effective_px:.1f} px at a contrast of {found.contrast:.2f}; {plain}", flush=True)


def live():
    """Two ResNet-18 at the set's size, on the real clock, with one photograph and with a new one in each frame."""
    for task in ("person", "attacker"):
        lc.train_classifier("set", task, lc.ClassifierSettings(task=task, backbone="resnet18", epochs=0))
    with lc.connect("simulated") as bench:
        lc.calibrate(bench, "auto")
    with lc.connect("simulated", realtime=True) as bench:
        choice = lc.DemoChoice()
        with contextlib.closing(
            lc.demonstrate("set", bench, choice, task_model="person", attacker_model="attacker")
        ) as frames:
            for step, name in enumerate(("one photograph", "a new photograph each frame")):
                for _ in range(60):
                    choice.image += step
                    frame = next(frames)
                print(f"Live demonstration, {name}: {frame.frames_per_s:.1f} frames per second (target 10)", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        command("dataset", "coco", SHARED_DATA / "coco", "--out", "set")
        for part in (speed, pairs, unet, bench, live):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
