"""Sets in a notebook."""

import os
import pickle
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc


def make(name="set", shape=(128, 128), seed=0):
    labels, smiles = ["dog", "cat", "", "dog"], ["1", "-1", "1", ""]
    splits = ["train", "train", "test", "test"]
    rows = [{"id": str(n), "label": labels[n], "Smiling": smiles[n], "split": splits[n]} for n in range(4)]
    with lc.create_set(name, rows, shape, np.uint8, lc.Provenance()) as images:
        images[:] = np.random.default_rng(seed).integers(0, 256, images.shape)
    return lc.open_set(name)


def test_a_stored_set_and_a_folder_are_read_by_a_spawned_worker():
    from torch.utils.data import ConcatDataset, DataLoader

    stored = make(shape=(6, 5, 3))
    lc.export_set("set", "folder")
    both = ConcatDataset([stored, lc.open_set("folder").labelled("smiling")])
    ((images, targets),) = DataLoader(both, batch_size=7, num_workers=1, multiprocessing_context="spawn")
    np.testing.assert_array_equal(images.permute(0, 2, 3, 1), stored.read([0, 1, 2, 3, 0, 1, 2]))
    assert (stored.classes, targets.tolist()) == (["cat", "dog"], [1, 0, -1, 1, 1, 0, 1])


def test_class_indices_are_the_same_in_every_split_and_can_be_given():
    images = make()
    test = images.labelled(split="test")
    assert (test.classes, test.rows, test.targets, test[0][0].shape) == (["cat", "dog"], [3], [1], (1, 128, 128))
    assert images.labelled(classes=["dog", "bird", "cat"]).targets == [0, 2, 0]
    with pytest.raises(lc.InputError, match="'cat' is not one of"):
        images.labelled(classes=["dog"])
    with pytest.raises(lc.InputError, match="no val image"):
        images.labelled(split="val")


def test_a_pickled_set_has_no_pixels_and_is_read_from_any_working_folder():
    stored = make()
    lc.export_set("set", "folder")
    for images in (stored, lc.open_set("folder")):
        expected, pickled = images[3][0], pickle.dumps(images)
        assert len(pickled) < 128 * 128 / 2
        with chdir("folder"):
            np.testing.assert_array_equal(pickle.loads(pickled)[3][0], expected)


def test_a_pickled_set_refuses_replaced_images():
    with make() as stored, make("other", seed=1):
        lc.export_set("set", "folder")
        pickles, before = [pickle.dumps(stored), pickle.dumps(lc.open_set("folder"))], Path("set/images.npy").stat()
    shutil.copyfile("other/images.npy", "set/images.npy")
    os.utime("set/images.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("folder/images/1.png").replace("folder/images/0.png")
    for pickled in pickles:
        with pytest.raises(lc.InputError, match="has been replaced"):
            pickle.loads(pickled)[0]
