import gc
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# No test may read the user's own setting, or send them a message. This file never exists.
os.environ["LABCAPTURE_ALERTS_FILE"] = str(Path(__file__).with_name("no-such-folder") / "alerts.json")
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core to itself
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child process would compile the project again

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through torch's and pytest's million objects


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    """Calibrations are kept in the working folder, so each test gets its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def quick_figures(request, monkeypatch):
    """Hundreds of tests draw a report. Only those that use `figure_files` fit its margins and save PDFs and tables."""
    from labcapture.report import figures

    def without_layout(figure, kind, draw=figures._drawn):
        figure.set_layout_engine(None)
        return draw(figure, kind)

    if "figure_files" not in request.fixturenames:
        monkeypatch.setattr(figures, "_save_pdf_and_csv", lambda *_: None)
        monkeypatch.setattr(figures, "_drawn", without_layout)


@pytest.fixture
def figure_files():
    pass


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the external data in ../shared is missing")
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command in this process and return its exit status and its output."""
    from labcapture.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return run


@pytest.fixture
def xvfb(tmp_path, monkeypatch):
    """Start a private X server of a given size, and return the file of its frame buffer."""

    def start(size, *options):
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-fbdir", tmp_path, "-nolisten", "tcp"]
        server = subprocess.Popen([*command, "-noreset", *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        stack.callback(stack.enter_context(server).terminate)
        monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
        monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
        return tmp_path / "Xvfb_screen0"

    with ExitStack() as stack:
        yield start


@pytest.fixture
def alert_service(tmp_path_factory, monkeypatch):
    """A local service, and a setting file of this test's own that does not name it yet."""
    from alert_service import Service

    monkeypatch.setenv("LABCAPTURE_ALERTS_FILE", str(tmp_path_factory.mktemp("user") / "alerts.json"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield (service := Service())
    service.close()
