"""Reading a result's row from its small files.

Each kind's own reader takes ten times as long, so it is used only for version 1, whose findings it has to work out.
"""

import functools
import json
import math
import os
import re
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

import yaml
from pydantic import TypeAdapter

from labcapture.audit.summary import cannot_tell
from labcapture.capture.findings import drift, incomplete
from labcapture.capture.storage.index import Index
from labcapture.results.find import METRICS, OVERLAY, RUN, SET, SUMMARY, TWIN, Found, Kind
from labcapture.results.row import SCORES, Result
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.findings import Finding, carried

Values = dict[str, Any]
NEWEST_VERSION: dict[Kind, int] = {
    **dict.fromkeys(("set", "run", "comparison", "twin", "training", "study"), 2),
    **dict.fromkeys(("audit", "campaign", "overlay"), 1),
}
_MAX_BYTES = 20_000_000
_ABOUT = ("sample", "note", "design")
_KEYS = {"version", "kind", "created", *_ABOUT, "dials_deg", "simulated", "simulated_bench", "findings", "images"}
_BLOCK = re.compile(r"^(\w+):.*(?:\n[ \-#].*|\n(?=\n))*", re.MULTILINE)  # a top-level key, with its value
_FINDINGS = TypeAdapter(tuple[Finding, ...])
_UNFINISHED = Finding(
    "unfinished", "warning", "Unfinished", "Some of its work is still to do.", "Start it again to resume it."
)


class _Newer(InputError):
    pass


def read_result(found: Found, name: str) -> Result:
    """A result that cannot be read gets a finding that says why."""
    assert found.kind
    try:
        values = _READERS[found.kind](found)
        created = datetime.fromisoformat(str(values["created"])) if values.get("created") else _modified(found)
        cells: Values = {key: str(values.get(key) or "") for key in ("type", *_ABOUT)}
        cells |= {key: _number(values.get(key)) for key in SCORES}
        cells |= {
            "images": None if cells["images"] is None else int(cells["images"]),
            "dials_deg": {dial: float(angle) for dial, angle in (values.get("dials_deg") or {}).items()},
            "simulated_bench": bool(values.get("simulated_bench")),
            "findings": _findings(values),
        }
        return Result(found.path, name, found.kind, created.astimezone(), **cells)
    except _Newer as error:
        finding = Finding("newer", "failed", "", error.cause, error.remedy)
    except LabError as error:
        finding = Finding("damaged", "failed", "", error.cause, error.remedy, command=error.command)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, yaml.YAMLError):
        cause = f"A file of this {found.kind} is damaged, or cannot be read."
        finding = Finding("damaged", "failed", "", cause, "Restore it from a backup, or make it again.")
    return Result(found.path, name, found.kind, _modified(found).astimezone(), findings=(finding,))


def _set(found: Found) -> Values:
    values = _stored(found, SET, "images.npy", "manifest.csv")
    if int(values.get("version", 2)) == 1:
        from labcapture.data.provenance import read_provenance

        values["findings"] = read_provenance(found.path / SET).findings
    with (found.path / "images.npy").open("rb") as file:
        header = re.search(rb"'descr': '\W?\w(\d+)'.*'shape': \(([^)]*)", file.read(256))
        numbers = list(map(int, re.findall(rb"\d+", b" ".join(header.groups())))) if header else []
        if len(numbers) < 2 or file.seek(0, os.SEEK_END) < math.prod(numbers):  # as after a copy that was cut short
            raise InputError(f"{found.path / 'images.npy'} is damaged.", "Make or copy the set again.")
    return values | {"type": values.get("kind", "source"), "images": numbers[1]}


def _run(found: Found) -> Values:
    values = _stored(found, RUN)
    if int(values["version"]) == 1:
        from labcapture.capture.run import Run

        with Run(found.path) as run:
            summary = run.summary()
            proved, findings, values["design"] = summary.proved, summary.findings, run.design
    else:
        if "checksums" not in values:  # its last key
            raise InputError(f"{found.path / RUN} is truncated.", "Restore it from a backup.")
        with closing(Index(found.path / "index.sqlite")) as index:
            proved, live = index.value("SELECT count(*) FROM captures"), bool(values.get("plan"))
            findings = (*_findings(values), *drift(index, live), *incomplete(proved, int(values["images"]), live))
    return values | {"images": proved, "findings": findings, "simulated_bench": values["simulated"]}


def _comparison(found: Found) -> Values:
    values = _stored(found, SUMMARY, "pairs.csv")
    scores = {"images": values["pairs"], "ssim": values["ssim_mean"], "rmse": values["rmse_mean"]}
    return values | scores | {"type": values["normalize"]}


def _twin(found: Found) -> Values:
    values = _stored(found, TWIN, "twin.npz")
    summary = _stored(found, SUMMARY) if SUMMARY in found.files else {}
    if int(values["version"]) == 1 or not summary:
        from labcapture.twin.model import load_twin

        twin = load_twin(found.path)
        summary = twin.provenance.model_dump(mode="json") | summary | {"findings": twin.findings}
    return summary | {"images": summary.get("tested_pairs"), "type": summary.get("normalize")}


def _training(found: Found) -> Values:
    values = _learnt(_stored(found, METRICS))
    if not values["kind"]:
        raise InputError(f"{found.path / METRICS} is not that of a training.")
    scores = {key: values.get(key, values.get(f"val_{key}")) for key in ("ap", "accuracy")}
    return values | scores | {"type": values["kind"], "images": values.get("test_images")}


def _study(found: Found) -> Values:
    """The scores are those behind the metasurface: in the lab, or else in simulation."""
    if SUMMARY not in found.files:
        return {"findings": [_UNFINISHED]}
    values = _learnt(_stored(found, SUMMARY))
    condition = "lab" if "lab" in values["conditions"] else "simulated"
    return values | {key: values["conditions"][condition][key] for key in ("ap", "accuracy")} | {"type": condition}


def _audit(found: Found) -> Values:
    values = _stored(found, SUMMARY)
    method = "lower bound" if values.get("lower_bound") else values.get("method")
    side_px = None if cannot_tell(_findings(values)) else values["effective_px"]  # a low figure would look private
    return values | {"effective_px": side_px, "type": method}


def _campaign(found: Found) -> Values:
    values = _stored(found, SUMMARY) if SUMMARY in found.files else {}
    is_done = values and all(capture["stage"] == "done" for capture in values.get("captures", ()))
    return values if is_done else values | {"findings": [_UNFINISHED, *_findings(values)]}


_READERS: dict[Kind, Callable[[Found], Values]] = {
    "set": _set,
    "run": _run,
    "comparison": _comparison,
    "twin": _twin,
    "audit": _audit,
    "training": _training,
    "study": _study,
    "campaign": _campaign,
    "overlay": lambda found: _stored(found, OVERLAY),
}


def _learnt(values: Values) -> Values:
    if values.get("version", 1) > 1:
        return values
    from labcapture.learning.result import TrainingResult

    result = TrainingResult(values)
    return values | {"kind": result.kind, "findings": result.findings}


def _stored(found: Found, name: str, *needed: str) -> Values:
    """The content of a JSON file, or the wanted keys of a YAML file."""
    assert found.kind
    path = found.path / name
    values: Values = {}
    if name in found.files:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, _MAX_BYTES))
        values = json.loads(content) if name.endswith(".json") else _yaml_keys(content.decode("utf-8-sig"))
    if float(values.get("version", 1)) > NEWEST_VERSION[found.kind]:
        raise _Newer(f"{path} has format version {values['version']}.", "Install a newer labcapture.")
    for missing in (one for one in (name, *needed) if one not in found.files):
        raise InputError(f"{found.path / missing} is missing.", "Restore it from a backup, or make the result again.")
    return values


def _yaml_keys(text: str) -> Values:
    """Most lines of a lab set's file are its illumination map. Of such keys, only whether they are null is kept."""
    values: Values = {}
    for block in _BLOCK.finditer(text.replace("\r\n", "\n")):
        key, is_null = block[1], block[0].rstrip() == f"{block[1]}: null"
        values[key] = None if is_null else _parse(block[0])[key] if key in _KEYS else True
    return values or dict(yaml.load(text, yaml.CSafeLoader))  # another program may write it as JSON


@functools.lru_cache(4096)
def _parse(block: str) -> Values:
    """Results repeat the findings of their sources. As in `read_settings`, a sample named `0042` stays text."""
    return dict(yaml.load(block, yaml.CSafeLoader if block.startswith(("findings", "simulated")) else yaml.CBaseLoader))


def _findings(values: Values) -> tuple[Finding, ...]:
    """A version 1 comparison has only the text of each."""
    texts = () if "findings" in values else values.get("warnings", ())
    found = _FINDINGS.validate_python(values.get("findings") or [Finding("general", "warning", "", t) for t in texts])
    return carried(found) if any(one.status in ("ok", "skipped") for one in found) else found


def _number(value: Any) -> float | None:
    return None if value is None or not math.isfinite(float(value)) else float(value)


def _modified(found: Found) -> datetime:
    """The date of a result that records none: that of its record's last change."""
    for name in (SUMMARY, METRICS, SET, RUN, TWIN, ""):
        with suppress(OSError):
            return datetime.fromtimestamp(int((found.path / name).stat().st_mtime))
    return datetime.now()
