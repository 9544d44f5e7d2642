"""`dataset folder --labels`."""

from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from labcapture.data.images import write_png
from labcapture.data.label_tables import with_labels
from labcapture.data.listing import list_folder


def make_folder(*names):
    for seed, name in enumerate(names or ["000002", "000003", "000004"]):
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        write_png(Path("images", f"{name}.png"), np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8))


def joined(*texts, resplit=False):
    tables = [Path(f"table{number}.txt") for number in range(len(texts))]
    for table, text in zip(tables, texts, strict=True):
        table.write_bytes(text.encode())
    return with_labels(list_folder(Path("images")), tables, None, resplit)


def test_celebas_lists_give_columns_and_splits_that_survive_an_export(cli):
    make_folder()
    lists = {
        "list_attr_celeba.txt": "4\r\n5_o_Clock_Shadow Smiling \r\n000001.jpg -1 -1\r\n000002.jpg -1  1\r\n"
        "000003.jpg  1 -1\r\n000004.jpg  1  1\r\n",
        "identity_CelebA.txt": "000001.jpg 4\n000002.jpg 3\n000003.jpg 2\n000004.jpg 3\n",
        "list_eval_partition.txt": "000001.jpg 0\n000002.jpg 0\n000003.jpg 1\n000004.jpg 2\n",
    }
    for name, text in lists.items():
        Path(name).write_bytes(text.encode())
    options = [word for name in lists for word in ("--labels", name)]
    status, printed = cli("dataset", "folder", "images", *options, "--label-column", "smiling", "--out", "set")
    assert (status, "'000001.jpg' in line 3" in printed) == (0, True)
    lc.export_set("set", "export")
    lc.build_folder_set("export", "again", size_px=8)
    for images in map(lc.open_set, ["set", "export", "again"]):
        assert images.columns["5_o_Clock_Shadow"] == ["-1", "1", "1"]
        assert images.columns["Smiling"] == images.labels == ["1", "-1", "1"]
        assert (images.columns["identity"], images.splits) == (["3", "2", "3"], ["train", "val", "test"])


@pytest.mark.parametrize(
    "text",
    [
        "image_id,who,age\n000002.jpg,Ann Lee,3\n000003.jpg,Bo,2\n000004.jpg,Zoë,4\n",
        "\ufeffDay;;\r\n\r\nwho;File Name;age\r\nZoë;C:\\000004.PNG;4\r\nBo;./000003.png;2\r\nAnn Lee;000002;3\r\n",
        "Faces\nshot\twho\tage\n1.jpg\tBo\t2\n000002.jpg\tAnn\xa0Lee\t3\n000003.jpg\tBo\t2\n000004\tZoë\t4\n",
        ",path,who,age\n2,images/000004.png,Zoë,4\n3,images/000002.png,Ann Lee,3\n4,images/000003.png,Bo,2\n",
        '# id,who,age\n2,"Ann Lee",3\n# checked, by, hand, twice\n3,Bo,2\n4,Zoë,4\n4,Zoë,4\n',
        "id,shot,who,age\n2,000004,Zoë,4\n3,000002,Ann Lee,3\n4,000003,Bo,2\n",
        "tag,file,who,age\n#f00,000002.png,Ann Lee,3\n#0f0,000003.png,Bo,2\n#00f,000004.png,Zoë,4\n",
        'who age\n000002.png "Ann Lee" 3\n000003.png Bo 2\n000004.png Zoë 4\n',
    ],
)
def test_a_table_as_users_save_it(text):
    make_folder()
    found = joined(text)
    assert [(row["who"], row["age"]) for row in found.rows] == [("Ann Lee", "3"), ("Bo", "2"), ("Zoë", "4")]
    assert not found.findings


def test_a_table_without_a_header_keeps_a_first_row_that_has_no_image():
    make_folder("b", "c")
    found = joined("a,cat\nb,dog\nc,cat\n")
    assert [(row["table0"], row["label"]) for row in found.rows] == [("dog", "dog"), ("cat", "cat")]


def test_tables_complete_each_other_and_an_image_without_a_row_is_a_finding():
    make_folder()
    found = joined("file,Label,ID,Split\n2,cat,7,Valid\n", "file,label\n3,Cat\n4,#N/A\n")
    assert [(row["label"], row["table_id"], row["split"]) for row in found.rows] == [
        ("cat", "7", "val"),
        ("Cat", "", ""),
        ("", "", ""),
    ]
    assert [(finding.code, finding.value) for finding in found.findings] == [("unlabelled-images", 2)]
    assert any("both 'Cat' and 'cat'" in note for note in found.notes)
    assert not any(row["split"] for row in joined("file,split,x\n2,fold 1,a\n", resplit=True).rows)


def test_an_image_with_no_label_in_the_table_does_not_keep_that_of_its_folder():
    make_folder("cat/1", "cat/2", "dog/3")
    found = joined("file,label\n1.png,young\n2.png,#REF!\n")
    assert ([row["label"] for row in found.rows], found.findings[0].value) == (["young", "", ""], 2)


def test_folders_tell_equal_names_apart():
    make_folder("cat/1", "dog/1", "dog/2")
    found = joined("file,age\nphotos\\dog\\1.png,old\nCAT/1,young\n2.png,new\nbird/2.png,other\n")
    assert [(row["label"], row["age"]) for row in found.rows] == [("cat", "young"), ("dog", "old"), ("dog", "new")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,age\n1.png,3\n", r"line 2: '1.png' could be a/1.png or b/1.png"),
        ("file,age\n2.png,3\n2,4\n", "line 3: `age` of b/2.png is '4'"),
        ("file,age\n9.png,2\n", "No row of table0.txt names an image"),
        ("image,age\nann,2\nbo,3\n", "it has 'ann', and the folder"),
        ("file male young\n2.png 1 -1\n3.png  1\n", "line 3: 2 cells"),
        ("2 3\n3 2\n", "both name images"),
        ("ID,Photo no,age\n2,3,old\n3,2,young\n", "both name images"),
        ("file,split\n2.png,1\n", "the split '1'"),
        ("file,age,Age\n2.png,1,2\n", "two columns"),
        ("file,age\n2.png,1,2\n", "3 cells"),
        ("2.png\n", "no row with the name of one of the images and a label"),
    ],
)
def test_an_ambiguous_table_is_refused(text, message):
    make_folder("a/1", "b/1", "b/2", "b/3")
    with pytest.raises(lc.InputError, match=message):
        joined(text)
