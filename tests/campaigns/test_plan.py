"""What a campaign file means, and the order of its captures. No bench is opened."""

from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from capture_tools import make_set
from labcapture.campaigns.plan import Optics, count_requests, list_captures
from labcapture_calibration.offsets import Placement
from labcapture_hardware.base.settings import parse_settings

BENCH = "name: lab\nimage_px: 16\nsamples: {a: , b: }\n"
SWEEP = "{states: [obscured, reference], offsets_deg: {LP2: [0, 5, -5]}, repeats: 2}"


@pytest.fixture(autouse=True)
def files():
    make_set(Path("set"), np.random.default_rng(0).integers(0, 256, (3, 16, 16)))
    Path("bench.yaml").write_text(BENCH)


def campaign(captures):
    return parse_settings(f"dataset: set\ncaptures: {captures}", lc.Campaign)


def planned(captures):
    return lc.plan_campaign(campaign(captures), "out").captures


def test_each_sample_goes_in_once_and_the_reference_is_captured_once_a_repeat():
    rows = planned(SWEEP)
    assert [row.name.removesuffix("_fast_1") for row in rows[::2]] == [
        *("a", "a_LP2+5", "a_LP2-5", "b", "b_LP2+5", "b_LP2-5", "reference")
    ]
    assert [row.repeat for row in rows] == [1, 2] * 7
    assert not Path("out").exists()


def test_a_file_in_an_awkward_order_asks_less_than_that_order_would():
    grids = ", ".join(f"{{offsets_deg: {{LP2: {angle}}}}}" for angle in (0, 5, 10, 15))
    config, start = lc.load_bench(), Optics.left(Placement())
    as_written = count_requests(list_captures(campaign(f"[{grids}]"), config), config, start)
    assert (sum(row.requests for row in planned(f"[{grids}]")), sum(as_written)) == (9, 19)


def test_a_motor_is_never_asked_for():
    Path("bench.yaml").write_text(BENCH + "mounts: {LP2: {driver: ell14, port: COM3}}")
    assert [row.name for row in planned(SWEEP) if row.requests] == ["a_fast_1", "b_fast_1", "reference_fast_1"]


def test_repeats_that_are_hours_apart_come_in_rounds_that_begin_where_the_last_ended():
    names = [row.name for row in planned("{repeats: 3, every_h: 2}")]
    assert names == [
        f"{sample}_fast_{repeat}" for repeat, order in enumerate(("ab", "ba", "ab"), 1) for sample in order
    ]


@pytest.mark.parametrize(
    ("captures", "cause"),
    [
        ("{samples: c}", "lists no sample `c`"),
        ("{exposure_periods: [1, 2]}", "triggered, so its exposure cannot be varied"),
        ("{offsets_deg: {LP2: 400}}", "offset of LP2"),
        ("{offsets_deg: {LP3: 4}}", "LP3"),
        ("{states: reference, offsets_deg: {LP2: 5}}", "offset only in the obscured state"),
        ("[{repeats: 2}, {repeats: 3, every_h: 8}]", "Two entries list a_fast_2"),
        ("[{}, {sequence: burst}]", "names no `trigger_line`"),
        ("{every_h: 2}", "needs `repeats`"),
        ("{repeats: 1500}", "limit of 2,000"),
        ("{offsets_deg: {LP2: 5}}", "aligned reading"),
    ],
)
def test_a_wrong_campaign_is_refused_before_any_work(captures, cause):
    with pytest.raises(lc.InputError, match=cause):
        lc.run_campaign(campaign(captures), "out")
    assert not Path("out").exists()


def test_a_bench_that_lists_no_samples_takes_one_name_in_the_whole_campaign():
    Path("bench.yaml").write_text("name: lab\nimage_px: 16")
    assert len(planned("[{samples: a}, {samples: a, states: reference}]")) == 2
    with pytest.raises(lc.InputError, match="several samples"):
        planned("[{samples: a}, {samples: b}]")


def test_a_campaign_is_not_written_into_its_plain_folder_of_images():
    lc.export_set("set", "files")
    with pytest.raises(lc.InputError, match="inside the source folder"):
        lc.plan_campaign(campaign("{}"), "files/out", dataset="files")


def test_a_folder_of_other_files_is_refused():
    Path("out").mkdir()
    Path("out/thesis.txt").touch()
    with pytest.raises(lc.InputError, match="not a result of this kind"):
        lc.run_campaign(campaign("{}"), "out")
