import pytest

from labcapture.learning.classifier import train_classifier
from labcapture.learning.settings import ClassifierSettings
from learning.toys import TINY, save_set, toy_images


@pytest.fixture(scope="package", autouse=True)
def own_capture_lock(tmp_path_factory):
    """A capture in another test's process must not pause these trainings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def no_training_figures(request, monkeypatch):
    """Drawing takes longer than a tiny training. `baselines` and the tests that use `figures` still draw them."""
    if "figures" not in request.fixturenames:
        monkeypatch.setattr("labcapture.learning.reports.training._curves", lambda _: None)
        if "figure_files" in request.fixturenames:  # those of a study, and not of its steps
            monkeypatch.setattr("labcapture.learning.reports.training._precision_recall", lambda _: None)
        else:
            monkeypatch.setattr("labcapture.report.figures._drawn", lambda *_: b"")


@pytest.fixture
def figures():
    pass


@pytest.fixture
def no_study_figures(monkeypatch):
    monkeypatch.setattr("labcapture.learning.reports.study._charts", lambda _: [])


@pytest.fixture(scope="package")
def toy_set(tmp_path_factory):
    return save_set(tmp_path_factory.mktemp("toy") / "set", *toy_images())


@pytest.fixture(scope="package")
def baselines(toy_set):
    folders = {task: toy_set.with_name(task) for task in ("person", "attacker")}
    for task, out in folders.items():
        train_classifier(toy_set, out, ClassifierSettings(**TINY, task=task, epochs=2))
    return folders
