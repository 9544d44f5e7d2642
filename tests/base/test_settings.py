from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import (
    Settings,
    SettingsFile,
    format_settings,
    parse_settings,
    read_settings,
    write_settings,
)
from labcapture_hardware.bench_file import BenchFile


class Camera(Settings):
    serial: str = ""
    exposure_s: float = 1.0
    enabled: bool = True


class Example(SettingsFile):
    name: str | None = None
    camera: Camera = Camera()
    weights: tuple[float, ...] = ()
    notes: dict[str, str] = {}  # noqa: RUF012


CLEAN = "name: Zoë\ncamera:\n  serial: 0042\n  exposure_s: 1e-3\n  enabled: off\nweights: [0.5, 1]\n"
EXPECTED = Example(name="Zoë", camera=Camera(serial="0042", exposure_s=0.001, enabled=False), weights=(0.5, 1))


@pytest.mark.parametrize(
    "content",
    [CLEAN.encode(), CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.encode("utf-16"), f"---\n{CLEAN}".encode()],
)
def test_values_are_read_as_their_fields_type(content):
    Path("a.yaml").write_bytes(content)
    assert read_settings(Path("a.yaml"), Example) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("camera:\n  serial: a\n  exposur_s: 1\n", "line 3.*Did you mean `exposure_s`"),
        ("Nmae: a\n", "line 1.*Did you mean `name`"),
        ("camera:\n  exposure_s: 0,5\n", "line 2.*decimal point"),
        ("camera:\n  exposure_s: .nan\n", "line 2"),
        ("weights: [0,5, 0,25]\n", "decimal commas"),
        ("name: a\nname: b\n", "line 2.*twice"),
        ("camera:\n\tserial: a\n", "line 2.*spaces"),
        ("name: a\n---\nname: b\n", "line 2"),
        ("version: 2\nfuture: 1\n", "version 2.*newer"),
        ("version: 2.0\n", "version 2.*newer"),
        ("", "key: value"),
        ("name: " + "[" * 30 + "]" * 30, "nested deeper"),
        ("name: " + "[" * 50_000, "nest"),
        ("a: &a [*a]\n", "limit"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(12)),
            "limit",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_name_their_line_and_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_settings(text, Example)


def test_keys_and_choices_may_be_in_any_letter_case_but_text_keeps_its_own():
    text = "Name: Lab\nCAMERA:\n  Trigger_Line: line2\n  options: {Serial: LINE2}\nmounts:\n  lp1: {Port: COM3}"
    bench = parse_settings(text, BenchFile)
    assert (bench.name, bench.camera.trigger_line, bench.camera.options) == ("Lab", "Line2", {"Serial": "LINE2"})
    assert bench.mounts["LP1"].port == "COM3"
    with pytest.raises(InputError, match="given twice"):
        parse_settings("name: a\nNAME: b", BenchFile)


def test_unreadable_files_are_reported():
    Path("large.yaml").write_bytes(b"#" * 1_000_001)
    Path("latin.yaml").write_bytes(CLEAN.encode("cp1252"))
    for name, cause in [("large", "limit"), ("latin", "UTF-8"), ("absent", "Cannot read")]:
        with pytest.raises(InputError, match=cause):
            read_settings(Path(f"{name}.yaml"), Example)


def test_a_python_tag_runs_nothing():
    assert parse_settings("name: !!python/name:os.getcwd x\n", Example).name == "x"


@given(st.text() | st.sampled_from(["null", "~", "no", "007", "1e3", "a: b"]), st.floats(-1e30, 1e30))
def test_written_settings_read_back(text, number):
    settings = Example(name=text, weights=(number,), notes={text: text})
    assert parse_settings(format_settings(settings), Example) == settings


def test_writing_makes_the_folder():
    write_settings(Path("new/a.yaml"), EXPECTED)
    assert read_settings(Path("new/a.yaml"), Example) == EXPECTED
