"""An export's `data/SPLIT/LABEL/ID.png`, which Hugging Face's `imagefolder` and torchvision's `ImageFolder` read.

The files are always 8-bit: torchvision clips 16-bit grey at 255, and Pillow cannot open float RGB.
"""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labcapture.data.file_names import file_names
from labcapture.data.images import write_png
from labcapture.data.labelled import classes_of
from labcapture.data.pixels import from_unit, to_unit
from labcapture.data.splits import SPLITS
from labcapture_hardware.base.arrays import Array

FOLDER = "data"
METADATA = "metadata.jsonl"  # not CSV, from which the reader would take the id 0042 as the number 42
NO_SPLIT, NO_LABEL = "unsplit", "unlabelled"

_UNSCALED_PEAKS = (0.25, 1.25)
_MAX_FOLDER_BYTES = 48  # Windows allows 260 characters for the whole path


@dataclass(frozen=True)
class ClassFolders:
    rows: list[dict[str, str]]  # the manifest's, with the `file` in `images/`
    peak: float | None  # the set's largest value; None if its images are 8-bit

    @property
    def white(self) -> float:
        """The value that becomes 255. A dim set would otherwise be black, and a bright one clipped."""
        return 1.0 if not self.peak or _UNSCALED_PEAKS[0] <= self.peak <= _UNSCALED_PEAKS[1] else self.peak

    @property
    def splits(self) -> dict[str, list[int]]:
        found = {name: [i for i, row in enumerate(self.rows) if row["split"] == name] for name in (*SPLITS, "")}
        rest = "train" if len(found[""]) == len(self.rows) else NO_SPLIT  # as Hugging Face names a lone split
        return {name or rest: rows for name, rows in found.items() if rows}

    @property
    def folder_names(self) -> dict[str, str]:
        """For each label. `imagefolder` would take a class folder `train` for a split that has no list of files."""
        labels = classes_of(row["label"] for row in self.rows)
        reserved = {*SPLITS, METADATA, *[NO_LABEL] * any(not row["label"] for row in self.rows)} - {*self.splits}
        safe = file_names([f"({one})" if one in reserved else one for one in labels], reserved, _MAX_FOLDER_BYTES)
        return dict(zip(labels, safe, strict=True)) | {"": NO_LABEL}

    def prepare(self, export: Path) -> list[Path]:
        """Make the folders and each split's list of files. Return the path for each image."""
        paths, names = {}, self.folder_names
        for split, indices in self.splits.items():
            folder, lines = export / FOLDER / split, []
            for index in indices:
                row = self.rows[index]
                name = f"{names[row['label']]}/{Path(row['file']).stem}.png"
                paths[index] = folder / name
                lines.append(json.dumps({"file_name": name} | {_free(key): cell for key, cell in row.items()}) + "\n")
            for parent in {paths[index].parent for index in indices}:
                parent.mkdir(parents=True)
            (folder / METADATA).write_bytes("".join(lines).encode())
        return [paths[index] for index in range(len(self.rows))]

    def write(self, path: Path, image: Array, exact_file: Path) -> None:
        if self.peak is not None or exact_file.suffix != ".png":
            return write_png(path, from_unit(np.nan_to_num(to_unit(image)) / np.float32(self.white), np.uint8))
        try:
            os.link(exact_file, path)
        except OSError:  # the file system has no hard links
            shutil.copyfile(exact_file, path)
        return None


def _free(column: str) -> str:
    """`imagefolder` opens the cells of such columns as files, or puts the image there."""
    return f"{column}_" if column == "image" or column.endswith(("file_name", "file_names")) else column
