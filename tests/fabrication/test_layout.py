from pathlib import Path

import klayout.db as klayout
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from labcapture.fabrication import placement
from labcapture.fabrication.cell import Pillar, UnitCell, three_pillar_cell
from labcapture.fabrication.fin import Fin
from labcapture.fabrication.gaps import gap_table
from labcapture.fabrication.layout import export_layout
from labcapture.optics.design import Design, Profile, load_design, save_design
from labcapture.optics.psf import design_psf
from labcapture_hardware.base.errors import Cancelled, InputError
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import write_settings

CELL = three_pillar_cell([Fin(280, 110), Fin(250, 70), Fin(190, 90)], [0.9, 0.7j, 0.6 * np.exp(-2j)], 632.8)


def small_design(aperture_mm=0.06):
    table = np.random.default_rng(1).normal(0, 0.7, (3, 14))
    profiles = [
        Profile(amplitude=amplitude / 3, piston_rad=piston, zernike_rad=tuple(row))
        for amplitude, piston, row in zip((0.9, 0.7, 0.6), (0.3, 2.0, -1.1), table, strict=True)
    ]
    return Design(aperture_mm=aperture_mm, pixel_um=0.5 * 632.8 * 100 / aperture_mm / 1000, profiles=profiles)


def read_back(path):
    """Each layer's pillars as flat polygons, through KLayout."""
    layout = klayout.Layout()
    layout.read(str(path))
    assert layout.dbu == pytest.approx(0.001)
    top = layout.top_cell()
    regions = {
        layout.get_info(i).layer: klayout.Region(top.begin_shapes_rec(i)).flatten() for i in layout.layer_indexes()
    }
    return dict(sorted(regions.items()))


def centres_and_angles(region):
    corners = np.array([[complex(point.x, point.y) for point in shape.each_point_hull()] for shape in region.each()])
    sides = np.diff(corners[:, :3], axis=1)
    return corners.mean(axis=1), np.angle(sides[np.arange(len(sides)), np.abs(sides).argmax(axis=1)])


def converted_field(pillar, angles):
    """Jones calculus: (1, +i) goes in, and the part along (1, -i) comes out."""
    cos, sin = np.cos(angles), np.sin(angles)
    rotation = np.moveaxis(np.array([[cos, sin], [-sin, cos]]), -1, 0)
    field = np.sqrt(pillar.efficiency) * np.exp(1j * pillar.phase_rad)
    return rotation.mT @ np.diag([field, -field]) @ rotation @ np.array([1, 1j]) @ np.conj([1, -1j]) / 2


@pytest.mark.parametrize("name", ["lens.gds", "lens.OAS"])
def test_a_layout_read_by_klayout_gives_the_designs_psf(name, monkeypatch):
    monkeypatch.setattr(placement, "_CELLS_PER_BAND", 2000)
    design, size_px, fine = small_design(), 65, 5
    summary = export_layout(design, Path(name), CELL)
    screen_um = (np.arange(size_px * fine) - size_px * fine // 2) * design.pixel_um / fine
    phase_per_nm = -2j * np.pi * screen_um * 1e3 / (design.wavelength_nm * design.focal_length_mm * 1e6)
    far_field, count = 0, 0
    for pillar, region in zip(CELL.pillars, read_back(name).values(), strict=True):
        centres, angles = centres_and_angles(region)
        (xs, columns), (ys, rows) = (np.unique(part, return_inverse=True) for part in (centres.real, centres.imag))
        near_field = np.zeros((len(ys), len(xs)), complex)
        near_field[rows, columns] = converted_field(pillar, angles)
        far_field += np.exp(np.outer(phase_per_nm, ys)) @ near_field @ np.exp(np.outer(xs, phase_per_nm))
        count += len(set(centres))
        assert np.abs(centres).max() <= design.aperture_mm * 1e6 / 2
    psf = (np.abs(far_field) ** 2).reshape(size_px, fine, size_px, fine).sum(axis=(1, 3))
    expected = design_psf(design, size_px)
    assert np.abs(psf / psf.sum() - expected / expected.sum()).sum() < 0.02
    assert count == summary.pillars == pytest.approx(3 * np.pi * (30 / 0.7) ** 2, rel=0.01)
    assert not summary.notes


def crowded_cell(min_gap_nm):
    pillars = [Pillar(length_nm=280, width_nm=110, x_nm=x, y_nm=y) for x, y in ((-165, -165), (165, -165), (0, 165))]
    return UnitCell(pitch_nm=660, min_gap_nm=min_gap_nm, pillars=pillars)


def test_the_smallest_gap_is_the_one_that_klayout_finds(monkeypatch):
    monkeypatch.setattr(placement, "_CELLS_PER_BAND", 1)
    design = small_design(0.008)
    smallest_nm = int(export_layout(design, Path("a.oas"), crowded_cell(27.7)).least_gap_nm)
    everything = sum(read_back("a.oas").values(), klayout.Region())
    assert everything.space_check(smallest_nm).is_empty()
    assert not everything.space_check(smallest_nm + 5).is_empty()
    with pytest.raises(InputError, match=r"nm apart \(minimum gap: 45"):
        export_layout(design, Path("b.gds"), crowded_cell(45))
    assert [path.name for path in Path().iterdir()] == ["a.oas"]


@settings(max_examples=6)
@given(st.integers(0, 300), st.integers(-300, 300), st.integers(0, 1000))
def test_gaps_between_rotated_rectangles_match_klayout(x_nm, y_nm, seed):
    one, other = (Pillar(length_nm=length, width_nm=width, x_nm=0, y_nm=0) for length, width in ((280, 60), (240, 90)))
    table = gap_table(one, other, complex(x_nm, y_nm))
    for a, b in np.random.default_rng(seed).integers(360, size=(40, 2)):
        first, second = (
            klayout.Region(klayout.Polygon([klayout.Point(round(z.real * 100), round(z.imag * 100)) for z in corners]))
            for corners in (placement.corners_nm(one)[a], placement.corners_nm(other)[b] + complex(x_nm, y_nm))
        )
        gap = round(table[a, b] * 100)
        assert (first & second).is_empty() == (gap > 0)
        if gap > 5:
            assert first.separation_check(second, gap - 3).is_empty()
            assert not first.separation_check(second, gap + 3).is_empty()


def test_an_overlap_is_refused_and_an_earlier_layout_is_kept():
    Path("a.gds").write_bytes(b"earlier")
    cell = UnitCell(pitch_nm=700, pillars=[Pillar(length_nm=280, width_nm=100, x_nm=x, y_nm=0) for x in (-90, 0, 90)])
    with pytest.raises(InputError, match="overlap"):
        export_layout(small_design(0.01), Path("a.gds"), cell, overwrite=True)
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        export_layout(small_design(0.01), Path("a.gds"), overwrite=True, progress=progress)
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("a.gds", b"earlier")]


def test_one_profile_goes_on_every_pillar_at_half_its_phase():
    export_layout(Design(aperture_mm=0.005, profiles=[Profile(amplitude=1, piston_rad=1.0)]), Path("flat.gds"))
    layers = read_back("flat.gds")
    assert list(layers) == [1, 2, 3]
    for region in layers.values():
        assert centres_and_angles(region)[1] % np.pi == pytest.approx(0.5, abs=0.01)


def test_the_design_and_the_cell_may_be_given_as_files():
    save_design(Path("d.yaml"), small_design(0.01))
    write_settings(Path("cell.yaml"), CELL)
    from_files = export_layout("d.yaml", "a.oas", "cell.yaml")
    export_layout(small_design(0.01), "b.oas", CELL)
    assert not from_files.notes
    assert all((a ^ b).is_empty() for a, b in zip(*(read_back(f"{n}.oas").values() for n in "ab"), strict=True))


def test_the_command_reports_placeholders_and_different_amplitudes(cli):
    save_design(Path("d.yaml"), small_design(0.01))
    status, printed = cli("export", "layout", "d.yaml", "--out", "masks é/d.oas")
    assert status == 0
    assert "cell is a placeholder" in printed
    assert "1.00 : 0.78 : 0.67" in printed
    assert cli("export", "layout", "d.yaml", "--out", "masks é/d.oas")[0] == 2
    assert cli("export", "layout", "d.yaml", "--out", "d.dxf")[0] == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"aperture_mm": 25}, "over the limit"),
        ({"wavelength_nm": 532}, "cell is for 632.8"),
        ({"profiles": [Profile(amplitude=0.1)] * 4}, "4 profiles"),
        ({"aperture_mm": 1e-5}, "no pillar"),
    ],
)
def test_a_design_that_cannot_be_laid_out_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        export_layout(load_design("example").model_copy(update=change), Path("a.oas"), CELL)
    assert not list(Path().iterdir())
