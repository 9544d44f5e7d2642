import cmath
import math
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from labcapture.fabrication.cell import UnitCell
from labcapture.fabrication.fdtd import Meep
from labcapture.fabrication.fin import Fin, Transmission
from labcapture.fabrication.materials import silica_index, titania_index
from labcapture.fabrication.pick import pick_three
from labcapture.fabrication.rcwa import Rcwa
from labcapture.fabrication.spectra import conversion_spectra
from labcapture_hardware.base.errors import Cancelled, InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import read_settings
from labcapture_hardware.base.tables import read_table

MEEP_PYTHON = os.environ.get("LABCAPTURE_MEEP_PYTHON")
needs_meep = pytest.mark.skipif(not MEEP_PYTHON, reason="LABCAPTURE_MEEP_PYTHON is not set")


def airy(film_index, wavelength_nm, height_nm):
    substrate = silica_index(wavelength_nm)
    delay = cmath.exp(2j * math.pi * film_index * height_nm / wavelength_nm)
    transmitted = 2 * substrate / (substrate + film_index) * 2 * film_index / (film_index + 1)
    round_trip = (substrate - film_index) / (substrate + film_index) * (film_index - 1) / (film_index + 1)
    return transmitted * delay / (1 + round_trip * delay**2) / math.sqrt(substrate)


def test_indices_match_the_published_tables(shared):
    table = yaml.safe_load((shared / "data/spectra/Siefke.yml").read_bytes())["DATA"][0]["data"]
    rows = [(1000 * um, n) for um, n, _ in np.loadtxt(table.splitlines()) if 0.4 <= um <= 1]
    assert max(abs(titania_index(nm) - n) for nm, n in rows) < 0.004


def test_silica_at_the_helium_d_line():
    assert silica_index(587.56) == pytest.approx(1.4585, abs=1e-4)


def test_a_fin_that_fills_its_cell_is_a_thin_film():
    solved = Rcwa(1).solve(Fin(350, 350), 632.8, Progress())
    assert (solved.along, solved.across) == pytest.approx([airy(titania_index(632.8), 632.8, 600)] * 2, abs=1e-6)


def test_fine_stripes_along_x_are_a_birefringent_film():
    solved = Rcwa(3).solve(Fin(10, 4, 300, 10), 632.8, Progress())
    permittivity = titania_index(632.8) ** 2
    indices = (math.sqrt(0.4 * permittivity + 0.6), 1 / math.sqrt(0.4 / permittivity + 0.6))
    assert (solved.along, solved.across) == pytest.approx([airy(n, 632.8, 300) for n in indices], abs=0.01)


def test_a_square_pillar_converts_nothing_and_a_fin_does():
    assert abs(Rcwa(3).solve(Fin(150, 150), 632.8, Progress()).conversion) ** 2 < 1e-4
    assert abs(Rcwa(5).solve(Fin(250, 90), 632.8, Progress()).conversion) ** 2 == pytest.approx(0.55, abs=0.02)


@needs_meep
def test_meep_agrees_with_rcwa():
    fin = Fin(250, 90)
    fields = [solver.solve(fin, 632.8, Progress()).conversion for solver in (Meep(Path(MEEP_PYTHON), 17.5), Rcwa())]
    assert abs(fields[0]) ** 2 == pytest.approx(abs(fields[1]) ** 2, abs=0.05)
    assert abs(cmath.phase(fields[0] / fields[1])) < 0.1


@pytest.mark.parametrize(("python", "cause"), [(sys.executable, "has no MEEP"), ("no-such-python", "Cannot start")])
def test_a_python_without_meep_is_reported(python, cause):
    with pytest.raises(InputError, match=cause):
        Meep(python).solve(Fin(250, 90), 632.8, Progress())


def test_a_stopped_run_resumes_and_a_damaged_cache_is_solved_again(tmp_path):
    class Counting:
        name, single_core, calls = "counting", False, 0

        def solve(self, fin, wavelength_nm, progress):
            self.calls += 1
            if self.calls == 4:
                progress.cancel()
            return Transmission(complex(fin.length_nm, wavelength_nm) / 1000, 0j)

    solver, fins, wavelengths = Counting(), [Fin(200, 80), Fin(250, 90)], [500, 600, 632.8]
    with pytest.raises(Cancelled):
        conversion_spectra(fins, wavelengths, solver, cache=tmp_path)
    resumed = conversion_spectra(fins, wavelengths, solver, cache=str(tmp_path))
    assert solver.calls == 6
    next(tmp_path.rglob("200x*.json")).write_bytes(b'{"500')
    np.testing.assert_array_equal(conversion_spectra(fins, wavelengths, solver, cache=tmp_path), resumed)
    assert solver.calls == 9


def test_picks_have_distinct_shapes():
    fins = [Fin(200, 100), Fin(210, 100), Fin(300, 100), Fin(150, 100)]
    efficiencies = np.array([[0.9, 0.1, 0.1], [0.1, 0.9, 0.1], [0.1, 0.6, 0.1], [0.1, 0.1, 0.8]])
    assert pick_three(fins, efficiencies) == (0, 2, 3)
    assert pick_three(fins[:3], efficiencies[:3]) == ()


def test_the_command_writes_a_library_spectra_and_a_cell(cli):
    command = [
        "pillars",
        "--out",
        "lib",
        "--lengths",
        "200,270",
        "--widths",
        "60:120:30",
        "--wavelengths",
        "400,700",
        "--order",
        "2",
        "--cache",
        "c",
    ]
    status, printed = cli(*command)
    assert status == 0, printed
    assert len(read_table(Path("lib/library.csv")).rows) == 6 * 5
    spectra, cell = read_table(Path("lib/spectra.csv")), read_settings(Path("lib/cell.yaml"), UnitCell)
    row = list(spectra.numbers("wavelength_nm")).index(632.8)
    for number, pillar in enumerate(cell.pillars, 1):
        field = complex(spectra.numbers(f"real_{number}")[row], spectra.numbers(f"imag_{number}")[row])
        assert field == pytest.approx(cmath.rect(pillar.efficiency**0.5, pillar.phase_rad), abs=1e-3)
    assert "<img" in Path("lib/report.html").read_text(encoding="utf-8")
    assert cli(*command)[0] == 2


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--wavelengths=0.5,0.6", "Wavelengths must be from 400"),
        ("--lengths=300:100:10", "not a series"),
        ("--lengths=nan", "Sizes must be from"),
        ("--lengths=400", "can rotate within its period"),
        ("--wavelengths=400:700:0.01", "more than the limit"),
    ],
)
def test_a_bad_grid_is_refused(cli, option, cause):
    status, printed = cli("pillars", "--out", "lib", option)
    assert (status, cause in printed, Path("lib").exists()) == (2, True, False)
