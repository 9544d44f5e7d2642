"""Time the whole `simulate` command against a SciPy loop that is given the finished PSF."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from _side_by_side import best_seconds, command, photographs, report, seconds
from labcapture.optics.design import load_design, save_design
from labcapture.optics.psf import design_psf
from labcapture.optics.simulate import simulate_set


def scipy_loop(source, psf, out):
    images = np.load(source / "images.npy", mmap_mode="r")
    results = np.lib.format.open_memmap(out, "w+", np.float32, images.shape)
    for index, image in enumerate(images):
        results[index] = fftconvolve(image / np.float32(255), psf, mode="same")
    results.flush()


def measure(folder, count):
    source = photographs(folder, count)
    # A design that is not in the cache, so that the first run includes computing the PSF.
    design = load_design("example")
    design = design.with_zernike(design.zernike_table() + np.random.default_rng().normal(0, 1e-6, (3, 252)))
    save_design(folder / "design.yaml", design)
    psf = design_psf(design)
    peer_s = seconds(lambda: scipy_loop(source, psf, folder / "scipy.npy"))
    for name in ("new", "known"):
        out = folder / name
        taken_s = seconds(lambda out=out: command("simulate", source, "--design", folder / "design.yaml", "--out", out))
        report(f"simulate, {count:,} images, {name} design", taken_s, "fftconvolve loop", peer_s, 5)
    (taken_s,) = best_seconds(
        lambda: simulate_set(source, out, design=folder / "design.yaml", overwrite=True).close(), rounds=3
    )
    report(f"simulate_set, {count:,} images, known design", taken_s, "fftconvolve loop", peer_s, 5)
    ours, theirs = (np.load(path, mmap_mode="r")[-1] for path in (out / "images.npy", folder / "scipy.npy"))
    np.testing.assert_allclose(ours / ours.max(), theirs / theirs.max(), atol=1e-5)


if __name__ == "__main__":
    for size in (639, 5000):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            measure(Path(scratch), size)
