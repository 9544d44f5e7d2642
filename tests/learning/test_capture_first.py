"""A study's captures on a bench that the window has open."""

from dataclasses import replace
from pathlib import Path

import pytest

import labcapture.api as lc
from labcapture.app.training import Training, needs_real_bench
from labcapture.learning.studies.capture_first import capture_first
from labcapture.learning.studies.lab import LabCapture
from labcapture_hardware.base.settings import write_settings

REAL = "name: lab\nimage_px: 64\nsamples: {ring: {design: example}, soft: {design: lowpass}}"


def test_the_training_finds_the_captures_of_the_sample_with_its_design():
    Path("bench.yaml").write_text(REAL)
    lc.build_sample_set("photos", 40, size_px=64)
    lab = lc.LabSection(bench="bench.yaml", accept=("leak",))
    study, real = lc.Study(design="lowpass", codesign=None, lab=lab), lc.load_bench()
    write_settings(Path("study.yaml"), study)
    assert [needs_real_bench(Training("study", {"study": name})) for name in ("study.yaml", "small")] == [True, False]
    with lc.connect(real.with_simulated()) as bench:
        with pytest.raises(lc.InputError, match="connected bench is not"):
            capture_first(study, Path("out"), Path("photos"), lambda: bench, lc.Progress())
        capture_first(study, Path("out"), Path("photos"), lambda: replace(bench, config=real), lc.Progress())
        assert bench.rig.setup.sample == "soft"

    lc.save_design("out/design.yaml", lc.load_design("lowpass"))  # as the study does
    with lc.open_set("photos") as source:
        captures = LabCapture(lab, source, Path("out/design.yaml"), Path("out/runs"), False, None, None, pytest.fail)
        for name, sample in (("lab", "soft"), ("reference", "")):
            captures.complete(Path("out/sets", name), reference=not sample)
            with lc.open_set(f"out/sets/{name}") as captured:
                assert (len(captured), captured.provenance.sample) == (40, sample)
