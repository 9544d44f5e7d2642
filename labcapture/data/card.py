"""An export's data card: a `README.md` with Hugging Face's front matter."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from labcapture.data.base_set import describe_shape
from labcapture.data.class_folders import FOLDER, ClassFolders
from labcapture.data.manifest import COLUMNS
from labcapture.data.provenance import Provenance
from labcapture_hardware.base.arrays import Floats

CARD, CHECKSUMS, PSF_FILE = "README.md", "SHA256SUMS", "psf.npy"

_KINDS = {
    "source": "Source images, before any optics",
    "lab": "Images that were shown on a DMD and captured by a camera",
    "simulation": "Images as a model of the optics predicts them",
    "reconstruction": "An attacker's reconstructions of obscured images",
}
_TERMS = {
    "dataset coco": "If the source is COCO itself, its annotators made the labels (CC BY 4.0), and each photograph "
    "keeps its own Flickr licence.",
    "dataset sample": "The photographs come with scikit-image, which states the terms of each. "
    "The labels are model-labelled.",
}
_LICENCE_ID = re.compile(r"mit|apache-2\.0|odbl|odc-by|pddl|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0")  # as the Hub has them
_LISTED_LABELS = 20


@dataclass(frozen=True)
class Background:
    """What is known of a set from other files than its own. `psf_note` describes the PSF, or says why there is none."""

    source: Provenance | None = None
    psf: Floats | None = None
    psf_note: str = ""


@dataclass(frozen=True)
class Card:
    name: str
    provenance: Provenance  # with no folders in it
    folders: ClassFolders
    shapes: set[tuple[int, ...]]
    background: Background
    licence: str

    def __str__(self) -> str:
        sections = {
            "Source and licence": self._source(),
            "Findings": self._findings(),
            "Files": self._files(),
            "Reading it": self._reading(),
        }
        parts = [f"---\n{self._front_matter()}---", f"# {_text(self.name)}", *self._summary()]
        parts += [part for heading, lines in sections.items() for part in (f"## {heading}", *lines)]
        return "\n\n".join(parts) + "\n"

    @property
    def depth_note(self) -> str:
        if self.folders.peak is None:
            return ""
        return (
            f"The files in {FOLDER}/ are 8-bit copies, in which 0 to 255 stand for 0 to {self.folders.white:.4g} and "
            "other values are clipped. Measure and attack the files in images/, which have the full depth."
        )

    def _front_matter(self) -> str:
        licence = "-".join(self.licence.lower().split())
        files = [
            {"split": "validation" if name == "val" else name, "path": f"{FOLDER}/{name}/**"}
            for name in self.folders.splits
        ]
        front = {
            "pretty_name": self.name,
            "license": licence if _LICENCE_ID.fullmatch(licence) else "other" if licence else "unknown",
            "task_categories": ["image-classification"],
            "tags": [
                "labcapture",
                "optics",
                self.provenance.kind,
                *["simulated-bench"] * self.provenance.simulated_bench,
            ],
            "configs": [{"config_name": "default", "data_files": files}],
        }
        return yaml.safe_dump(front, sort_keys=False, allow_unicode=True)

    def _summary(self) -> Iterator[str]:
        about, lab, rows = self.provenance, self.provenance.lab, self.folders.rows
        yield f"{_KINDS[about.kind]}. Exported by labcapture."
        if about.simulated_bench:
            yield "**These images stem from a simulated bench. They are not measurements of real optics.**"
        labels = Counter(row["label"] for row in rows if row["label"])
        common = [f"{name} ({count:,})" for name, count in labels.most_common(_LISTED_LABELS)]
        shapes = describe_shape(min(self.shapes)) if len(self.shapes) == 1 else "of several sizes"
        facts = {
            "Images": f"{len(rows):,}, {shapes}",
            "Splits": ", ".join(f"{len(indices):,} {name}" for name, indices in self.folders.splits.items()),
            "Labels": ", ".join(common) + f", and {len(labels) - len(common):,} more" * (len(labels) > len(common)),
            "Further columns": ", ".join(name for name in rows[0] if name not in (*COLUMNS, "file")),
            "Subset": about.details.get("selected"),
            "Made": about.created and about.created.date(),
            "Bench": about.details.get("bench"),
            "Captured": lab and lab.captured and lab.captured.date(),
            "Capture": lab and f"{lab.state}; sequence {lab.sequence}, recipe {lab.recipe}, halo {lab.halo_px} px",
            "Proved frames": about.details.get("proved"),
            "Sample": about.sample,
            "Design": about.design,
            "Dials": ", ".join(f"{name} {angle_deg:g}°" for name, angle_deg in about.dials_deg.items()),
            "Note": about.note,
            "Gates accepted though failed": ", ".join(about.accepted),
        }
        yield "\n".join(f"- **{name}:** {_text(str(value))}" for name, value in facts.items() if value)

    def _source(self) -> Iterator[str]:
        details = self.background.source.details if self.background.source else {}
        if "made by" in details:
            command, origin = _text(details["made by"]), _text(details.get("from", "files"))
            yield f"The source set was built by the command *labcapture {command}*, from {origin}."
        else:
            yield "Where the source images came from is not known."
        yield f"Licence: {_text(self.licence)}" if self.licence else "No licence was stated for this export."
        terms = (
            "The terms of the source images also apply to images made from them. Obscured images can often be restored."
        )
        yield f"{_TERMS.get(details.get('made by', ''), '')} {terms}".strip()

    def _findings(self) -> Iterator[str]:
        lines = [
            f"- **{_text(one.heading)}** ({_text(one.code)}). {_text(one.detail)}" for one in self.provenance.findings
        ]
        yield "\n".join(lines) or "No check gave a warning."

    def _files(self) -> Iterator[str]:
        psf = f"`{PSF_FILE}`" if self.background.psf is not None else "No PSF"
        files = {
            "`images/`, `files.csv`": "Each image at full depth, with its id, split and labels",
            "`images/provenance.yaml`": "The whole record of how the set was made",
            f"`{FOLDER}/SPLIT/LABEL/`": "The same images as 8-bit PNG, for Hugging Face and torchvision",
            psf: _text(self.background.psf_note),
            f"`{CHECKSUMS}`": f"Check a copy with `sha256sum -c {CHECKSUMS}`",
        }
        yield "\n".join(f"- {name}: {what}" for name, what in files.items() if what)
        yield from filter(None, [self.depth_note])

    def _reading(self) -> Iterator[str]:
        splits, names = self.folders.splits, self.folders.folder_names
        yield (
            "```python\nfrom datasets import load_dataset\nfrom torchvision.datasets import ImageFolder\n\n"
            'splits = load_dataset("PATH")  # this folder\n'
            f'images = ImageFolder("PATH/{FOLDER}/{next(iter(splits))}")\n```'
        )
        if len({frozenset(self.folders.rows[index]["label"] for index in rows) for rows in splits.values()}) > 1:
            yield (
                "**Some labels are not in every split.** `ImageFolder` numbers the classes of each split on its own, "
                "so one index means different labels. Match them by name, through `images.classes`."
            )
        if renamed := [
            f"{_text(label)} is in {_text(name)}" for label, name in names.items() if label not in ("", name)
        ]:
            yield f"Some labels cannot be folder names: {'; '.join(renamed)}."


def _text(text: str) -> str:
    """A user's text as one line that Markdown shows as it is."""
    line = " ".join(text.split())
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
