from pathlib import Path

import pytest

from labcapture.runtime.results import refuse_existing_file, result_folder
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.files import atomic_file


def make(out, text, fail=False, **options):
    with result_folder(Path(out), "done.txt", **options) as scratch:
        (scratch / "done.txt").write_text(text)
        if fail:
            raise RuntimeError


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_failed_write_leaves_the_old_file():
    Path("a").write_bytes(b"old")

    def write():
        with atomic_file(Path("a")) as file:
            file.write(b"new")
            raise RuntimeError

    with pytest.raises(RuntimeError):
        write()
    assert (names(), Path("a").read_bytes()) == (["a"], b"old")


def test_a_result_is_replaced_only_on_request_and_on_success():
    make("out", "first")
    Path("out/mine.txt").write_text("notes")
    with pytest.raises(InputError, match="--overwrite"):
        make("out", "second")
    with pytest.raises(RuntimeError):
        make("out", "second", fail=True, overwrite=True)
    assert (names(), Path("out/done.txt").read_text()) == (["out"], "first")
    make("out", "third", overwrite=True)
    assert (names("out"), Path("out/done.txt").read_text()) == ([".written.json", "done.txt", "mine.txt"], "third")


def test_other_folders_and_inputs_are_never_replaced():
    Path("photos").mkdir()
    Path("photos/a.png").touch()
    with pytest.raises(InputError, match="not a result of this kind"):
        make("photos", "", overwrite=True)
    make("out", "first")
    with pytest.raises(InputError, match="holds an input"):
        make("out", "", overwrite=True, inputs=[Path("photos/../out")])
    with pytest.raises(InputError, match="already exists"):
        refuse_existing_file(Path("photos"), overwrite=True)
    with pytest.raises(InputError, match="Cannot write"):
        make("photos/a.png/out", "")
