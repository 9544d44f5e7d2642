"""What the manual names without running it exists: commands, options, imports, settings keys and links."""

import ast
import importlib.metadata
import inspect
import pkgutil
import re
from contextlib import suppress

import pytest
import typer

import labcapture.api as lc
from labcapture.campaigns.file import Campaign
from labcapture.capture.sequence import Sequence
from labcapture.cli.main import app
from labcapture.fabrication.cell import UnitCell
from labcapture.learning.studies.file import Study
from labcapture.optics.design import Design
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import parse_settings
from labcapture_hardware.bench_file import BenchFile
from manual_pages import PAGES, README, ROOT, commands, fences, page_name, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=page_name)
TOP = typer.main.get_command(app)


def all_commands(group=TOP, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from all_commands(command, (*path, name))
        else:
            yield " ".join((*path, name))


def check_command(words):
    command, rest = TOP, list(words)
    while rest and hasattr(command, "commands") and not rest[0].startswith("-"):
        first, *others = rest.pop(0).split("|")
        assert {first, *others} <= set(command.commands), f"no such command: {words}"
        command = command.commands[first]
    known = {"--help", *(option for parameter in command.params for option in parameter.opts)}
    assert set(re.findall(r"--[a-z][a-z-]*", " ".join(rest))) <= known, f"no such option: {words}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("words", [["captur"], ["dataset", "coco", "ROOT", "[--colour]"]])
def test_a_wrong_synopsis_is_noticed(words):
    with pytest.raises(AssertionError, match="no such"):
        check_command(words)


@each_page
def test_each_code_block_says_whether_it_runs(page):
    assert {fence.language for fence in fences(page)} <= {"sh", "python", "console", "py", "yaml", "toml", "text"}


@each_page
def test_synopses_name_real_commands_and_options(page):
    lines = [words for fence in fences(page, "console") for words in commands(fence.text)]
    lines += [span.split() for span in re.findall(r"`((?:labcapture|python) [^`]+)`", prose(page))]
    for words in lines:
        if "labcapture" in words:
            check_command(words[words.index("labcapture") + 1 :])
        elif words[:2] == ["python", "run.py"] and words[2] != "test":
            check_command(words[2:])
        elif words[0] == "python" and words[1].endswith(".py"):
            assert (ROOT / words[1]).is_file()


@each_page
def test_python_that_is_not_run_imports_real_names(page):
    for fence in fences(page, "py"):
        for node in ast.walk(ast.parse(fence.text)):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    assert pkgutil.resolve_name(f"{node.module}.{alias.name}")


@each_page
def test_yaml_examples_are_valid_files(page):
    for fence in fences(page, "yaml"):
        read = []
        for model in (Sequence, Design, UnitCell, Study, Campaign, BenchFile):
            is_part = model is BenchFile and not fence.text.startswith("name:")
            with suppress(InputError):
                read.append(parse_settings("name: lab\n" * is_part + fence.text, model))
        assert read, f"line {fence.line} is no kind of settings file"


@each_page
def test_links_resolve(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target


def test_every_page_and_benchmark_is_listed():
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in prose(README)] == []
    listed = prose(ROOT / "benchmarks" / "README.md")
    assert [script.name for script in (ROOT / "benchmarks").glob("[!_]*.py") if f"`{script.name}`" not in listed] == []


def test_every_command_has_its_function():
    rows = re.findall(r"^\| `([a-z][a-z ]*)[^|]*\| `([\w.]+)\(([^)]*)\)", prose(ROOT / "docs" / "python.md"), re.M)
    assert set(all_commands()) <= {command.strip() for command, _, _ in rows}
    for _, name, arguments in rows:
        assert set(re.findall(r"\w+", arguments)) <= set(inspect.signature(getattr(lc, name)).parameters), name


@each_page
def test_the_manual_shows_only_the_api_and_what_a_driver_needs(page):
    text = page.read_text(encoding="utf-8")
    assert [name for name in re.findall(r"\blc\.(\w+)", text) if name not in lc.__all__] == []
    if page.name not in ("architecture.md", "dmd.md", "drivers.md", "CHANGELOG.md"):
        assert set(re.findall(r"(?<![\w./])labcapture[._][a-z_]+", text)) <= {"labcapture.api"}


@pytest.mark.parametrize("group", [[], ["dataset"], ["train"], ["export"]])
def test_help_lists_every_command_with_its_complete_description(cli, group):
    status, printed = cli(*group, "--help")
    assert status == 0
    for name, command in (TOP.commands[group[0]] if group else TOP).commands.items():
        assert " ".join([name, *command.help.split("\n")[0].split()]) in " ".join(printed.split())


def test_the_version_is_the_installed_one(cli):
    assert cli("--version") == (0, f"labcapture {importlib.metadata.version('labcapture')}\n")


def test_nothing_says_to_install_the_project_by_name():
    """It is not on PyPI, where someone else could take the name."""
    sources = [path for top in ("labcapture", "gui", "calibration", "hardware") for path in (ROOT / top).rglob("*.py")]
    by_name = re.compile(r"pip install \W?labcapture")
    assert [path for path in PAGES + sources if by_name.search(path.read_text(encoding="utf-8"))] == []
