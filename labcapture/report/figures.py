"""The figures of a page. Each is embedded, and saved in `figures/` as SVG and PDF with its numbers as CSV."""

import base64
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import unescape
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from labcapture.report.plotted import HEADER, plotted_rows
from labcapture_hardware.base.files import write_atomically
from labcapture_hardware.base.tables import write_table

FOLDER = "figures"
_MARK, _MARK_IN = "Lab: simulated bench, not real hardware", 0.17
# Escaping leaves no quote or angle bracket in a user's text, so none can look like this.
_IMAGE = re.compile(r'<img\b(?P<before>[^>]*)"figure:(?P<number>\d+)"(?P<after>[^>]*)>')


@dataclass(frozen=True)
class _Wanted:
    figure: Figure
    name: str
    header: Sequence[str]
    rows: Iterable[Sequence[object]] | None


class PageFigures:
    """`add` is the templates' `figure` filter: `<img src="{{ chart | figure }}" alt="Its name">`."""

    def __init__(self, page: Path, simulated: bool) -> None:
        self._folder, self._simulated = page.parent / FOLDER, simulated
        self._wanted: list[_Wanted] = []
        self._names: set[str] = set()

    def add(
        self,
        figure: Figure,
        name: str = "",
        header: Sequence[str] = HEADER,
        rows: Iterable[Sequence[object]] | None = None,
    ) -> str:
        """By default, the files are named after the `alt` text, and the table is read from the figure."""
        self._wanted.append(_Wanted(figure, name, header, rows))
        return f"figure:{len(self._wanted) - 1}"

    def save(self, html: str) -> str:
        """Write the files. Return the page with each figure in its place, and the links below it."""
        return _IMAGE.sub(self._saved, html)

    def _saved(self, image: re.Match[str]) -> str:
        wanted, alt = self._wanted[int(image["number"])], re.search(r'alt="([^"]*)"', image[0])
        name = self._unused(wanted.name or unescape(alt[1] if alt else "").lower())
        if self._simulated:  # a figure may be used without its report
            _mark_as_simulated(wanted.figure)
        svg = _drawn(wanted.figure, "svg")
        links = " · ".join(f'<a href="{FOLDER}/{name}.{kind.lower()}">{kind}</a>' for kind in ("SVG", "PDF", "CSV"))
        try:
            _save(wanted, svg, self._folder / f"{name}.svg")
        except PermissionError:  # on Windows, a file that is open in Excel or Acrobat must not hold up a run's report
            links = f"{FOLDER}/{name} could not be saved. Close its files, and write the report again."
        embedded = f'<img{image["before"]}"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"{image["after"]}>'
        return f'<span class="figure">{embedded}<span class="muted">{links}</span></span>'

    def _unused(self, text: str) -> str:
        """Whole words, in a name that Windows allows."""
        words = "-".join(re.findall(r"[A-Za-z0-9]+", text))
        stem = words if len(words) <= 48 else words[:49].rpartition("-")[0]
        if re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d|", stem, re.IGNORECASE):
            stem = f"figure-{stem}".strip("-")
        names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
        name = next(name for name in names if name.lower() not in self._names)
        self._names.add(name.lower())
        return name


def _mark_as_simulated(figure: Figure) -> None:
    margin = _MARK_IN / figure.get_figheight()
    if isinstance(layout := figure.get_layout_engine(), ConstrainedLayoutEngine):
        layout.set(rect=(0, margin, 1, 1 - margin))
    else:
        figure.subplots_adjust(bottom=figure.subplotpars.bottom + margin)
    figure.text(0.995, 0.004, _MARK, ha="right", va="bottom", size=8, color="#b8661a")


def _save(wanted: _Wanted, svg: bytes, path: Path) -> None:
    """A run's report is written often, and its figure is mostly the same as before."""
    others = path.with_suffix(".pdf"), path.with_suffix(".csv")
    with suppress(OSError):
        if path.read_bytes() == svg and all(other.is_file() for other in others):
            return
    path.unlink(missing_ok=True)  # it is written last, so the other two are never older than it
    _save_pdf_and_csv(wanted, *others)
    write_atomically(path, svg)


def _save_pdf_and_csv(wanted: _Wanted, pdf: Path, csv: Path) -> None:
    wanted.figure.set_layout_engine(None)  # the SVG has laid it out
    write_atomically(pdf, _drawn(wanted.figure, "pdf"))
    write_table(csv, wanted.header, plotted_rows(wanted.figure) if wanted.rows is None else wanted.rows)


def _drawn(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None, "Creator": None})
    return buffer.getvalue()
