"""Three images in each refresh, and the start of a run on a calibrated bench."""

import numpy as np
import pytest

from capture_tools import make_set
from labcapture.bench import connect, load_bench
from labcapture.capture.engine import capture, preflight
from labcapture.capture.proof.evidence import Pace, _between_anchors
from labcapture.capture.proof.matching import Matches
from labcapture.capture.run import Run
from labcapture.data.imageset import open_set
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.dmd.commands import lut_configuration, lut_entry, video_patterns
from labcapture_hardware.simulated import ace2_nodes, dlpc900_board
from label_audit import audited_capture

pytestmark = pytest.mark.usefixtures("calibrated")


def test_the_table_has_the_bytes_that_the_guide_gives_for_three_channels():
    entries = [lut_entry(index, one).data.hex() for index, one in enumerate(video_patterns(5000, 5555))]
    # Index, 5,000 µs, the options with the first one's wait, 555 µs of dark, and bit plane 0, 8 or 16.
    assert entries == ["0000881300ff2b0200000000", "01008813007f2b0200000040", "02008813007f000000000080"]
    assert lut_configuration(3).data.hex() == "030000000000"


def test_each_frame_shows_one_whole_pattern(photos):
    audit = audited_capture("burst", photos, load_bench("simulated"), "run")
    assert (audit.summary.complete, audit.retakes, audit.worst_foreign) == (True, 0, 0)
    with Run("run") as run:
        times_s = [capture.time_s for capture in run.index.captures(1)]
        assert "Crosstalk between them is 0.0" in " ".join(event.text for event in run.index.events())
    assert max(times_s) - min(times_s) < 30 / 180


def test_a_repeated_refresh_whose_marker_is_lost_brackets_nothing():
    """Even slots are markers. The refresh of slots 1 to 3 is shown twice, and then only its first frame arrives."""
    slot, starts = np.array([0, 1, 2, 3, 3, 4, 5, 6]), np.array([0, 1, 2, 3, 4, 7, 8, 9.0])
    matches = Matches(slot, *np.ones((3, len(slot))), distinct=slot % 2 == 0, in_tolerance=slot >= 0)
    bracketed, _ = _between_anchors(matches, np.ones(7, bool), Pace(starts, np.ones(7)))
    assert slot[bracketed].tolist() == [1, 5]


@pytest.mark.parametrize(
    ("simulated", "patched", "cause"),
    [
        ({"crosstalk": 0.02}, None, "would hold 2."),
        ({"trigger_cable": False}, None, "No trigger pulses"),
        ({}, (ace2_nodes, "ROW_S", 2e-5), "frames per second of this"),
        ({}, (dlpc900_board, "_CHANNELS", (1, 2, 0)), "in that order"),
    ],
)
def test_a_bench_that_cannot_follow_is_told_why_and_to_use_fast(simulated, patched, cause, photos, monkeypatch):
    if patched:
        monkeypatch.setattr(*patched)
    checks = preflight("burst", photos, load_bench("simulated").with_simulated(**simulated), "run")
    (failed,) = (finding for finding in checks.findings if not finding.passed)
    assert (failed.code, cause in failed.detail, "`fast`" in failed.remedy) == ("burst", True, True)


def test_a_run_only_checks_the_proof_model_unless_the_bench_has_changed(photos, working_folder):
    make_set(working_folder / "set", open_set(photos).images[:4])

    def events_of(name):
        assert capture("fast", "set", bench, name).complete
        with Run(name) as run:
            return [event.kind for event in run.index.events()], run.index.events()[-1].time_s

    with connect("simulated") as bench:
        kinds, took_s = events_of("first")
        assert ("relearnt" in kinds, took_s < 1.5) == (False, True)
        error = latest_calibration(bench.folder).proof["obscured"].error
        bench.rig.change(bump_px=(0.45, 0.0))  # too little to outdate the calibration
        assert "relearnt" in events_of("second")[0]
        assert "relearnt" not in events_of("third")[0]
        assert latest_calibration(bench.folder).proof["obscured"].error != error
