"""Writing the output of a model or a camera for every image of a set, as a new set."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor

from labcapture.data.content import Content
from labcapture.data.imageset import create_set
from labcapture.data.provenance import Provenance
from labcapture.learning.inputs.batches import Batch, as_stored, map_batches
from labcapture.learning.training.compute import Compute
from labcapture_hardware.base.arrays import Array
from labcapture_hardware.base.progress import Progress

_BATCH = 16
_CHUNK = 128


def write_set(
    out: Path,
    rows: list[dict[str, str]],
    shape: tuple[int, ...],
    provenance: Provenance,
    origin: Content | None,
    read: Callable[[Array], Tensor],
    work: Callable[[Batch], Tensor],
    compute: Compute,
    progress: Progress,
    overwrite: bool = False,
) -> None:
    """Only this process does the work. The set is float16, which keeps the noise below 0 and above 1."""
    alone = Compute(compute.device, compute.bfloat16)
    with create_set(out, rows, shape, np.float16, provenance, overwrite, origin=origin) as images:
        for start in range(0, len(rows), _CHUNK):
            indices = np.arange(start, min(start + _CHUNK, len(rows)))
            images[indices] = as_stored(map_batches(work, read, indices, _BATCH, alone, progress))
            progress.advance(len(indices))
