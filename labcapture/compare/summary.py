"""`summary.json`: the scores and findings of a comparison."""

from datetime import datetime
from pathlib import Path

import numpy as np

from labcapture.compare.findings import (
    as_lines,
    check_pairing,
    compare_with_shuffled,
    image_findings,
    provenance_findings,
)
from labcapture.compare.metrics import Normalize
from labcapture.compare.pairs import PairedSets
from labcapture.compare.scoring import Baseline, OneGain, Scores
from labcapture.data.content import fingerprint_of
from labcapture.data.imageset import StoredSet
from labcapture.data.provenance import accepted_by, now
from labcapture_hardware.base.findings import Finding, carried
from labcapture_hardware.base.settings import SettingsFile


class Summary(SettingsFile):
    """None means not available: one pair has no shuffled baseline, and only a lab set has a noise ceiling."""

    version: int = 2
    a: Path
    b: Path
    inputs: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults); the fingerprints of `a`, `b` and their `source`
    created: datetime | None = None
    design: str = ""
    sample: str = ""
    note: str = ""
    dials_deg: dict[str, float] = {}  # noqa: RUF012
    normalize: Normalize
    seed: int
    pairs: int
    ssim_mean: float
    ssim_median: float
    ssim_std: float
    rmse_mean: float
    rmse_median: float
    rmse_std: float
    shuffled_pairs: int
    shuffled_ssim_mean: float | None
    shuffled_rmse_mean: float | None
    best_match_share: float | None
    beats_shuffled: bool | None
    one_gain: float
    one_gain_pairs: int
    one_gain_ssim_mean: float
    one_gain_rmse_mean: float
    noise_ceiling_ssim: float | None
    noise_ceiling_rmse: float | None
    only_in_a: int
    only_in_b: int
    blank_pairs: int
    simulated_bench: bool
    stand_in_design: bool
    accepted: tuple[str, ...]
    findings: tuple[Finding, ...]  # those of both sets too

    @property
    def warnings(self) -> tuple[str, ...]:
        return as_lines(self.findings)

    def __str__(self) -> str:
        lines = [f"{self.pairs:,} pairs: SSIM {self.ssim_mean:.4f}, RMSE {self.rmse_mean:.4f}"]
        for name, ssim, rmse in (
            ("With one gain", self.one_gain_ssim_mean, self.one_gain_rmse_mean),
            ("Shuffled pairs", self.shuffled_ssim_mean, self.shuffled_rmse_mean),
            ("Noise ceiling", self.noise_ceiling_ssim, self.noise_ceiling_rmse),
        ):
            if ssim is not None and rmse is not None:
                lines.append(f"{name}: SSIM {ssim:.4f}, RMSE {rmse:.4f}")
        if self.simulated_bench:
            lines.append("Simulated bench: these results did not come from real hardware.")
        return "\n".join([*lines, *map(str, self.findings)])


def summarise(
    pairs: PairedSets, scores: Scores, one_gain: OneGain, baseline: Baseline | None, normalize: Normalize, seed: int
) -> Summary:
    origins = (pairs.a.provenance, pairs.b.provenance)
    labs = [one.lab for one in origins if one.kind == "lab" and one.lab and one.lab.noise_ceiling_ssim is not None]
    noisier = min(labs, key=lambda lab: lab.noise_ceiling_ssim or 0, default=None)
    shuffled = compare_with_shuffled(scores, baseline) if baseline else None
    pairing = [check_pairing(pairs, baseline), shuffled] if baseline and shuffled else []
    dials_deg = [origin.dials_deg for origin in origins if origin.dials_deg]  # those of two lab sets may differ
    sets = {"a": pairs.a, "b": pairs.b}
    sources = [
        one.origin.digests[rows]
        for one, rows in ((pairs.a, pairs.in_a), (pairs.b, pairs.in_b))
        if one.is_derived and one.origin
    ]
    return Summary(
        a=pairs.a.path.resolve(),
        b=pairs.b.path.resolve(),
        inputs={
            name: one.content.fingerprint if isinstance(one, StoredSet) else fingerprint_of(digests)
            for (name, one), digests in zip(sets.items(), scores.digests, strict=True)
        }
        | {"source": fingerprint_of(sources[0] if sources else scores.digests[0])},
        created=now(),
        design=", ".join(dict.fromkeys(origin.design for origin in origins if origin.design)),
        sample=", ".join(dict.fromkeys(origin.sample for origin in origins if origin.sample)),
        note="; ".join(dict.fromkeys(origin.note for origin in origins if origin.note)),
        dials_deg=dials_deg[0] if dials_deg and dials_deg[0] == dials_deg[-1] else {},
        normalize=normalize,
        seed=seed,
        pairs=len(pairs),
        ssim_mean=float(scores.ssim.mean()),
        ssim_median=float(np.median(scores.ssim)),
        ssim_std=float(scores.ssim.std()),
        rmse_mean=float(scores.rmse.mean()),
        rmse_median=float(np.median(scores.rmse)),
        rmse_std=float(scores.rmse.std()),
        shuffled_pairs=len(baseline.ssim) if baseline else 0,
        shuffled_ssim_mean=float(baseline.ssim.mean()) if baseline else None,
        shuffled_rmse_mean=float(baseline.rmse.mean()) if baseline else None,
        best_match_share=baseline.best_match_share if baseline else None,
        beats_shuffled=shuffled.passed if shuffled else None,
        one_gain=one_gain.gain,
        one_gain_pairs=len(one_gain.ssim),
        one_gain_ssim_mean=float(one_gain.ssim.mean()),
        one_gain_rmse_mean=float(one_gain.rmse.mean()),
        noise_ceiling_ssim=noisier.noise_ceiling_ssim if noisier else None,
        noise_ceiling_rmse=noisier.noise_ceiling_rmse if noisier else None,
        only_in_a=len(pairs.a) - len(pairs),
        only_in_b=len(pairs.b) - len(pairs),
        blank_pairs=int(scores.blank.sum()),
        simulated_bench=any(origin.simulated_bench for origin in origins),
        stand_in_design=any(origin.stand_in_design for origin in origins),
        accepted=accepted_by(origins),
        findings=carried(pairing, provenance_findings(pairs.a, pairs.b), image_findings(pairs, scores, normalize)),
    )
