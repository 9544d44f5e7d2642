"""`compare`: SSIM and RMSE between two image sets, with baselines and a report."""

from pathlib import Path
from typing import get_args

import numpy as np

from labcapture.compare.metrics import Normalize
from labcapture.compare.pairs import PairedSets
from labcapture.compare.report import write_report
from labcapture.compare.result import SHUFFLED, Comparison, write_comparison
from labcapture.compare.scoring import score_one_gain, score_pairs, score_shuffled
from labcapture.compare.summary import summarise
from labcapture.data.imageset import closing_sets, open_set, pair_ids
from labcapture.runtime.results import REPORT_FILE, result_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


@closing_sets()
def compare_sets(
    a: Path | str,
    b: Path | str,
    out: Path | str,
    *,
    normalize: Normalize = "robust",
    allow_partial: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Pair two sets or folders by id and write `report.html`, `pairs.csv` and `summary.json` into `out`.

    Each image is first divided by its brightest local mean (`robust`) or its maximum (`peak`), stretched over its
    range (`minmax`) or unchanged (`none`). Sets whose ids only partly match need `allow_partial`.
    `seed` selects the shuffled pairs.
    """
    if normalize not in get_args(Normalize):
        raise InputError(f"There is no normalisation {normalize!r}.", "Use robust, peak, minmax or none.")
    progress, out = progress or Progress(), Path(out)
    set_a, set_b = open_set(a), open_set(b)
    pairs = PairedSets(set_a, set_b, *pair_ids(set_a, set_b, allow_partial))
    # Twins, studies and users' own folders have a summary.json too, so another file marks a comparison.
    with result_folder(out, SHUFFLED, overwrite, [set_a.path, set_b.path]) as scratch:
        scores = score_pairs(pairs, normalize, progress)
        one_gain = score_one_gain(pairs, scores, seed, progress)
        baseline = score_shuffled(pairs, normalize, seed, progress)
        summary = summarise(pairs, scores, one_gain, baseline, normalize, seed)
        shuffled = (baseline.ssim, baseline.rmse) if baseline else (np.empty(0), np.empty(0))
        comparison = Comparison(out, summary, [set_a.ids[i] for i in pairs.in_a], scores.ssim, scores.rmse, *shuffled)
        progress.start("Writing the report")
        write_report(scratch / REPORT_FILE, comparison, pairs)
        write_comparison(scratch, comparison)
    return comparison
