"""The archive that a lab attaches to a bug report. It holds only text."""

import platform
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import yaml

from labcapture_hardware import traffic
from labcapture_hardware.base.errors import InputError, LabError
from labcapture_hardware.base.files import atomic_file
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import SettingsError
from labcapture_hardware.doctor.examine import Examination
from labcapture_hardware.doctor.transcript import HIDDEN, Transcript

_MARK = b"labcapture doctor report, version 1"


@contextmanager
def reporting(path: Path, examination: Examination, progress: Progress) -> Iterator[None]:
    """Listen to the devices during the block, and then write the archive, however the block ends."""
    _check_target(path)
    transcript = examination.transcript = Transcript()
    try:
        with traffic.listening(transcript.add):
            yield
    except SettingsError as error:  # its text may quote a secret
        detail = f"The bench file has an error in line {error.line}."
        examination.findings.append(Finding("stopped", "failed", "Doctor", detail))
        raise
    except LabError as error:
        examination.findings.append(failure("stopped", "Doctor", error))
        raise
    except BaseException:
        examination.findings.append(Finding("stopped", "failed", "Doctor", traceback.format_exc()))
        raise
    finally:
        _write(path, examination, transcript)
        progress.note(f"Wrote {path}, which you can attach to a bug report.")
    examination.findings.append(Finding("report", "ok", "Report", f"It is in {path}"))


def _check_target(path: Path) -> None:
    if path.suffix.lower() != ".zip":
        raise InputError(
            f"The report is a ZIP archive, but {path} does not end in .zip.", "Name one, as in report.zip."
        )
    if not path.exists():
        return
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if archive.comment == _MARK:
                return
    raise InputError(f"{path} exists, and is not an earlier report.", "Choose another name.")


def _write(path: Path, examination: Examination, transcript: Transcript) -> None:
    parts = {"versions.yaml": _versions(), "findings.yaml": _clean(examination.as_record(), transcript)}
    if examination.config:
        parts["bench.yaml"] = _clean(examination.config.model_dump(mode="json"), transcript)
    with atomic_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = _MARK
        for name, values in parts.items():
            archive.writestr(name, yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=1000))
        for device, text in transcript.texts().items():
            archive.writestr(f"traffic/{device}.txt", text.encode(errors="backslashreplace"))


def _clean(value: object, transcript: Transcript) -> object:
    if isinstance(value, dict):
        return {
            key: dict.fromkeys(item, HIDDEN) if key == "options" else _clean(item, transcript)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_clean(item, transcript) for item in value]
    return transcript.without_secrets(value) if isinstance(value, str) else value


def _versions() -> object:
    """Of every package, since a third-party driver's are not known."""
    named = [(found["Name"], found["Version"]) for found in (each.metadata for each in metadata.distributions())]
    packages = dict(sorted(filter(all, named), key=lambda pair: pair[0].casefold()))
    return {"system": platform.platform(), "python": platform.python_version(), "packages": packages}
