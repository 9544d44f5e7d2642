from pathlib import Path

import numpy as np
import pytest
import torch

from labcapture.optics.convolve import convolve
from labcapture.optics.design import SpectraFiles, load_design, save_design
from labcapture.optics.metasurface import ColourMetasurface, Metasurface
from labcapture.optics.psf import resolved_psf
from labcapture.optics.spectra import design_bands, read_colours, read_pillars, spectra_paths
from labcapture_hardware.base.errors import InputError

CLEAN = "wavelength_nm,red,green,blue\n450,0.0,0.1,0.9\n550.5,0.1,0.8,0.1\n650,0.7,0.2,0.0\n"


def table(name, text):
    Path(name).write_bytes(text.encode())
    return Path(name).resolve()


def with_spectra(design, **files):
    return design.model_copy(update={"spectra": SpectraFiles(**files)})


def test_with_no_metasurface_the_model_returns_its_input(clear_aperture):
    """Ideal pillars, and pixels so much larger than the Airy disc that its rings stay inside one."""
    flat = table("flat.csv", "wavelength_nm,real_1,imag_1\n400,1,0\n700,1,0\n")
    design = with_spectra(clear_aperture, pillars=flat).model_copy(update={"pixel_um": 5000.0})
    images = torch.rand(2, 3, 16, 16)
    torch.testing.assert_close(convolve(images, ColourMetasurface(design, 5, 64)()), images, atol=1e-4, rtol=0)


@pytest.mark.parametrize("rows", ["632.8,1,1,1\n", "400,0,0,0\n632.3,0,0,0\n632.8,1,1,1\n633.3,0,0,0\n700,0,0,0\n"])
def test_one_wavelength_gives_the_monochrome_model(random_design, rows):
    design = with_spectra(random_design(), display=table("laser.csv", f"nm,r,g,b\n{rows}"))
    images = torch.rand(1, 3, 20, 20)
    grey = convolve(images.mean(1, keepdim=True), Metasurface(design, 31, 64)())
    colour = convolve(images, ColourMetasurface(design, 31, 64)())
    torch.testing.assert_close(colour, grey.expand_as(images), atol=1e-5, rtol=0)


def test_the_psf_widens_in_proportion_to_wavelength():
    design = load_design("example")
    design = design.model_copy(update={"profiles": design.profiles[:1]})
    radius = np.hypot(*np.mgrid[-127:128, -127:128])
    psfs = [Metasurface(design, 255, 128)(nm).detach().numpy() for nm in (450, 550, 650)]
    widths = np.array([(psf * radius).sum() / psf.sum() for psf in psfs])
    np.testing.assert_allclose(widths / widths[0], [1, 550 / 450, 650 / 450], rtol=0.01)


def test_the_model_equals_a_transcription_of_the_equations(random_design):
    design, images = random_design(), torch.rand(3, 14, 14)
    display, camera = (read_colours(spectra_paths(design)[kind]) for kind in ("display", "camera"))
    model, raw, matrix = Metasurface(design, 27, 48), 0, 0
    for nm in np.arange(400.0, 700, 2.5):
        emitted, detected = (torch.tensor(one.at(np.array([nm]))[0], dtype=torch.float32) for one in (display, camera))
        raw += detected[:, None, None] * convolve(torch.tensordot(emitted, images, 1), model(nm))  # Eq. S20
        matrix += torch.outer(detected, emitted)  # Eq. S22
    expected = torch.tensordot(matrix.inverse(), raw, 1)  # Eq. S24
    torch.testing.assert_close(convolve(images, ColourMetasurface(design, 27, 48)()), expected, atol=3e-4, rtol=0)


def test_the_colour_model_has_gradients(random_design):
    model = ColourMetasurface(random_design(0.05), 5, 16, step_nm=100).double()
    start = model.metasurface.zernike_rad.detach().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda z: torch.func.functional_call(model, {"metasurface.zernike_rad": z}), start, eps=1e-4, fast_mode=True
    )


def test_a_pillar_file_scales_the_light_and_is_found_relative_to_the_design(clear_aperture, tmp_path):
    (tmp_path / "sample").mkdir()
    table("sample/p.csv", "wavelength_nm,imag_1,real_1\n400,0.9,0\n600,0.3,0.4\n700,0.3,0.4\n")
    save_design(tmp_path / "sample/d.yaml", with_spectra(clear_aperture, pillars=Path("p.csv")))
    model = Metasurface(load_design("sample/d.yaml"), 511, 32).requires_grad_(False)
    assert [float(model(nm).sum()) for nm in (None, 400)] == pytest.approx([0.25, 0.81], rel=1e-4)
    assert float(model.field(400)[16, 16].angle()) == pytest.approx(np.pi / 2 - np.arctan2(0.3, 0.4), abs=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffOLED, 2024\r\n\r\nWavelength [nm];Blue;Green;Red\r\n"
        "650;0,0;0,2;0,7\r\n450;0,9;0,1;0,0\r\n550,5;0,1;0,8;0,1\r\n",
        "0.45\t0\t0.1\t0.9\n0.65\t0.7\t0.2\t0\n0.5505\t0.1\t0.8\t0.1\n",
        "R,G1,G2,B,Wavelength\n0,0,0.2,0.9,450\n0.1,0.8,0.8,0.1,550.5\n0.7,0.1,0.3,0,650\n0.7,0.1,0.3,0,650\n",
    ],
)
def test_common_spectra_file_layouts_are_read(text):
    clean, saved = read_colours(table("a.csv", CLEAN)), read_colours(table("b.csv", text))
    np.testing.assert_allclose(saved.wavelengths_nm, clean.wavelengths_nm)
    np.testing.assert_allclose(saved.values, clean.values)


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (read_colours, CLEAN + "450,1,1,1\n", "line 5: 450 nm is given twice"),
        (read_colours, "nm,power\n450,1\n650,1\n", "which columns"),
        (read_colours, "450,1,0,0\n550,0,1,0\n650,0,0,1\n", "which columns"),
        (read_colours, "frequency THz,r,g,b\n450,1,0,0\n650,1,0,0\n", "not given by wavelength"),
        (read_colours, "nm,r,g,b\n450,-30,-3,0\n650,0,-3,-30\n", "negative"),
        (read_pillars, "nm,magnitude,phase\n450,1,0\n650,1,0\n", "real and an imaginary"),
        (read_pillars, "nm,real,imag\n450,80,0\n650,70,0\n", "exceeds 1"),
    ],
)
def test_ambiguous_spectra_are_refused(reader, text, cause):
    with pytest.raises(InputError, match=cause):
        reader(table("bad.csv", text))


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("camera", "nm,r,g,b\n600,1,0,0\n700,0,1,1\n", "covers 600 to 700"),
        ("camera", "nm,r,g,b\n400,0,1,1\n700,1,0,0\n", "cannot distinguish"),
        ("pillars", "nm,real,imag\n400,1,0\n700,1,0\n", "1 pillars"),
    ],
)
def test_incompatible_spectra_are_refused(random_design, kind, text, cause):
    with pytest.raises(InputError, match=cause):
        design_bands(with_spectra(random_design(), **{kind: table("s.csv", text)}))


def test_a_real_camera_curve_gives_an_exact_isp(shared, random_design):
    bands = design_bands(with_spectra(random_design(), camera=shared / "data/spectra/RGB_Basler_Ace2_QE.csv"))
    np.testing.assert_allclose(bands.mixing.sum(axis=0), np.eye(3), atol=1e-12)


def test_shipped_spectra_say_that_they_are_placeholders(clear_aperture):
    assert all(path.read_text("utf-8").startswith("# PLACEHOLDER") for path in spectra_paths(clear_aperture).values())


@pytest.mark.parametrize("colour", [False, True])
def test_the_checked_psf_is_that_of_the_trainable_model(random_design, monkeypatch, colour):
    monkeypatch.setattr("labcapture.optics.psf.SAMPLINGS", (128, 256, 512))
    design = random_design(0.03)
    found = resolved_psf(design, 301, colour)
    grey = Metasurface(design, 301, found.samples).requires_grad_(False)
    expected = (ColourMetasurface(design, 301, found.samples) if colour else grey)().detach().numpy()
    assert abs(found.psf - expected).sum() < 1e-4 * abs(expected).sum()
    assert found.throughput == pytest.approx(float(grey.throughput()), rel=1e-5)
    assert found.aliased_fraction == pytest.approx(grey.aliased_fraction(), rel=1e-5)
