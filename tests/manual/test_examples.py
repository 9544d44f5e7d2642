"""The manual's `sh` and `python` fences run as they are written."""

import shutil
from contextlib import chdir

import pytest

from labcapture.cli.main import main
from manual_pages import PAGES, README, commands, fences, page_name

RUN = ("sh", "python")


def run_page(page):
    names = {"__name__": "__main__"}
    for fence in fences(page, *RUN):
        if fence.language == "python":
            exec(compile("\n" * fence.line + fence.text, page, "exec"), names)
            continue
        for program, *arguments in commands(fence.text):
            assert program == "labcapture"
            with pytest.raises(SystemExit) as stop:
                main(arguments)
            assert stop.value.code == 0, f"{page_name(page)}, line {fence.line}: labcapture {' '.join(arguments)}"


@pytest.fixture(scope="module")
def after_readme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    with chdir(folder):
        run_page(README)
    return folder


def test_the_readme_example_writes_a_report(after_readme):
    assert "SSIM" in (after_readme / "report" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if page != README and fences(page, *RUN)], ids=page_name)
def test_a_page_runs_after_the_readme(page, after_readme, working_folder):
    shutil.copytree(after_readme, working_folder, dirs_exist_ok=True)
    run_page(page)
