"""A finished comparison on disk."""

import json
import math
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from labcapture.compare.pairs import PairedSets
from labcapture.compare.summary import Summary
from labcapture.data.imageset import ImageSet, open_set
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.tables import read_table, write_table

SUMMARY, PAIRS, SHUFFLED = "summary.json", "pairs.csv", "shuffled.csv"


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_sets`. `ids`, `ssim` and `rmse` have the same order. The sets are opened on first use."""

    folder: Path
    summary: Summary
    ids: list[str]
    ssim: Floats
    rmse: Floats
    shuffled_ssim: Floats  # empty if there is only one pair
    shuffled_rmse: Floats

    @property
    def report(self) -> Path:
        return self.folder / REPORT_FILE

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.summary.findings

    @property
    def sets(self) -> tuple[ImageSet, ImageSet]:
        return self._pairs.a, self._pairs.b

    def images(self, index: int) -> tuple[Floats, Floats]:
        """The two images of a pair, as they were scored."""
        with closing(self._pairs) as pairs:  # Windows cannot replace a set that stays mapped
            a, b = pairs.normalized(index, self.summary.normalize)
        if not math.isclose(math.sqrt(np.mean(np.square(a - b))), self.rmse[index], rel_tol=1e-3, abs_tol=1e-6):
            raise InputError(
                f"The images of {self.ids[index]!r} have changed since they were compared.", "Compare again."
            )
        return a, b

    @cached_property
    def _pairs(self) -> PairedSets:
        sets, indices = [open_set(self.summary.a), open_set(self.summary.b)], []
        for one in sets:
            one.close()
            where = {name: index for index, name in enumerate(one.ids)}
            if not where.keys() >= set(self.ids):
                raise InputError(f"{one.path} no longer has all the images that were compared.", "Compare again.")
            indices.append(np.array([where[name] for name in self.ids]))
        return PairedSets(sets[0], sets[1], indices[0], indices[1])


def write_comparison(folder: Path, comparison: Comparison) -> None:
    rows = zip(comparison.ids, comparison.ssim.round(8).tolist(), comparison.rmse.round(8).tolist(), strict=True)
    write_table(folder / PAIRS, ["id", "ssim", "rmse"], rows)
    shuffled = np.column_stack([comparison.shuffled_ssim, comparison.shuffled_rmse])
    write_table(folder / SHUFFLED, ["ssim", "rmse"], shuffled.round(8).tolist())
    values = comparison.summary.model_dump(mode="json") | {"warnings": comparison.summary.warnings}
    write_atomically(folder / SUMMARY, json.dumps(values, indent=2).encode())


def open_comparison(folder: Path | str) -> Comparison:
    """Read the comparison that `compare_sets` wrote into `folder`."""
    folder = Path(folder)
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder} is not a comparison: it has no {SUMMARY}.")
    try:
        values = json.loads((folder / SUMMARY).read_bytes())
        if values["version"] > Summary.model_fields["version"].default:
            raise InputError(f"{folder} has format version {values['version']}.", "Install a newer labcapture.")
        warnings = values.pop("warnings")
        if values["version"] == 1:  # it stored only the text of each finding
            values |= {"version": 2, "findings": [Finding("general", "warning", "", text) for text in warnings]}
        summary = Summary.model_validate(values)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / SUMMARY} is damaged, or is not that of a comparison.") from None
    table = read_table(folder / PAIRS, key_column="id")
    if len(table.rows) != summary.pairs:
        raise InputError(f"{table.path} has {len(table.rows):,} rows for {summary.pairs:,} pairs.", "Compare again.")
    shuffled = read_table(folder / SHUFFLED, key_column="ssim")
    scores = [one.numbers(column) for one in (table, shuffled) for column in ("ssim", "rmse")]
    return Comparison(folder, summary, table.texts("id"), *scores)
