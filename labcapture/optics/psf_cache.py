"""A per-user cache of computed PSFs: a steep design or a colour PSF takes seconds."""

import hashlib
import io
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from labcapture.optics.design import Design
from labcapture.optics.psf import ResolvedPsf, resolved_psf
from labcapture.optics.spectra import spectra_paths
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.progress import Progress

MAX_BYTES = 300_000_000
_MODEL = ("blur", "design", "propagate", "psf", "spectra", "zernike")


def cached_psf(
    design: Design, size_px: int = 511, colour: bool = False, progress: Progress | None = None
) -> ResolvedPsf:
    """If the cache is damaged or cannot be written, the PSF is computed again."""
    path = platformdirs.user_cache_path("labcapture", appauthor=False) / "psf" / f"{_key(design, size_px, colour)}.npz"
    with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        stored = np.load(io.BytesIO(path.read_bytes()))
        return ResolvedPsf(stored["psf"], *(stored[n].item() for n in ("throughput", "samples", "aliased_fraction")))
    resolved = resolved_psf(design, size_px, colour, progress)
    content = io.BytesIO()
    np.savez(content, **vars(resolved))
    with suppress(OSError):
        write_atomically(path, content.getvalue())
        _drop_oldest(path.parent)
    return resolved


def _key(design: Design, size_px: int, colour: bool) -> str:
    """Includes the spectra and the model's source code, so that an outdated entry is never used."""
    digest = hashlib.sha256(f"{size_px} {colour} {design.model_dump_json()}".encode())
    for path in [*spectra_paths(design).values(), *(Path(__file__).with_name(f"{name}.py") for name in _MODEL)]:
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()[:32]


def _drop_oldest(folder: Path) -> None:
    kept_bytes = 0
    for entry in sorted(folder.glob("*.npz"), key=lambda entry: -entry.stat().st_mtime):
        kept_bytes += entry.stat().st_size
        if kept_bytes > MAX_BYTES:
            entry.unlink()
