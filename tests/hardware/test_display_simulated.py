"""The contracts of the DMD and the display, on the simulated bench."""

import pytest

from labcapture_hardware.bench import open_bench
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.contracts import display, dmd
from labcapture_hardware.contracts.runner import run_checks


@pytest.fixture
def bench():
    with open_bench(BenchFile(name="contracts").with_simulated(refresh_hz=59.94)) as bench:
        yield bench


def test_the_simulated_bench_meets_both_contracts(bench):
    findings = run_checks(dmd.CHECKS, bench.dmd, bench.clock) + run_checks(display.CHECKS, bench.display, bench.clock)
    assert [finding for finding in findings if finding.status == "failed"] == []


def test_the_contract_catches_a_display_that_ignores_holds(bench, monkeypatch):
    play = bench.display.play
    monkeypatch.setattr(bench.display, "play", lambda images, holds: play(images, [1] * len(images)))
    findings = run_checks(display.CHECKS, bench.display, bench.clock)
    assert [finding.detail for finding in findings if finding.status == "failed"] == [
        "29 refreshes passed in the time of 7.0.",
        "The display accepted fewer holds than images.",
    ]
