"""Whatever is done to the files between the steps, a command that exits 0 has paired the right images."""

import csv
import random
import shutil
from collections import Counter
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import pytest

from capture_tools import in_blocks
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.compare.result import open_comparison
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture.optics.simulate import simulate_set

COUNT = 8
STEPS = {
    "lab": ("process", "run"),
    "sim": ("simulate", "source", "--design", "example", "--like", "lab"),
    "report": ("compare", "sim", "lab", "--allow-partial"),
}


@pytest.fixture(scope="module")
def experiments(tmp_path_factory, _finished):
    """Two experiments whose sources have the same ids for different images."""
    folder = tmp_path_factory.mktemp("experiments")
    shutil.copytree(_finished / ".labcapture", folder / ".labcapture")
    with chdir(folder):
        for seed in (0, 1):
            build_sample_set(f"{seed}/source", COUNT, seed)
            assert capture(in_blocks("fast", 4), f"{seed}/source", "simulated", f"{seed}/run").complete
            process_run(f"{seed}/run", f"{seed}/lab")
            simulate_set(f"{seed}/source", f"{seed}/sim", design="example", like=f"{seed}/lab")
    assert open_set(folder / "0/source").ids == open_set(folder / "1/source").ids
    return folder


def edit_rows(folder, change):
    with (folder / "manifest.csv").open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    with (folder / "manifest.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([header, *change(rows)])


def edit_images(folder, change):
    if (folder / "images.npy").exists():
        np.save(folder / "images.npy", change(np.load(folder / "images.npy")))


def sort_rows(folder, other, rng):
    edit_rows(folder, lambda rows: rng.sample(rows, len(rows)))


def delete_a_row(folder, other, rng):
    edit_rows(folder, lambda rows: rng.sample(rows, len(rows) - 1))


def exchange_ids(folder, other, rng):
    edit_rows(folder, lambda rows: [[rows[1][0], *rows[0][1:]], [rows[0][0], *rows[1][1:]], *rows[2:]])


def rename_ids(folder, other, rng):
    edit_rows(folder, lambda rows: [[f"new {row[0]}", *row[1:]] for row in rows])


def move_images(folder, other, rng):
    edit_images(folder, lambda images: images[rng.sample(range(len(images)), len(images) - rng.randrange(2))])


def convert_images(folder, other, rng):
    edit_images(folder, lambda images: images.astype(np.float32) / np.float32(images.max()))


def copy_over_itself(folder, other, rng):
    shutil.copytree(folder.rename(folder.with_name("moved")), folder, copy_function=shutil.copyfile)
    shutil.rmtree(folder.with_name("moved"))


def swap_the_folder(folder, other, rng):
    shutil.rmtree(folder)
    shutil.copytree(other, folder)


def swap_a_file(folder, other, rng):
    names = ("images.npy", "order.json", "set.yaml", "manifest.csv", "index.sqlite", "run.yaml", "frames/block*")
    chosen = rng.choice([path for name in names for path in sorted(other.glob(name))])
    shutil.copy2(chosen, folder / chosen.relative_to(other))


EDITS = [
    *(sort_rows, delete_a_row, exchange_ids, rename_ids, move_images, convert_images),
    *(copy_over_itself, swap_the_folder, swap_a_file, swap_a_file),
]


def small(image):
    values = cv2.resize(np.asarray(image, np.float32), (32, 32), interpolation=cv2.INTER_AREA).ravel()
    return (values - values.mean()) / values.std()


def test_no_edit_between_the_steps_gives_a_wrong_pair(cli, experiments):
    known = {}
    for name in ("sim", "lab"):
        sets = [open_set(experiments / f"{seed}/{name}") for seed in (0, 1)]
        known[name] = np.array([small(one.raw(index)) for one in sets for index in range(COUNT)])
    ids, outcomes = sets[0].ids, Counter()
    for trial in range(36):
        rng, here = random.Random(trial), Path(str(trial))
        for name in ("source", "run"):
            shutil.copytree(experiments / "0" / name, here / name)
        edits = [(rng.choice(list(STEPS)), rng.choice(EDITS)) for _ in range(rng.randint(1, 3))]
        for out, command in STEPS.items():
            inputs = [word for word in command if (here / word).is_dir()]
            for name, edit in [(rng.choice(inputs), edit) for step, edit in edits if step == out]:
                edit(here / name, experiments / "1" / name, rng)
            with chdir(here):
                status, printed = cli(*command, "--out", out)
            if status:
                assert "Error: " in printed
                break
        else:
            comparison = open_comparison(here / "report")
            for index, name in enumerate(comparison.ids):
                images = dict(zip(("sim", "lab"), comparison.images(index), strict=True))
                shown = {int((known[kind] @ small(image)).argmax()) for kind, image in images.items()}
                assert [ids[place % COUNT] for place in shown] == [name], (trial, edits)
        outcomes[bool(status)] += 1
        shutil.rmtree(here)
    assert min(outcomes[True], outcomes[False]) >= 6
