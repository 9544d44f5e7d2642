import csv
import re
from pathlib import Path

import jinja2
import numpy as np
import pytest

from labcapture.report import figures
from labcapture.report.page import new_figure, write_page
from labcapture.report.plotted import plotted_rows


@pytest.fixture
def write(monkeypatch, figure_files):
    def write(template, **context):
        monkeypatch.setattr(jinja2, "PackageLoader", lambda *_: jinja2.DictLoader({"page": template}))
        write_page(Path("report.html"), "page", **context)
        return Path("report.html").read_text(encoding="utf-8")

    return write


def line(*values):
    figure, (axes,) = new_figure(size_in=(3, 2))
    axes.plot(values, label="=cmd() Δ")
    return figure


def rows_of(name):
    return list(csv.reader(Path(f"figures/{name}.csv").read_text(encoding="utf-8").splitlines()))


def test_any_template_gets_linked_files_with_safe_names_and_the_simulated_mark(write):
    text = '../CON <img src="figure:0">'
    template = '{{ text }}<img src="{{ a | figure }}" alt="{{ text[:6] }}"><img alt="x" src="{{ b | figure(*own) }}">'
    page = write(template, a=line(1, 2.5), b=line(3), text=text, own=("figure-con", ["n"], [[7]]), simulated=True)
    linked = re.findall(r'href="([^"]+)"', page)
    assert linked == [f"figures/figure-con{end}.{kind}" for end in ("", "-2") for kind in ("svg", "pdf", "csv")]
    assert page.count('src="data:image/svg+xml') == 2
    assert b"simulated bench" in Path(linked[0]).read_bytes()
    assert Path(linked[1]).read_bytes().startswith(b"%PDF")
    assert [(row[1], row[3], row[5]) for row in rows_of("figure-con")[1:]] == [
        ("'=cmd() Δ", "0.0", "1.0"),
        ("'=cmd() Δ", "1.0", "2.5"),
    ]
    assert rows_of("figure-con-2") == [["n"], ["7"]]


def test_files_follow_their_figure_and_one_that_is_open_does_not_hold_up_the_page(write, monkeypatch):
    template = """<img src="{{ chart | figure('drift') }}">"""
    write(template, chart=line(1))
    assert b"simulated" not in Path("figures/drift.svg").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(figures, "write_table", lambda *_: (_ for _ in ()).throw(PermissionError))
        assert "href" in write(template, chart=line(1))  # the same figure is not saved again
        assert "could not be saved" in write(template, chart=line(1, 2))
    write(template, chart=line(1, 2))
    assert len(rows_of("drift")) == 3


def test_the_table_has_what_each_kind_of_plot_shows():
    figure, (a, b, c, d) = new_figure(2, 2)
    a.set(title="Top", xlabel="time (s)", ylabel="light")
    a.errorbar([1, 2], [3, np.nan], [0.5, 0.5], label="points")
    a.axhline(4, label="limit")
    a.axvspan(6, 7, label="night")
    a.stairs([5], [0, 3], label="bins")
    a.scatter([8], [9], label="dot")
    b.barh(["dust", "leak"], [10, 20], label="share")
    figure.colorbar(c.imshow(np.arange(6).reshape(2, 3), extent=(0, 30, 20, 0)))
    c.set_xlim(10, 30)
    d.pcolormesh([1, 2], [5, 7], [[1, 2], [3, 4]])
    rows, found = list(plotted_rows(figure)), {}
    for panel, series, _, x, _, y, value in rows:
        found.setdefault((panel, series), []).append((x, y, value)[: 2 + (value != "")])
    assert rows[0][2::2] == ("time (s)", "light", "")
    assert found.pop(("Top", "points (ends of intervals)"))[:2] == [(1, 2.5), (1, 3.5)]
    assert found == {
        ("Top", "points"): [(1, 3), (2, "")],
        ("Top", "limit"): [("", 4)],
        ("Top", "night"): [(6, ""), (7, "")],
        ("Top", "bins"): [(1.5, 5)],
        ("Top", "dot"): [(8, 9)],
        ("2", "share"): [(10, "dust"), (20, "leak")],
        ("3", "series 1"): [(15, 5, 1), (25, 5, 2), (15, 15, 4), (25, 15, 5)],
        ("4", "series 1"): [(1, 5, 1), (2, 5, 2), (1, 7, 3), (2, 7, 4)],
    }


def test_a_large_picture_is_sampled_through_its_centre():
    figure, (axes,) = new_figure()
    axes.imshow(np.pad([[1.0]], 255))
    rows = list(plotted_rows(figure))
    assert len(rows) < 2**15
    assert [row[3::2] for row in rows if row[-1]] == [(255, 255)]
