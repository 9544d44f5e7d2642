"""Browsing a finished comparison, with the source image of each pair."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from labcapture.compare.result import open_comparison
from labcapture.compare.source import SourceImages
from labcapture.report.pictures import difference_picture
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.errors import LabError

Score = Literal["ssim", "rmse"]
_BINS, _CDF_POINTS = 40, 400


@dataclass(frozen=True)
class Distribution:
    edges: Floats
    shares: Floats  # of the pairs, in each bin
    quantiles: Floats  # at even steps from 0 to 1: the inverse of the CDF


@dataclass(frozen=True)
class PairPictures:
    source: Floats | None
    a: Floats
    b: Floats
    difference: Floats


class Browser:
    """Opening a large set is slower. After that, each pair is read in about a millisecond."""

    def __init__(self, folder: Path) -> None:
        self.comparison = open_comparison(folder)
        self.kinds: list[str] = []  # of the two sets; empty if they no longer exist
        self._folded_ids = np.array([name.casefold() for name in self.comparison.ids], np.dtypes.StringDType())
        self._source = SourceImages()
        with suppress(LabError):  # the scores can be shown without the sets
            self.kinds = [one.provenance.kind for one in self.comparison.sets]
            self._source = SourceImages(self.comparison.sets)

    def order(self, score: Score, worst_first: bool = True, containing: str = "") -> Array:
        """The pairs whose ids contain this text, in any letter case."""
        found = np.flatnonzero(np.strings.find(self._folded_ids, containing.casefold()) >= 0)
        ascending = found[np.argsort(getattr(self.comparison, score)[found], kind="stable")]
        return ascending if worst_first == (score == "ssim") else ascending[::-1]

    def distributions(self, score: Score) -> dict[str, Distribution]:
        """Of the matched pairs and, where there are any, the shuffled ones."""
        scores = {"pairs": getattr(self.comparison, score), "shuffled": getattr(self.comparison, f"shuffled_{score}")}
        edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), _BINS)
        steps = np.linspace(0, 1, _CDF_POINTS)
        return {
            name: Distribution(
                edges, np.histogram(values, edges)[0] / len(values), np.quantile(values, steps, method="inverted_cdf")
            )
            for name, values in scores.items()
            if len(values)
        }

    def pictures(self, index: int) -> PairPictures:
        a, b = self.comparison.images(index)
        return PairPictures(self._source.get(self.comparison.ids[index]), a, b, difference_picture(a, b))
