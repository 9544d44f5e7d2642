import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from labcapture_hardware.base import tables
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.tables import read_table, read_text, read_written_table, write_table


def table(text, key_column=None):
    Path("table.csv").write_bytes(text.encode())
    return read_table(Path("table.csv"), key_column)


SAME_TABLE = {
    "clean": "angle,power\n0,0.5\n10.5,1250.25\n",
    "windows": "\ufeffangle,power\r\n0,0.5\r\n10.5,1250.25",
    "old mac": "angle,power\r0,0.5\r10.5,1250.25\r",
    "semicolons": "angle;power\n0;0,5\n10,5;1250,25\n",
    "semicolons and points": "angle;power\n0;0.5\n10.5;1250.25\n",
    "tabs": "angle\tpower\n0\t0,5\n10,5\t1250,25\n",
    "aligned": "angle   power\n   0      0.5\n10.5  1250.25  \n",
    "spaces after commas": "angle, power\n0, 0.5\n10.5, 1250.25\n",
    "quoted decimal commas": 'angle,power\n0,"0,5"\n"10,5","1250,25"\n',
    "thousands": 'angle,power\n0,0.5\n10.5,"1,250.25"\n',
    "german thousands": "angle;power\n0;0,5\n10,5;1.250,25\n",
    "title": "Sweep of LP2, 3 March\n\nangle,power\n0,0.5\n10.5,1250.25\n",
    "title with a number": "Run;7\nangle;power\n0;0,5\n10,5;1250,25\n",
    "separator line": "sep=;\nangle;power\n0;0,5\n10,5;1250,25\n",
    "empty rows and columns": ",,,\n,angle,power,\n,0,0.5,\n,,,\n,10.5,1250.25,\n\n",
    "comments": "# made by a script\n# angle power\n0 0.5\n# moved\n10.5 1.25025e3\n",
    "comments with separators": "# LP2, by hand; 3 March, 2024\nangle,power\n# from 0, up\n0,0.5\n10.5,1250.25\n",
    "footer": "angle,power\n0,0.5\n10.5,1250.25\n\nMean,625.4\n[EndOfFile]\n",
    "rule": "angle  power\n-----  -----\n0  0.5\n10.5  1250.25\n------------\n",
    "settings above": "Wavelength;633\nRange;2\nAverage;10\nangle;power\n0;0,5\n10,5;1250,25\n",
    "letter case": "ANGLE,Power \n0,5E-1\n+10.5,1250.25\n",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_saved_forms_give_the_clean_result(text):
    found = table(text)
    assert found.numbers("angle").tolist() == [0, 10.5]
    assert found.numbers("power").tolist() == [0.5, 1250.25]
    assert found.width == 2


@pytest.mark.parametrize(
    ("text", "header", "columns"),
    [
        ("0,0.5\n10,2\n", [], [[0, 10], [0.5, 2]]),
        ("0;0,5\n10;2,5\n", [], [[0, 10], [0.5, 2.5]]),
        ("0,5 1,5\n2,5 3,5\n", [], [[0.5, 2.5], [1.5, 3.5]]),
        ("value\n0,5\n-0,25\n", ["value"], [[0.5, -0.25]]),
        ("0,5\n1\n0,25\n", [], [[0.5, 1, 0.25]]),
        ("a,b\ndeg,-\n0,0.5\n", ["a (deg)", "b"], [[0], [0.5]]),
        ("a,b\nmrad,furlong\n0,0.5\n", ["a (mrad)", "b (furlong)"], [[0], [0.5]]),
        ("a (deg) b [mW]\n0 0.5\n", ["a (deg)", "b [mW]"], [[0], [0.5]]),
        ("#Licence: BY, see below\n1,2.5,3\n", [], [[1], [2.5], [3]]),
        ("Our camera, in March\n1,2.5,3\n", [], [[1], [2.5], [3]]),
        ("j,c (waves at 532 nm)\n3,0\n4,1\n", ["j", "c (waves at 532 nm)"], [[3, 4], [0, 1]]),
        ("My sweep\n0,0.5\n10,2\n", [], [[0, 10], [0.5, 2]]),
        ("a,b\n1,234\n5,678\n", ["a", "b"], [[1, 5], [234, 678]]),
        ("a;b\n1,234;0,5\n5,678;\u22121\n", ["a", "b"], [[1.234, 5.678], [0.5, -1]]),
    ],
)
def test_headers_and_columns(text, header, columns):
    found = table(text)
    assert found.header == header
    assert [found.numbers(index).tolist() for index in range(found.width)] == columns


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1;1,234\n2;5,678\n", "line 2.*thousands"),
        ("a;b\n1;0,5\n2;0.25\n3;0,75\n", "line 3.*mixes"),
        ("a\tb\n1\t0,5\n2\t1.250\n3\t0,25\n", "line 3.*1.25 or.*1250"),
        ("a\tb\n1\t950\n2\t1.250\n", "line 3.*1.25 or.*1250"),
        ("O,0.5\n1,0.25\n2,1.5\n", "line 1.*not a number"),
        ("a,b\n1,2\n3,4\nl5,6\n", "line 4.*not a number"),
        ("a,b\n0,5,1,5\n2,5,3,5\n", "decimal commas"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3"),
        ("a,b\n1,2\n3,\n4,5\n", "line 3.*missing"),
        ("a,b\n1,\n3,4\n4,5\n", "line 2.*missing"),
        ("a,b\nO,2\n3,4\n4,5\n", "line 2.*not a number"),
        ("a,b\n1,2\n3,n/a\n4,5\n", "line 3.*'n/a'"),
        ("a,b\n1,2\n3,1e999\n", "line 3.*too large"),
        ("a,b\n1,2\n#DIV/0!,3\n4,5\n", "line 3.*DIV"),
        ("a,b\n#N/A,5\n1,2\n2,3\n", "line 2.*N/A"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_ambiguous_tables_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        np.column_stack([table(text).numbers(index) for index in (0, 1)])


def test_other_encodings_missing_columns_and_limits_are_reported(monkeypatch):
    Path("wide.csv").write_bytes(b"PK\3\4\0\0 a workbook")
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_table(Path("wide.csv"))
    with pytest.raises(InputError, match=r"no column `power`.*a, b"):
        table("a,b\n1,2\n").numbers("power")
    with pytest.raises(InputError, match="two columns"):
        table("a,A\n1,2\n").numbers("a")
    monkeypatch.setattr(tables, "MAX_BYTES", 5)
    with pytest.raises(InputError, match="limit"):
        table("a,b\n1,2\n")


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    write_table(Path("out.csv"), ["id", "value"], [["=1+1", -0.5], ["@x", "-2"], ["-2+3", 1], [" =A1", 2]])
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "-0.5"], ["'@x", "-2"], ["'-2+3", "1"], ["' =A1", "2"]]


@given(st.lists(st.tuples(*[st.text("='+-@ ,;\t\r\n\"#|é1", max_size=5)] * 2), max_size=5))
def test_any_text_reads_back_exactly(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    rows = [[first, f"row{index}", second] for index, (first, second) in enumerate(cells)]
    write_table(path, ["a", "id", "b"], rows)
    assert read_table(path, "id").rows == rows
    assert read_written_table(path).rows == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["µm", "°\n", "j,c (µm)\n4,1\n", "Größe;°C;±µ²\n1;2;3\n", "a,1\n" * 9000 + "é"], ids=len
)
def test_short_text_is_decoded_exactly(text, encoding):
    Path("text.csv").write_bytes(text.encode(encoding))
    assert read_text(Path("text.csv")) == text


def test_time_stamps_do_not_hide_the_separator():
    found = table("when,angle,power\n2024-03-01 12:00:00,0,0.5\n2024-03-01 12:00:05,10,\n2024-03-01 12:00:09,20,2\n")
    np.testing.assert_array_equal(found.numbers("power", missing_ok=True), [0.5, np.nan, 2])


@pytest.mark.parametrize("text", ["id;ssim\n1;0,5\n", "id;ssim\n1;1\n", "id,ssim\n1\n", ""])
def test_a_written_table_that_was_changed_is_refused(text):
    Path("pairs.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match="another program"):
        read_written_table(Path("pairs.csv"))
