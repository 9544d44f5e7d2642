"""What `export set` adds for publication."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import labcapture.api as lc
from labcapture.data.public import without_folders

LABELS = ["cat", "Cat", "../up", "CON", "", "unlabelled", "val"]


def make(unit, dtype=np.float32, **about):
    rows = [{"id": f"{n:02d}", "split": ["train", "test"][n // 7], "label": LABELS[n % 7]} for n in range(len(unit))]
    with lc.create_set("set", rows, unit.shape[1:], dtype, lc.Provenance(**about)) as images:
        images[:] = unit * (65535 if dtype is np.uint16 else 1)
    return rows


def card():
    _, front, text = Path("out/README.md").read_text(encoding="utf-8").split("---\n", 2)
    return yaml.safe_load(front), text


@pytest.mark.parametrize(("dtype", "shape", "peak"), [(np.uint16, (4, 4), 1), (np.float32, (4, 4, 3), 0.01)])
def test_torchvision_gets_each_split_and_label_with_the_right_greys(dtype, shape, peak):
    from torchvision.datasets import ImageFolder

    unit = np.random.default_rng(0).random((14, *shape))
    unit /= unit.max()
    rows = make(unit * peak, dtype)
    lc.export_set("set", "out", file_format="tiff" if dtype is np.float32 else None)
    front, text = card()
    assert f"0 to 255 stand for 0 to {peak} " in text
    assert [one["split"] for one in front["configs"][0]["data_files"]] == ["train", "test"]
    for split in ("train", "test"):
        folder = ImageFolder(f"out/data/{split}")
        listed = [json.loads(line) for line in Path(f"out/data/{split}/metadata.jsonl").read_bytes().splitlines()]
        by_file = {Path("out/data", split, row["file_name"]): row for row in listed}
        assert len({name.casefold() for name in folder.classes}) == len(folder) == len(LABELS)
        assert "val" not in folder.classes
        for (image, _), (path, _) in zip(folder, folder.samples, strict=True):
            row = by_file[Path(path)]
            assert rows[int(row["id"])].items() <= row.items()
            assert abs(np.array(image) / 255 - np.atleast_3d(unit[int(row["id"])])).max() < 0.003


def test_the_card_has_the_record_as_text_and_no_file_names_a_folder_of_this_computer(cli):
    lab = lc.LabRecord(run=r"C:\Users\Ann Lee\run 1", sequence="fast", state="obscured", dmd_mode="video", source_px=4)
    about = {"sample": "<b>M_2</b>", "note": "dusty\n# [lens](x)", "dials_deg": {"lp2": 92.5}, "simulated_bench": True}
    finding = lc.Finding("flicker", "failed", "LED", "See /home/Ann Lee/runs/log.txt for 1/2 of them.")
    details = {"dataset": "/home/Ann Lee/photos", "bench": "table 2"}
    make(np.ones((3, 4, 4)), kind="lab", lab=lab, findings=(finding,), details=details, **about)
    status, printed = cli("export", "set", "set", "--out", "out", "--licence", "CC BY 4.0")
    assert (status, "has no psf.npy" in printed) == (0, True)
    front, text = card()
    assert (front["license"], "simulated-bench" in front["tags"]) == ("cc-by-4.0", True)
    for words in [r"\<b\>M_2\</b\>", r"dusty \# \[lens\](x)", "lp2 92.5°", "table 2", "See log.txt for 1/2 of them."]:
        assert words in text
    assert "simulated bench" in text
    files = {path.relative_to("out").as_posix(): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert not [name for name, content in files.items() if b"Ann Lee" in content]
    listed = files.pop("SHA256SUMS").decode().splitlines()
    del files[".written.json"]
    assert sorted(listed) == sorted(f"{hashlib.sha256(data).hexdigest()}  {name}" for name, data in files.items())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\\nas\ann\a.npy, at 3 / 4 or 1/2/3", "a.npy, at 3 / 4 or 1/2/3"),
        ("/home/ann/a and /home/bo/b", "a and b"),
        ("../../ann/d.yaml", "d.yaml"),
        ("/Ann Lee/2027/a.npy, /Disk 2/ann/b.npy", "a.npy, b.npy"),
        ("ND 0.3 /LED 5/10 mA, gain 1 /2 /3", "ND 0.3 /LED 5/10 mA, gain 1 /2 /3"),
        ("see https://example.org/a/b", "see https://example.org/a/b"),
    ],
)
def test_only_folders_are_removed_from_a_text(text, expected):
    assert without_folders(text) == expected


def test_a_simulations_psf_gives_the_simulation_again_and_a_changed_one_is_left_out():
    make(np.random.default_rng(0).random((2, 16, 16)))
    np.save("mine.npy", np.pad(np.random.default_rng(1).random((5, 5)), 5))
    with lc.simulate_set("set", "blurred", psf="mine.npy", psf_scale=1.5) as blurred:
        lc.export_set("blurred", "out")
        with lc.simulate_set("set", "again", psf="out/psf.npy") as again:
            np.testing.assert_allclose(again.images, blurred.images, atol=1e-5)
    np.save("mine.npy", np.pad(np.ones((5, 5)), 5))
    lc.export_set("blurred", "out", overwrite=True)
    assert not Path("out/psf.npy").exists()
    assert "No PSF" in card()[1]
