"""Builds a large set of distinct images by varying a small one: `python benchmarks/varied_set.py COUNT OUT`.

The small set is the COCO sample in ../shared/data/coco, or scikit-image's photographs where that is absent.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from _side_by_side import SHARED_DATA
from labcapture.data.build import ImageFormat, SourceImage, write_source_set
from labcapture.data.coco import build_coco_set
from labcapture.data.imageset import open_set
from labcapture.data.pixels import resize
from labcapture.data.samples import build_sample_set
from labcapture.runtime.parallel import map_in_threads


def build_varied_set(out: Path, count: int, seed: int = 0) -> Path:
    """The originals come first. The rest are crops of them, half mirrored, in the split of their photograph."""
    with tempfile.TemporaryDirectory() as scratch:
        if (SHARED_DATA / "coco").is_dir():
            build_coco_set(SHARED_DATA / "coco", Path(scratch))
        else:
            build_sample_set(Path(scratch), 639)
        small = open_set(scratch)
        originals, rows = np.array(small.images), [small.rows(index) for index in range(len(small))]
        del small
    groups = [row["source"] if "category" in row else row["id"] for row in rows]  # the samples share nine photographs
    windows = _distinct_windows(count, len(rows), np.random.default_rng(seed))

    def source_image(index):
        copy, original = divmod(index, len(rows))
        top, left, height, width, mirrored = windows[index]
        crop = resize(originals[original, top : top + height, left : left + width], 256, 256)
        row = rows[original] | {"id": f"{rows[original]['id']}_v{copy}"}
        return SourceImage(row, groups[original], crop[:, ::-1] if mirrored else crop)

    images = map_in_threads(source_image, range(count))
    return write_source_set(out, images, count, ImageFormat(), seed=seed, details={"made by": "varied_set.py"}).path


def _distinct_windows(count, originals, rng):
    windows = dict.fromkeys((index, 0, 0, 256, 256, 0) for index in range(min(count, originals)))
    while len(windows) < count:
        height, width = rng.integers(128, 241, 2).tolist()
        top, left, mirrored = rng.integers(0, [257 - height, 257 - width, 2]).tolist()
        windows[len(windows) % originals, top, left, height, width, mirrored] = None
    return [window[1:] for window in windows]


if __name__ == "__main__":
    print(build_varied_set(Path(sys.argv[2]), int(sys.argv[1])))
