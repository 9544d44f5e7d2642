import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from labcapture.data.imageset import open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.provenance import Provenance
from labcapture.data.samples import build_sample_set
from labcapture.optics.like import rotated_psf, with_red_site_blur
from labcapture.twin.model import Placement, load_twin
from labcapture.twin.module import TwinModule
from labcapture.twin.psf_analysis import centred
from labcapture_hardware.base.errors import InputError


def test_simulate_gives_the_benchs_captures_for_new_images(known, fitted, cli):
    build_sample_set(Path("new"), 5, seed=9, size_px=48)
    assert cli("simulate", "new", "--twin", fitted.path, "--out", "out")[0] == 0
    simulated = open_set("out")
    expected = np.stack([known.clean(image) for image in open_set("new").read(range(5))])
    assert np.sqrt(np.mean((simulated.images - expected) ** 2)) < known.noise
    assert (simulated.provenance.kind, simulated.provenance.simulated_bench) == ("simulation", True)


def test_simulate_refuses_another_size_or_a_second_model(source, fitted, cli):
    build_sample_set(Path("small"), 2, size_px=32)
    status, printed = cli("simulate", "small", "--twin", fitted.path, "--out", "out")
    assert (status, "48 x 48" in printed) == (2, True)
    assert cli("simulate", source, "--twin", fitted.path, "--design", "example", "--out", "out")[0] == 2


@pytest.mark.parametrize("halo_px", [0, 6])
def test_torch_and_numpy_agree(source, fitted_rough, halo_px):
    twin = load_twin(fitted_rough.path)
    grown = {name: np.pad(getattr(twin, name), halo_px, "edge") for name in ("vignetting", "black", "hot_spot")}
    twin = replace(twin, metadata=twin.metadata.model_copy(update={"halo_px": halo_px}), **grown)
    images = open_set(source).read(range(3))
    np.testing.assert_allclose(TwinModule(twin)(torch.from_numpy(images)), list(map(twin, images)), atol=1e-5)


def test_another_psf_is_placed_as_the_design_was_and_the_leak_stays(source, fitted):
    twin = load_twin(fitted.path)
    placement = Placement(turn_deg=90, mirrored=True, shift_px=(3, -1.5))
    lab = LabRecord(run="r", sequence="paper", state="obscured", dmd_mode="video", source_px=48, red_samples_across=28)
    twin = replace(
        twin, metadata=twin.metadata.model_copy(update={"placement": placement, "provenance": Provenance(lab=lab)})
    )
    psf = np.pad(np.random.default_rng(0).random((5, 9), np.float32) ** 8, [(0, 8), (4, 0)])
    psf /= psf.sum()
    placed = centred(
        with_red_site_blur(rotated_psf(psf * (1 - twin.metadata.leak), 90, True, (3, -1.5)), lab), twin.psf.shape
    )
    image = open_set(source).read([0])[0]
    found = TwinModule(twin)(torch.from_numpy(image), torch.from_numpy(psf))
    np.testing.assert_allclose(found, replace(twin, psf=placed)(image), atol=1e-4)


def test_gradients_reach_images_and_psf(fitted_rough):
    generator = torch.Generator().manual_seed(0)
    images = (torch.randint(255, (1, 48, 48), generator=generator).double() + 0.5) / 255
    psf = torch.rand(5, 5, generator=generator).double()
    module = TwinModule(load_twin(fitted_rough.path)).double()
    assert torch.autograd.gradcheck(module, (images.requires_grad_(), psf.requires_grad_()), fast_mode=True)


def edit_arrays(**changes):
    with np.load("twin/twin.npz") as stored:
        arrays = dict(stored) | changes
    np.savez("twin/twin.npz", **arrays)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: Path("twin/twin.yaml").unlink(), "no twin.yaml"),
        (lambda: Path("twin/twin.yaml").write_text("version: 3\n"), "version 3.*newer"),
        (lambda: Path("twin/twin.npz").write_bytes(Path("twin/twin.npz").read_bytes()[:999]), "damaged"),
        (lambda: edit_arrays(psf=np.array([{}])), "damaged"),
        (lambda: edit_arrays(black=np.zeros((3, 3))), "damaged"),
        (lambda: edit_arrays(hot_spot=np.zeros((3, 3))), "damaged"),
    ],
)
def test_a_damaged_or_newer_twin_is_refused(fitted, damage, cause):
    shutil.copytree(fitted.path, "twin")
    damage()
    with pytest.raises(InputError, match=cause):
        load_twin("twin")


def test_the_stored_version_1_twin_opens():
    capture = load_twin(Path(__file__).parents[1] / "fixtures/v1/twin")(np.full((16, 16), 0.4, np.float32))
    np.testing.assert_allclose(capture[5, :2], [0.5 * 0.1 * 0.16 + 0.01, 0.5 * 0.16 + 0.01], atol=1e-5)


def test_a_version_1_twin_keeps_its_design_gates_and_warnings():
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/twin", "twin")
    stored = Path("twin/twin.yaml")
    stored.write_text(stored.read_text(encoding="utf-8").replace("accepted: []", "accepted: [leak]"), encoding="utf-8")
    Path("twin/summary.json").write_text(json.dumps({"design": "mine.yaml", "warnings": ["Poor."]}), encoding="utf-8")
    provenance = load_twin("twin").provenance
    assert (provenance.design, [one.code for one in provenance.findings]) == ("mine.yaml", ["leak", "fit-warning"])


def test_a_twins_findings_and_noise_reach_its_simulations(source, rough, fitted_rough, cli):
    twin = load_twin(fitted_rough.path)
    status, printed = cli("simulate", source, "--twin", fitted_rough.path, "--noise", "--out", "out")
    made = open_set("out").provenance
    assert (status, "Hot spot" in printed) == (0, True)
    assert set(made.findings) == set(twin.findings) == set(fitted_rough.findings)
    assert made.inputs == {"source": twin.metadata.inputs["source"], "twin": twin.fingerprint()}
    assert (made.noise, made.noise_seed, twin.metadata.created) == (twin.metadata.noise, 0, fitted_rough.created)
    gains = [
        image.mean() / twin(shown).mean()
        for image, shown in zip(open_set("out").images, open_set(source).images, strict=True)
    ]
    assert np.std(gains) == pytest.approx(rough.led_noise, rel=0.4)
