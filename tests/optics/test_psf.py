import subprocess
import sys
from pathlib import Path

import hcipy
import numpy as np
import pytest
import torch
from scipy.special import j1

from labcapture.compare.metrics import normalized, ssim_rmse
from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture.optics.bench_optics import bench_optics
from labcapture.optics.blur import Blur
from labcapture.optics.design import Design, Profile, load_design, save_design
from labcapture.optics.metasurface import Metasurface
from labcapture.optics.psf import design_psf
from labcapture.optics.psf_cache import cached_psf
from labcapture.optics.zernike import ORDERS, zernike_phase
from labcapture_hardware.base.errors import InputError

GAUSS_POINTS, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(6)


def points_in_pixels(size_px):
    return (np.arange(size_px)[:, None] - size_px // 2 + GAUSS_POINTS / 2).ravel()


def sum_over_pixels(values, size_px):
    return np.einsum("aibj,i,j->ab", values.reshape(size_px, 6, size_px, 6), GAUSS_WEIGHTS / 2, GAUSS_WEIGHTS / 2)


def centroid(psf):
    offsets = np.arange(len(psf)) - len(psf) // 2
    return np.array([psf.sum(0) @ offsets, psf.sum(1) @ offsets]) / psf.sum()


def test_terms_follow_osa_order_without_piston():
    assert [(n * (n + 2) + m) // 2 for n, m in ORDERS] == list(range(1, 253))


@pytest.mark.parametrize("pixel_um", [20.16, 7.0])
def test_psf_agrees_with_hcipy(random_design, pixel_um):
    design, size_px = random_design(0.15, pixel_um=pixel_um), 61
    pupil = hcipy.make_pupil_grid(128, 3.1e-3)
    basis = np.array([hcipy.zernike(*hcipy.ansi_to_zernike(j), 3.1e-3, pupil) for j in range(1, 253)])
    field = sum(p.amplitude * np.exp(1j * (p.piston_rad + np.array(p.zernike_rad) @ basis)) for p in design.profiles)
    aperture = hcipy.make_circular_aperture(3.1e-3)(pupil)
    axis = points_in_pixels(size_px) * pixel_um * 1e-6
    focal = hcipy.CartesianGrid(hcipy.SeparatedCoords([axis, axis]))
    light = hcipy.FraunhoferPropagator(pupil, focal, 0.1)(hcipy.Wavefront(aperture * field, 632.8e-9)).intensity
    incident = hcipy.Wavefront(aperture, 632.8e-9).total_power
    expected = sum_over_pixels(np.asarray(light), size_px) * (pixel_um * 1e-6) ** 2 / incident
    psf = Metasurface(design, size_px, 128)().detach().numpy()
    assert abs(psf - expected).sum() / expected.sum() < 1e-4


def test_clear_aperture_gives_the_airy_pattern(clear_aperture):
    design = clear_aperture.model_copy(update={"pixel_um": 5.0})
    pitch = 5e-6 * 3.1e-3 / (632.8e-9 * 0.1)
    x = np.pi * pitch * np.hypot(*np.meshgrid(*[points_in_pixels(101)] * 2))
    airy = sum_over_pixels((2 * j1(x) / x) ** 2, 101) * np.pi / 4 * pitch**2
    assert abs(design_psf(design, 101) - airy).sum() < 1e-3


def test_tilts_move_the_light_by_the_convention():
    rad_per_px = np.pi / 2 * 20.16 * 3.1 / 63.28
    psf = design_psf(Design(profiles=[Profile(amplitude=1, zernike_rad=(-4 * rad_per_px, 9 * rad_per_px))]), 63)
    assert np.unravel_index(psf.argmax(), psf.shape) == (31 - 4, 31 + 9)


def test_fields_interfere_and_no_light_is_counted_twice():
    design = Design(profiles=[Profile(amplitude=0.5), Profile(amplitude=0.2, piston_rad=np.pi)])
    model = Metasurface(design, 511, 64).requires_grad_(False)
    assert float(model().sum()) == pytest.approx(0.09, rel=1e-4)
    assert float(model.throughput()) == pytest.approx(0.09, rel=1e-5)


def test_numpy_phase_matches_the_model(random_design):
    design = random_design(0.5)
    axis = (np.arange(64) + 0.5) / 32 - 1
    phases = zernike_phase(design.zernike_table(), axis, axis)
    field = sum(p.amplitude * np.exp(1j * (p.piston_rad + f)) for p, f in zip(design.profiles, phases, strict=True))
    expected = field * (np.hypot(axis, axis[:, None]) <= 1)
    np.testing.assert_allclose(Metasurface(design, 3, 64).field().detach(), expected, atol=1e-5)


def test_gradients_pass_gradcheck(random_design):
    model = Metasurface(random_design(0.05), 7, 24).double()
    names, values = zip(*((n, p.detach().requires_grad_()) for n, p in model.named_parameters()), strict=True)

    def psf(*values):
        return torch.func.functional_call(model, dict(zip(names, values, strict=True)))

    assert torch.autograd.gradcheck(psf, values, eps=1e-4, atol=1e-5, fast_mode=True)


def test_gradient_is_right_across_strips(random_design):
    model = Metasurface(random_design(), 31, 384).double()
    weights, direction = torch.rand(31, 31, dtype=torch.double), torch.randn(3, 252, dtype=torch.double)
    (model() * weights).sum().backward()
    ends = [
        torch.func.functional_call(model, {"zernike_rad": model.zernike_rad + s * direction}) for s in (1e-4, -1e-4)
    ]
    slope = ((ends[0] - ends[1]) * weights).sum().item() / 2e-4
    assert (model.zernike_rad.grad * direction).sum().item() == pytest.approx(slope, rel=1e-2)


def test_autocast_does_not_change_the_psf(random_design):
    model = Metasurface(random_design(), 31, 64)
    with torch.autocast("cpu"):
        under_autocast = model()
    assert torch.equal(under_autocast, model())


def test_aliasing_is_measured_and_penalised():
    def ramp(step_rad):
        return Metasurface(Design(profiles=[Profile(amplitude=1, zernike_rad=(0, step_rad * 64 / 4))]), 3, 64)

    assert [ramp(step).aliased_fraction() for step in (3.0, 3.3)] == [0, 1]
    assert ramp(1.5).aliasing_penalty() == 0
    model = ramp(np.pi)
    model.aliasing_penalty().backward()
    assert model.aliasing_penalty().item() == pytest.approx(1, abs=1e-4)
    assert model.zernike_rad.grad[0, 1] > 0


def test_a_ramp_that_aliases_identically_on_two_grids_is_sampled_more_finely(monkeypatch):
    monkeypatch.setattr("labcapture.optics.psf.SAMPLINGS", (64, 128, 256, 512))
    design = Design(profiles=[Profile(amplitude=1, zernike_rad=(0, 128 * np.pi / 2 - 20))])
    assert design_psf(design, 63).sum() < 0.01


def test_a_strong_design_is_resolved_and_a_too_steep_one_refused(random_design, monkeypatch):
    assert 0.7 < design_psf(random_design(1.0)).sum() / (0.3**2 + 0.35**2 + 0.25**2) < 1
    monkeypatch.setattr("labcapture.optics.psf.SAMPLINGS", (64, 128, 256, 512))
    with pytest.raises(InputError, match="too steep"):
        design_psf(random_design(1.0), 255)


def test_a_dark_design_is_refused():
    with pytest.raises(InputError, match="no light"):
        design_psf(Design(profiles=[Profile(amplitude=0)]))


def test_a_trained_design_is_the_same_after_saving(random_design, tmp_path):
    model = Metasurface(random_design(), 31, 64)
    with torch.no_grad():
        model.zernike_rad += 0.01
        model.amplitude[1] *= -1
    save_design(tmp_path / "d.yaml", model.to_design())
    torch.testing.assert_close(Metasurface(load_design(tmp_path / "d.yaml"), 31, 64)(), model())


def test_the_version_1_design_opens_with_all_its_values():
    design = load_design(Path(__file__).parents[1] / "fixtures/v1/design.yaml")
    assert design == Design(
        stand_in=True,
        wavelength_nm=532,
        focal_length_mm=150,
        aperture_mm=2.5,
        pixel_um=10.08,
        profiles=[
            Profile(amplitude=0.5, zernike_rad=(0, 1.5, 0.1, 2)),
            Profile(amplitude=0.25, piston_rad=1.25, zernike_rad=(-0.5, 0, 0, 0, 0, 0, 0.75)),
        ],
    )
    assert design_psf(design, 127).sum() > 0.2


def test_too_many_terms_are_refused(tmp_path):
    (tmp_path / "d.yaml").write_text(f"profiles:\n- amplitude: 1\n  zernike_rad: {[0.0] * 253}\n", encoding="utf-8")
    with pytest.raises(InputError, match="252"):
        load_design(tmp_path / "d.yaml")


def test_the_example_obscures_and_shows_its_orientation_and_handedness(tmp_path):
    design = load_design("example")
    optics = bench_optics(design)
    psf = optics(None, 1)
    assert design.stand_in
    assert psf.sum() == pytest.approx(1 / 3, abs=0.02)
    assert psf[np.hypot(*np.mgrid[-255:256, -255:256]) < 40].sum() > 0.98 * psf.sum()
    assert abs(centroid(psf)).max() < 1
    others = [np.rot90(one, turns) for one in (psf, psf.T, optics(None, -1)) for turns in range(4)][1:]
    assert min(abs(psf - other).sum() for other in others) > 0.7 * psf.sum()
    build_sample_set(tmp_path / "set", 27)
    blur = Blur(psf, (256, 256))
    images = open_set(tmp_path / "set").read(range(27))
    assert np.mean([ssim_rmse(normalized(image), normalized(blur(image)))[0] for image in images]) < 0.45


def test_bench_optics_adds_the_error_and_negates_it_too(random_design):
    design, error = random_design(0.05), np.random.default_rng(1).normal(0, 0.05, (3, 252))
    expected = design_psf(design.with_zernike(-(design.zernike_table() + error)))
    np.testing.assert_allclose(bench_optics(design)(error, -1), expected, atol=1e-7)


def test_a_psf_needs_no_torch_and_a_damaged_cache_entry_is_recomputed(tmp_path, monkeypatch):
    psf = cached_psf(load_design("example")).psf
    code = (
        "import sys; from labcapture.optics import design, psf, simulate;"
        "psf.design_psf(design.load_design('example'), 31); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    cached_psf(load_design("example"))
    (entry,) = tmp_path.glob("psf/*.npz")
    entry.write_bytes(entry.read_bytes()[:5000])
    np.testing.assert_allclose(cached_psf(load_design("example")).psf, psf, atol=1e-8)
