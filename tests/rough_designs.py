"""Design files for metasurfaces unlike the example. Each function writes `path`, and returns it as a setting."""

import numpy as np

from labcapture.optics.design import Profile, load_design, save_design


def wide_design(path, scale):
    """The example, with a PSF `scale` times as wide."""
    example = load_design("example")
    return _saved(path, example.with_zernike(example.zernike_table() * scale))


def cored_design(path, amplitude=0.16):
    """The example and a flat profile, which focuses. Fabrication errors dim the core: lower `design_error_rad`."""
    example = load_design("example")
    rest = [
        profile.model_copy(update={"amplitude": profile.amplitude * (1 - amplitude)}) for profile in example.profiles
    ]
    return _saved(path, example.model_copy(update={"profiles": (*rest, Profile(amplitude=amplitude))}))


def other_design(path, seed):
    """A ring of about the example's size, with other details."""
    example = load_design("example")
    table = example.zernike_table()
    other = table * np.random.default_rng(seed).choice((-1, 1), table.shape[1])
    other[:, 3] = table[:, 3]  # defocus
    return _saved(path, example.with_zernike(other))


def _saved(path, design):
    save_design(path, design)
    return str(path)
