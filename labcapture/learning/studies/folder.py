"""A study's folder, and the record of what it was started with."""

from pathlib import Path
from typing import Any

from labcapture.data.imageset import ImageSet, open_set
from labcapture.learning.result import FORMAT_VERSION, read_json, write_json
from labcapture.learning.studies.file import Study
from labcapture.learning.training.output import changed_keys, describe_labelled
from labcapture.learning.training.own_files import RECORD, remove_files, replace_study, study_files
from labcapture.optics.design import load_design
from labcapture.runtime.results import refuse_existing_folder, unfinished
from labcapture.twin.model import load_twin
from labcapture_hardware.base.errors import InputError

_MAY_BE_ADDED = ("lab", "lab images", "reference images", "reconstruct")
_VERSION_1_RUNS = "version 1 runs"


class StudyFolder:
    """A study that overwrites another is made in `OUT.unfinished`, so the old one stays whole until it is complete."""

    def __init__(self, out: Path, study: Study, source: ImageSet) -> None:
        lab = study.lab
        given = (
            {name: path for name, path in (("lab", lab.set), ("reference", lab.reference_set)) if path} if lab else {}
        )
        self._out, self._study, self._replacement = out, study, unfinished(out.resolve())
        self._inputs = [Path(path) for path in (source.path, study.design, study.twin, *given.values()) if path]
        record = study.model_dump(mode="json", exclude={"version", "name", "dataset", "defocus_px", "probes"})
        record |= {"design": study.design and load_design(study.design).model_dump(mode="json")}
        record |= {"twin": study.twin and load_twin(study.twin).fingerprint()}
        record |= {"lab": lab and lab.bench and [lab.bench, lab.sequence], "lab images": None, "reference images": None}
        for name, path in given.items():
            with open_set(path) as images:
                record[f"{name} images"] = images.fingerprint()
        self._record = {"version": FORMAT_VERSION, **record, **describe_labelled(source, study.classifier)}

    def prepare(self, overwrite: bool) -> tuple[Path, bool]:
        """Return the folder to work in, and whether runs that version 1 named belong to this study."""
        out, replacement = self._out, self._replacement
        refuse_existing_folder(out, RECORD, True, self._inputs)
        changed, work = self._changed(out), out
        if (out / RECORD).exists():
            resumes = (replacement / RECORD).exists() and not self._changed(replacement)
            if overwrite and not resumes:
                refuse_existing_folder(replacement, RECORD, True, self._inputs)
                remove_files(replacement, study_files(replacement))
            if overwrite or resumes:
                work = replacement
            elif changed:
                cause = f"{out} holds a study that differs in: {', '.join(changed)}."
                raise InputError(cause, "Choose another folder, or overwrite it to start again.", "--overwrite")
        same_captures = not {"design", "set images", "lab"}.intersection(changed)
        has_version_1_runs = same_captures and bool(self._stored(out).get(_VERSION_1_RUNS))
        write_json(work / RECORD, self._record | {_VERSION_1_RUNS: has_version_1_runs})
        return work, has_version_1_runs

    def finish(self, work: Path) -> None:
        if work != self._out:
            replace_study(work, self._out, self._inputs)

    def _changed(self, folder: Path) -> list[str]:
        before = self._stored(folder)
        ignored = [_VERSION_1_RUNS, *(key for key in _MAY_BE_ADDED if before.get(key) is None)]
        return [key for key in changed_keys(before, self._record) if before and key not in ignored]

    def _stored(self, folder: Path) -> dict[str, Any]:
        before = read_json(folder / RECORD) if (folder / RECORD).exists() else {}
        if before.get("version") == 1:
            before[_VERSION_1_RUNS] = True
            if before.get("twin") == str(self._study.twin):  # version 1 has only its path
                before["twin"] = self._record["twin"]
        return before
