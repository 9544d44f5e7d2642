"""Fingerprints of optics. They depend on content only: no path, format version or orientation on a bench."""

import hashlib
from pathlib import Path

import numpy as np

from labcapture.optics.design import Design
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError


def design_fingerprint(design: Design) -> str:
    """Of the profiles and the 4f system. The spectra are left out, since they do not change the metasurface."""
    system = [design.wavelength_nm, design.focal_length_mm, design.aperture_mm, design.pixel_um]
    weights = [(profile.amplitude, profile.piston_rad) for profile in design.profiles]
    return array_fingerprint(np.array(system, float), np.array(weights, float), design.zernike_table())


def array_fingerprint(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.shape}".encode())
        digest.update((array + 0).tobytes())  # adding 0 turns -0.0 into 0.0
    return digest.hexdigest()


def file_fingerprint(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
