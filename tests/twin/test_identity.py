from pathlib import Path

import numpy as np
import pytest
import tifffile

from known_bench import KnownBench
from labcapture.compare.sets import compare_sets
from labcapture.data.imageset import open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.samples import build_sample_set
from labcapture.optics.design import load_design
from labcapture.optics.simulate import simulate_set
from labcapture.twin.fit import fit_twin
from labcapture.twin.model import load_twin
from labcapture_hardware.base.findings import Finding


def test_a_rebuilt_source_is_refused(fitted_rough, cli):
    build_sample_set(Path("rebuilt"), 45, seed=5, size_px=48)
    status, printed = cli("fit", "rebuilt", fitted_rough.lab, "--out", "twin", "--allow-partial")
    assert (status, "different source images" in printed, Path("twin").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("count", "shown", "turns", "cause"),
    [
        (4, lambda rows: np.roll(rows, 1), 0, "capture"),
        (20, lambda rows: np.roll(rows, 1), 0, "top-1 match"),
        (20, lambda rows: rows, 2, "rotated by 180°"),
        (20, lambda rows: np.r_[1, 0, rows[2:]], 0, "2 of 20 captures"),
        (20, lambda rows: np.r_[44, rows[1:]], 0, "such as '0'"),
    ],
)
def test_wrong_pairs_in_plain_folders_give_no_twin(source, cli, count, shown, turns, cause):
    images, bench = open_set(source).read(range(45))[:, :32, :32], KnownBench(32, radius_px=4)
    for name in ("shown", "captured"):
        Path(name).mkdir()
    for index, other in enumerate(shown(np.arange(count))):
        tifffile.imwrite(f"shown/{index}.tif", images[index])
        tifffile.imwrite(f"captured/{index}.tif", np.rot90(bench.clean(images[other]), turns).astype("f4"))
    status, printed = cli("fit", "shown", "captured", "--out", "twin")
    assert (status, cause in printed, Path("twin").exists()) == (2, True, False), printed


@pytest.mark.parametrize("is_given", [False, True])
def test_the_fit_starts_from_the_figure_that_compare_gave(source, is_given):
    lab = LabRecord(
        run="r", sequence="paper", state="obscured", dmd_mode="video", source_px=48, psf_turn_deg=70, shift_px=(2, -1)
    )
    flicker = Finding("flicker", "failed", "Flicker", "The LED flickers.")
    KnownBench().write(source, "lab", recorded=True, lab=lab, findings=(flicker,), design="bench.yaml")
    design = load_design("example").model_copy(update={"pixel_um": 40.32})
    simulate_set(source, "simulated", design=design, like="lab")
    start = {"simulation": "simulated"} if is_given else {"design": design}
    summary = fit_twin(source, "lab", "twin", pairs=8, **start)
    assert summary.compared_rmse == pytest.approx(compare_sets("simulated", "lab", "compared").rmse.mean(), rel=1e-4)
    assert max(summary.shares, key=summary.shares.get) == "psf"
    assert sum(summary.shares.values()) == pytest.approx(1)
    twin = load_twin("twin")
    assert (flicker in twin.findings, twin.metadata.inputs["lab"]) == (True, open_set("lab").content.fingerprint)
    assert twin.metadata.design == ("bench.yaml" if is_given else "given in Python")
    assert "The LED flickers." in str(summary)
    assert "The LED flickers." in Path("twin/report.html").read_text(encoding="utf-8")
