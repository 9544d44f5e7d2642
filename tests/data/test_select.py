"""Subsets, and what later steps accept beside them."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from labcapture.data.select import choose_rows

ROWS = [
    {
        "id": f"{n:03d}",
        "split": "train" if n < 60 else "val" if n < 90 else "test",
        "label": "cat" if n % 5 else "a=b",
        "Smiling": ["1", "-1"][n % 2],
    }
    for n in range(100)
]


def make(name, rows=ROWS, seed=0, dtype=np.uint8, origin=None, **about):
    with lc.create_set(name, rows, (8, 8), dtype, lc.Provenance(**about), origin=origin) as images:
        images[:] = np.random.default_rng(seed).integers(0, 256, images.shape)
    return lc.open_set(name)


def derive(source, name, count=None):
    """As a capture that stopped after `count` images."""
    kept = list(range(count or len(source)))
    rows, about = [source.rows(n) for n in kept], {"selected_from": source.provenance.selected_from}
    return make(name, rows, 1, np.float16, source.origin[kept], kind="lab", **about)


def select(source, name, **options):
    return lc.open_set(lc.select_set(source.path, name, **options).path)


def test_values_of_one_column_are_alternatives_and_columns_must_all_hold(cli):
    whole = make("whole")
    options = "--split", "Validation", "--split", "test", "--label", "a=b", "--label", "smiling=-1"
    status, printed = cli("dataset", "select", "whole", *options, "--out", "part")
    part = lc.open_set("part")
    assert (status, part.ids) == (0, ["065", "075", "085", "095"])
    assert "4 of the 100 images" in printed
    assert [part.rows(n) for n in range(4)] == [whole.rows(n) for n in (65, 75, 85, 95)]
    np.testing.assert_array_equal(part.images, whole.images[65::10])
    assert not part.is_derived


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "dog"], "It has a=b, cat"),
        (["--label", "Smile=1"], "The columns are id, split, label, source, Smiling"),
        (["--split", "dev"], "no split 'dev'"),
        (["--split", "test", "--label", "id=001"], "together"),
        (["--equal"], "--limit"),
    ],
)
def test_a_wrong_choice_is_refused_with_what_there_is(cli, options, message):
    make("whole")
    status, printed = cli("dataset", "select", "whole", *options, "--out", "part")
    assert (status, message in printed, Path("part").exists()) == (2, True, False)


def test_a_limit_keeps_the_shares_and_depends_on_the_seed_but_not_on_the_order():
    whole, backwards = make("whole"), make("backwards", ROWS[::-1])
    rows = choose_rows(whole, limit=50)
    assert Counter(whole.splits[n] for n in rows) == {"train": 30, "val": 15, "test": 5}
    assert Counter(whole.labels[n] for n in rows) == {"cat": 40, "a=b": 10}
    assert {backwards.ids[n] for n in choose_rows(backwards, limit=50)} == {whole.ids[n] for n in rows}
    assert choose_rows(whole, limit=50, seed=1) != rows
    assert len({whole.splits[n] for n in choose_rows(whole, limit=3)}) == 3
    assert Counter(whole.labels[n] for n in choose_rows(whole, limit=20, equal=True)) == {"cat": 10, "a=b": 10}


def test_what_stems_from_a_subset_pairs_with_what_stems_from_its_parent_wherever_they_are():
    whole = make("whole")
    part = select(whole, "part", split=["val", "test"])
    smaller, lab = select(part, "smaller", limit=9), derive(whole, "lab")
    whole.close()
    whole = lc.open_set(Path("whole").rename("moved"))
    for a in (smaller, derive(smaller, "of smaller"), select(lab, "of lab", split="test")):
        for b in (whole, part, lab):
            in_a, in_b = lc.pair_ids(a, b)
            assert [a.ids[n] for n in in_a] == [b.ids[n] for n in in_b] == a.ids
            assert len(lc.pair_ids(b, a)[0]) == len(a)


def test_an_incomplete_capture_or_other_images_are_still_refused():
    whole = make("whole")
    part, stopped = select(whole, "part", split="test"), derive(whole, "stopped", 95)
    of_part = derive(part, "of part", 9)
    for a, b in [
        (of_part, whole),
        (of_part, part),
        (part, stopped),
        (select(stopped, "of stopped", split="test"), whole),
        (part, select(whole, "cats", label="cat")),
        (part, make("same ids", seed=2)),
    ]:
        with pytest.raises(lc.InputError, match="only partly match"):
            lc.pair_ids(a, b)
    with pytest.raises(lc.InputError, match="different source images"):
        lc.pair_ids(lc.open_set("same ids"), derive(part, "complete"), a_is_source=True)


def test_a_subset_of_a_lab_set_keeps_its_record_flat_origin_and_findings():
    whole, record = make("whole"), lc.LabRecord(run="r", sequence="s", state="obscured", dmd_mode="video", source_px=8)
    about = {"kind": "lab", "lab": record, "sample": "A", "findings": (lc.Finding("flicker", "failed"),)}
    lab = make("lab", seed=1, dtype=np.float16, origin=whole.origin, **about)
    np.savez("lab/flat.npz", hot_spot=np.ones((8, 8)))
    part = select(lab, "part", split="test")
    assert {name: getattr(part.provenance, name) for name in about} == about
    assert Path("part/flat.npz").read_bytes() == Path("lab/flat.npz").read_bytes()
    assert part.origin.digests.tolist() == whole.content.digests[90:].tolist()
    assert part.content.digests.tolist() == lab.content.digests[90:].tolist()
    with pytest.raises(lc.InputError, match="holds an input"):
        lc.select_set("lab", "lab", limit=1, overwrite=True)
