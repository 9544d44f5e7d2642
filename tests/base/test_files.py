import subprocess
import sys
from pathlib import Path

import pytest

from labcapture.runtime import scratch as scratch_module
from labcapture.runtime.results import refuse_existing_file, result_folder
from labcapture_hardware.base.errors import InputError, LabError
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


def test_two_writers_of_one_file_do_not_mix():
    with atomic_file(Path("a")) as first:
        first.write(b"first, and longer")
        with atomic_file(Path("a")) as second:
            second.write(b"second")
        assert Path("a").read_bytes() == b"second"
    assert (names(), Path("a").read_bytes()) == (["a"], b"first, and longer")


def make_files(files, **options):
    with result_folder(Path("out"), "done.txt", **options) as scratch:
        for name, text in files.items():
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(text)


def texts(folder="out"):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in Path(folder).rglob("*.txt")}


OLD = {"done.txt": "old", "parts/1.txt": "old", "parts/2.txt": "old", "gone/1.txt": "old"}
NEW = {"done.txt": "new", "parts/1.txt": "new", "added.txt": "new"}


def test_overwriting_removes_the_old_result_and_none_of_the_users_files():
    make_files(OLD)
    Path("out/parts/notes.txt").write_text("mine")
    make_files(NEW, overwrite=True)
    assert texts() == NEW | {"parts/notes.txt": "mine"}
    assert not Path("out/gone").exists()
    with pytest.raises(LabError, match=r"notes\.txt is not part of the old result"):
        make_files(NEW | {"parts/notes.txt": "new"}, overwrite=True)
    assert texts()["parts/notes.txt"] == "mine"


@pytest.mark.parametrize("failing", range(9))
def test_a_swap_that_fails_at_any_move_keeps_both_results(monkeypatch, failing):
    make_files(OLD)
    moves, rename = iter(range(100)), scratch_module.rename

    def flaky(source, target):
        if next(moves) == failing:
            raise PermissionError(13, "in use")
        rename(source, target)

    monkeypatch.setattr(scratch_module, "rename", flaky)
    with pytest.raises(LabError, match="old result is unchanged"):
        make_files(NEW, overwrite=True)
    (kept,) = Path().glob("out.*")
    assert (texts(), texts(kept)) == (OLD, NEW)


KILLED = """
import os, pathlib, sys
from labcapture.runtime import results, scratch
moves, rename = iter(range(100)), scratch.rename
scratch.rename = lambda *paths: os._exit(9) if next(moves) == int(sys.argv[1]) else rename(*paths)
with results.result_folder(pathlib.Path("out"), "done.txt", True) as folder:
    for name in ("done.txt", "added.txt"):
        (folder / name).write_text("new")
"""


@pytest.mark.parametrize("moves", [0, 2, 7])
def test_the_next_command_undoes_a_killed_swap_and_clears_its_folder(moves):
    make_files(OLD)
    assert subprocess.run([sys.executable, "-c", KILLED, str(moves)], check=False).returncode == 9
    with result_folder(Path("running"), "done.txt") as running:
        (running / "done.txt").touch()
        make("another", "")
    assert (names(), texts()) == (["another", "out", "running"], OLD)


@pytest.mark.parametrize("name", ["frames.npy", "new/frames.npy"])
def test_a_users_folder_with_the_name_of_a_scratch_folder_is_kept(name):
    mine = Path("run.partial-270102", name)
    mine.parent.mkdir(parents=True)
    mine.touch()
    make("out", "")
    assert names("run.partial-270102") == [mine.parts[1]]


@pytest.mark.skipif(sys.platform == "win32", reason="links need an administrator")
def test_a_link_is_replaced_and_not_the_file_behind_it():
    make_files(OLD)
    for name, target in {"inside": "out/mine.txt", "outside": "mine.txt"}.items():
        Path(target).write_text("mine")
        Path("out", name).symlink_to(Path(target).resolve())
    make_files(NEW, overwrite=True, also_replaces=[Path("out/inside"), Path("out/outside")])
    assert (texts(), Path("mine.txt").read_text()) == (NEW | {"mine.txt": "mine"}, "mine")


@pytest.mark.parametrize("during", [1, 6])
def test_two_commands_that_finish_at_once_do_not_mix_their_files(monkeypatch, during):
    make_files(OLD)
    moves, rename = iter(range(100)), scratch_module.rename
    second = result_folder(Path("out"), "done.txt", overwrite=True)
    (second.__enter__() / "done.txt").write_text("second")

    def interrupted(source, target):
        if next(moves) == during:
            with pytest.raises(LabError, match="the new one is in"):
                second.__exit__(None, None, None)
        rename(source, target)

    monkeypatch.setattr(scratch_module, "rename", interrupted)
    make_files(NEW, overwrite=True)
    (kept,) = Path().glob("out.*")
    assert (texts(), texts(kept)) == (NEW, {"done.txt": "second"})
