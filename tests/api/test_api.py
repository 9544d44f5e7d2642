"""`labcapture.api` is lazy, typed, and takes paths as text."""

import inspect
import re
import subprocess
import sys

import pytest
from pydantic import BaseModel

import labcapture.api as lc


def test_importing_it_loads_no_library():
    code = "import sys, labcapture; labcapture.api.LabError; print({'numpy', 'pydantic', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'captur'"):
        lc.captur  # noqa: B018


@pytest.mark.parametrize("name", [name for name in lc.__all__ if callable(getattr(lc, name))])
def test_each_parameter_is_typed_and_each_path_may_be_text(name):
    exported = getattr(lc, name)
    built_by_labcapture = {"Bench", "Comparison", "ImageSet", "Operator", "RunSummary"}
    if name in built_by_labcapture or (inspect.isclass(exported) and issubclass(exported, BaseModel)):
        return  # pydantic converts text itself
    for parameter in inspect.signature(exported).parameters.values():
        assert parameter.annotation is not parameter.empty, parameter
        words = set(re.findall(r"\w+", str(parameter.annotation)))
        assert "Path" not in words or "str" in words, parameter
