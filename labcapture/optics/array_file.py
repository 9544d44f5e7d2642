"""One array of numbers from a NumPy or MATLAB file. Pickles are never loaded."""

import math
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.errors import InputError

SUFFIXES = (".npy", ".npz", ".mat")


def read_array(path: Path, usual_name: str, max_values: int) -> tuple[Array, str, list[str]]:
    """The squeezed array, its variable's name, and the file's single values and texts as `name: value`.

    Of several arrays, the one whose name matches the pattern `usual_name` is taken.
    """
    variables = _load(path, max_values)
    numeric = {name: value for name, value in variables.items() if value.dtype.kind in "buifc"}
    arrays = [name for name, value in numeric.items() if value.size > 1] or list(numeric)
    if len(arrays) > 1:
        arrays = [name for name in arrays if re.search(usual_name, name, re.IGNORECASE)] or arrays
    if len(arrays) != 1:
        cause = f"{path} holds {len(arrays)} arrays of numbers{': ' if arrays else ''}{', '.join(arrays[:10])}."
        raise InputError(cause, "Save only the one that is meant.")
    array = variables.pop(arrays[0])
    if not 0 < array.size <= max_values:
        raise InputError(f"{path} has the shape {array.shape}.", f"The limit is 1 to {max_values:,} values.")
    if array.dtype.kind == "c" or not np.isfinite(array).all():
        remedy = "Save real values, not a field." if array.dtype.kind == "c" else "Replace each NaN and infinity."
        raise InputError(f"{path} contains values that are not finite real numbers.", remedy)
    notes = [f"{name}: {value.item() if value.size == 1 else ''}" for name, value in variables.items()]
    return np.squeeze(np.array(array)), arrays[0], notes


def _load(path: Path, max_values: int) -> dict[str, Array]:
    kind = path.suffix.lower()
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if kind == ".npy":
                return {"": np.lib.format.open_memmap(path, mode="r")}  # refuses shapes that the file does not hold
            return _from_matlab(path, max_values) if kind == ".mat" else _from_archive(path, max_values)
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB v7.3 file.", "Save it again with save(..., '-v7').") from None
    except Exception:  # these parsers raise many types for a damaged file
        if kind == ".mat":
            raise InputError(f"{path} is damaged, or is not a MATLAB file.", "Use save(..., '-v7').") from None
        raise InputError(f"{path} is damaged, or is not a plain NumPy array.", "Use numpy.save.") from None


def _from_archive(path: Path, max_values: int) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(entry.file_size for entry in archive.infolist()) // 8, max_values)
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _from_matlab(path: Path, max_values: int) -> dict[str, Array]:
    from scipy.io import loadmat, whosmat

    _check_size(path, sum(math.prod(shape) for _, shape, _ in whosmat(path)), max_values)
    return _flatten(loadmat(path, simplify_cells=True))


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Array]:
    """A structure's fields become `name.field`."""
    flat: dict[str, Array] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            flat[prefix + name] = np.asarray(value)
    return flat


def _check_size(path: Path, values: int, max_values: int) -> None:
    if values > 4 * max_values:
        raise InputError(f"{path} holds about {values:,} values, and the limit is {max_values:,}.", "Save one array.")
