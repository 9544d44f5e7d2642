"""`labcapture.api` is lazy, typed, and takes paths as text."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

import labcapture.api as lc

RETURNED_ONLY = {
    *("Bench", "BuildSummary", "Comparison", "DamagedRun", "ImageSet", "LayoutSummary", "Library", "Operator"),
    *("AlertSetting", "Overlay", "Processed", "Result", "RunSummary"),
}


def test_importing_it_loads_no_library():
    code = "import sys, labcapture; labcapture.api.LabError; print({'numpy', 'pydantic', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'captur'"):
        lc.captur  # noqa: B018


@pytest.mark.parametrize("name", [name for name in lc.__all__ if callable(getattr(lc, name))])
def test_each_parameter_is_typed_and_each_path_may_be_text(name):
    exported = getattr(lc, name)
    if name in (*RETURNED_ONLY, "Undo") or (inspect.isclass(exported) and issubclass(exported, BaseModel | dict)):
        return  # pydantic converts text itself
    for parameter in inspect.signature(exported).parameters.values():
        assert parameter.annotation is not parameter.empty, parameter
        words = set(re.findall(r"\w+", str(parameter.annotation)))
        assert "Path" not in words or "str" in words, parameter


def test_every_class_that_the_python_page_names_is_exported():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`([A-Z][a-z]\w+)[`(.]", page)) - {"None"} <= set(lc.__all__)


def test_errors_cross_a_process_boundary_with_their_data():
    finding = lc.StepResult("leak", "failed", "Optics", "Too much.", "Align.", command="labcapture calibrate", value=3)
    no_go = lc.NoGo(lc.Preflight([finding]))
    for error in (lc.DamagedRun("Bad.", Path("run")), lc.GateFailed(finding), no_go, lc.SettingsError("a", 3, "bad.")):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), copy.args, vars(copy)) == (type(error), str(error), error.args, vars(error))
