from pathlib import Path

import numpy as np
import pytest

from labcapture.fabrication.cell import three_pillar_cell
from labcapture.fabrication.coefficients import import_design, read_coefficients
from labcapture.fabrication.fin import Fin
from labcapture.optics.design import load_design
from labcapture.optics.zernike import ORDERS
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.settings import write_settings

TABLE = np.random.default_rng(0).normal(size=(3, 252)).round(5)
J = np.arange(1, 253)
WITH_PISTON = np.pad(TABLE, ((0, 0), (1, 0)))


def written(text):
    Path("table.csv").write_text(text, encoding="utf-8")
    return Path("table.csv")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("", TABLE),
        ("", TABLE.T),
        ("", WITH_PISTON.T),
        ("", np.vstack([J, TABLE]).T),
        ("", np.vstack([J, TABLE])),
        ("J,red,green,blue", np.vstack([J, TABLE]).T[::-1]),
        ("profile_3,profile_2,profile_1,j", np.vstack([J, TABLE])[::-1].T),
        ("n,m,a,b,c", np.column_stack([ORDERS, TABLE.T])),
        ("profile," + ",".join(f"Z{j}" for j in J), np.column_stack([[1, 2, 3], TABLE])),
    ],
)
def test_tables_of_every_arrangement_agree(header, cells):
    np.savetxt("table.csv", cells, "%.8g", ",", header=header, comments="")
    np.testing.assert_allclose(read_coefficients(Path("table.csv")).rad, WITH_PISTON)


@pytest.mark.parametrize("array", [TABLE, TABLE.T.astype(np.float32), WITH_PISTON, TABLE[..., None, None]])
def test_arrays_of_every_arrangement_agree(array):
    np.save("table.npy", array)
    np.testing.assert_allclose(read_coefficients(Path("table.npy")).rad, WITH_PISTON, atol=1e-6)


@pytest.mark.parametrize("array", [np.array([{"a": 1}]), np.array([np.nan, 1]), np.zeros((2, 3, 4)), np.ones(300)])
def test_an_unusable_array_is_refused_and_never_unpickled(array):
    np.save("table.npy", array)
    with pytest.raises(InputError, match=r"table\.npy"):
        read_coefficients(Path("table.npy"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1,0.2\n0.3,0.4\n", "terms or profiles"),
        ("j,a\n4,0.5\n4,0.2\n", "twice"),
        ("j,a\n253,0.5\n", "j = 253"),
        ("n,m,a\n2,1,0.5\n", "line 2"),
        ("j\n1\n2\n", "0 profiles"),
    ],
)
def test_an_ambiguous_or_invalid_table_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_coefficients(written(text))


def test_the_command_writes_a_design(cli):
    command = (
        "export",
        "design",
        written("j;phase;note\n0;0,25;piston\n4;0,5;\n"),
        "--out",
        "d.yaml",
        "--waves",
        "--aperture-mm",
    )
    assert cli(*command, -1)[0] == 2
    assert cli(*command, 2)[0] == 0
    design = load_design("d.yaml")
    (profile,) = design.profiles
    assert (design.aperture_mm, profile.piston_rad, profile.zernike_rad[3]) == pytest.approx((2, np.pi / 2, np.pi))
    assert cli(*command, 2)[0] == 2


def test_a_cell_gives_amplitudes_and_pistons():
    cell = three_pillar_cell([Fin(250, 90)] * 3, [0.9, 0.6j, -0.3], 532)
    design = import_design(written("j,a,b,c\n4,1,2,3\n"), Path("d.yaml"), cell=cell)
    fields = [profile.amplitude * np.exp(1j * profile.piston_rad) for profile in design.profiles]
    assert fields == pytest.approx([0.3, 0.2j, -0.1], abs=1e-4)
    assert design.wavelength_nm == 532
    write_settings(Path("cell.yaml"), cell)
    assert import_design("table.csv", "again.yaml", cell="cell.yaml") == design


def test_overwriting_replaces_only_a_design():
    table = written("j,value\n4,1\n")
    write_settings(Path("cell.yaml"), three_pillar_cell([Fin(280, 110)] * 3, [1, 1, 1], 632.8))
    for path in (table, Path("cell.yaml")):
        before = path.read_bytes()
        with pytest.raises(InputError, match="not a design"):
            import_design(table, path, overwrite=True)
        assert path.read_bytes() == before
    import_design(table, "design.yaml")
    assert import_design(table, "design.yaml", in_waves=True, overwrite=True) == load_design("design.yaml")
