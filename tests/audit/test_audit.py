import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, strategies as st
from scipy import ndimage
from scipy.signal import fftconvolve

import labcapture.api as lc
from labcapture.audit import measure
from labcapture.audit.penalty import Recoverable
from labcapture.audit.plain_optics import CLEAR, circular_psf, defocus_design, defocus_with, iris_with
from labcapture.audit.report import SPECTRUM
from labcapture.audit.scenes import measure_scenes, typical_scenes
from learning.toys import codes, save_set

SHAPE = (64, 81)
NOISE = lc.SensorSettings().noise()
Y, X = np.indices((41, 41)) - 20
PSFS = {
    "gaussian": np.exp(-(X**2 + Y**2) / 18),
    "wide disc": 1.0 * (np.hypot(X, Y) < 15),
    "speckle": np.pad(np.random.default_rng(0).random((13, 13)) ** 8, 14),
}


@pytest.fixture(autouse=True)
def no_figures(request, monkeypatch):
    if "report" not in request.node.name:
        monkeypatch.setattr("labcapture.audit.job.write_report", lambda folder, *_: (folder / SPECTRUM).touch())


@pytest.fixture(scope="module")
def scenes():
    """Crops of noise with a photograph's spectrum, each with its own brightness and contrast."""
    random, per_px = np.random.default_rng(1), np.hypot(np.fft.fftfreq(128)[:, None], np.fft.rfftfreq(128)) + 0.01
    fields = np.fft.irfft2(np.fft.rfft2(random.normal(size=(200, 128, 128))) / per_px**1.2)[:, :64, :81]
    level, contrast = random.uniform(0.25, 0.6, (200, 1, 1)), random.uniform(0.05, 0.2, (200, 1, 1))
    return np.clip(level + contrast * fields / fields.std(), 0, 1).astype(np.float32)


def stored(name, images, **provenance):
    return save_set(Path(name), [{"id": f"i{n}"} for n in range(len(images))], np.float32(images), **provenance)


def exposed(psf):
    return psf / fftconvolve(np.ones(SHAPE), psf, "same").max()


def captured(images, psf):
    light = fftconvolve(images, exposed(psf)[None], "same").clip(0)
    return np.random.default_rng(2).poisson(8000 * light) / 8000


def formula(images, psf, electrons=8000, frames=1):
    psf, window = exposed(psf), np.outer(*map(np.hanning, SHAPE))
    rows, columns = (np.exp(-2j * np.pi * np.outer(np.fft.fftfreq(n), range(len(psf)))) for n in SHAPE)
    power = np.mean([abs(np.fft.fft2((one - one.mean()) * window)) ** 2 for one in images], 0) / (window**2).sum()
    noise = fftconvolve(images, psf[None], "same").mean() / electrons + (3 / electrons) ** 2
    ratios = frames * abs(rows @ psf @ columns.T) ** 2 * power / noise
    return np.sqrt((ratios / (1 + ratios)).sum())


@pytest.mark.parametrize("name", PSFS)
def test_a_psf_gives_the_formula_and_its_pairs_come_close(scenes, name):
    np.save("psf.npy", PSFS[name] / PSFS[name].sum())
    found, expected = lc.audit_set(stored("source", scenes), "a", psf="psf.npy"), formula(scenes, PSFS[name])
    assert found.effective_px == pytest.approx(expected, rel=0.005)
    assert found.averaged_effective_px == pytest.approx(formula(scenes, PSFS[name], frames=100), rel=0.005)
    # A gain, an offset and a fixed pattern hide nothing, and reveal nothing.
    pattern = np.random.default_rng(3).normal(0.1, 0.02, SHAPE)
    pairs = lc.audit_set("source", "b", lab=stored("lab", 0.3 * captured(scenes, PSFS[name]) + pattern, kind="lab"))
    assert pairs.effective_px == pytest.approx(expected, rel=0.08)
    assert (pairs.lower_bound, pairs.averaged_effective_px, pairs.findings) == (True, None, ())
    assert "at least" in pairs.answer


def test_the_report_of_a_design_has_pictures_plain_optics_and_tolerances(scenes, cli):
    stored("&lt;source", scenes)
    status, printed = cli("audit", "&lt;source", "--design", "lowpass", "--white-electrons", 2000, "--out", "audit")
    assert status == 0
    summary, page = json.loads(Path("audit/summary.json").read_bytes()), Path("audit/report.html").read_text("utf-8")
    psf = lc.design_psf(lc.load_design("lowpass"), 161)
    assert summary["effective_px"] == pytest.approx(formula(scenes, psf, 2000), rel=0.005)
    assert summary["light"] == pytest.approx(psf.sum())
    assert summary["iris"]["light"] < 0.01
    for error in ("phase_error_rad", "leak"):
        sides = summary[error]["effective_px"]
        assert sides[0] == pytest.approx(summary["effective_px"], rel=0.01)
        assert np.interp(summary[error]["limit"], summary[error]["errors"], sides) == pytest.approx(1.25 * sides[0])
    assert summary["answer"] in printed
    assert "does not prove" in printed
    assert page.index("can recover") < page.index("image/jpeg") < page.index("<table>") < page.index("does not prove")
    assert "&lt;source" not in page
    assert cli("audit", "&lt;source", "--design", "lowpass", "--out", "audit")[0] == 2


def test_colour_channels_add_their_signal(scenes):
    np.save("psf.npy", PSFS["gaussian"] / PSFS["gaussian"].sum())
    colour = stored("source", np.stack([scenes[:40]] * 3, axis=-1))
    for grey, frames in ((False, 3), (True, 1)):
        found = lc.audit_set(colour, f"audit-{grey}", psf="psf.npy", grey=grey)
        assert found.effective_px == pytest.approx(formula(scenes[:40], PSFS["gaussian"], frames=frames), rel=0.005)
    # A PSF that only swaps the channels hides nothing more.
    swapping = np.float32(np.eye(3)[[1, 2, 0], :, None, None] * PSFS["gaussian"])
    measured = measure_scenes(lc.open_set(colour))
    expected = formula(scenes[:40], PSFS["gaussian"], frames=3)
    assert measure.effective_px_of(swapping, measured, NOISE) == pytest.approx(expected, rel=0.005)
    assert Recoverable(measured, NOISE).effective_px(torch.tensor(swapping)) == pytest.approx(expected, rel=0.005)


def test_a_noise_free_simulation_gets_its_noise_and_a_halo_is_cropped(scenes):
    np.save("psf.npy", PSFS["gaussian"] / PSFS["gaussian"].sum())
    lc.simulate_set(stored("source", scenes), "simulated", psf="psf.npy")
    expected = formula(scenes, PSFS["gaussian"])
    assert lc.audit_set("source", "a", lab="simulated").effective_px == pytest.approx(expected, rel=0.05)
    record = lc.LabRecord(run="run", sequence="fast", state="obscured", dmd_mode="video", source_px=64, halo_px=5)
    lab = stored("lab", np.pad(captured(scenes, PSFS["gaussian"]), [(0, 0), (5, 5), (5, 5)]), kind="lab", lab=record)
    assert lc.audit_set("source", "b", lab=lab).effective_px == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(("turn_deg", "zoom", "jitter_px"), [(5, 1, 0), (0, 1.06, 0), (0, 1, 1.2), (0, 1, 0.2)])
def test_blurred_captures_that_are_slightly_out_of_place_do_not_look_private(scenes, turn_deg, zoom, jitter_px):
    warp, random = cv2.getRotationMatrix2D((40, 32), turn_deg, zoom), np.random.default_rng(4)
    images = captured(scenes[:60], 1.0 * (np.hypot(X, Y) <= 3))
    for image in images:
        moved = warp + np.outer(random.uniform(-jitter_px, jitter_px, 2), [0, 0, 1])
        image[:] = cv2.warpAffine(image, moved, SHAPE[::-1], flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    found = lc.audit_set(stored("source", scenes[:60]), "audit", lab=stored("lab", images, kind="lab"))
    assert ("cannot tell" in found.answer) == (jitter_px != 0.2)


def test_light_of_a_psf_that_cannot_reach_the_image_does_not_count(scenes):
    psf = np.pad(PSFS["gaussian"] / PSFS["gaussian"].sum(), 100)
    psf[120, [10, -11]] = 2  # diffraction orders
    np.save("psf.npy", psf)
    found = lc.audit_set(stored("source", scenes[:40]), "audit", psf="psf.npy")
    assert found.effective_px == pytest.approx(formula(scenes[:40], PSFS["gaussian"]), rel=0.005)
    assert codes(found) == {"psf-beyond-reach"}


@pytest.mark.parametrize("fault", ["shifted", "rotated", "repeated", "none"])
def test_sharp_captures_that_are_out_of_place_do_not_look_private(scenes, fault):
    shifts = np.random.default_rng(4).integers(-3, 4, (len(scenes), 2))
    images = {
        "shifted": np.array([np.roll(one, shift, (0, 1)) for one, shift in zip(scenes, shifts, strict=True)]),
        "rotated": ndimage.rotate(scenes, 12, (1, 2), reshape=False, order=1, mode="reflect"),
    }.get(fault, scenes)
    rows = np.arange(len(scenes)) % (40 if fault == "repeated" else len(scenes))
    lab = stored("lab", captured(images, np.ones((1, 1)))[rows], kind="lab")
    found = lc.audit_set(stored("source", scenes[rows]), "audit", lab=lab)
    assert ("cannot tell" in found.answer) == (fault in ("shifted", "rotated"))
    assert found.images == len(set(rows))


def test_the_report_of_plain_folders_says_when_it_cannot_tell(scenes):
    for folder, images in (("shown", scenes), ("mirrored", captured(scenes[:20], PSFS["gaussian"])[..., ::-1])):
        Path(folder).mkdir()
        for number, image in enumerate(images[:20]):
            tifffile.imwrite(f"{folder}/{number}.tif", np.float32(image))
    found = lc.audit_set("shown", "audit", lab="mirrored")
    assert codes(found) == {"pairing", "few-pairs"}
    assert "cannot tell" in found.answer
    assert "lower bound" in Path("audit/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("source", "exactly one of"),
        ("source --design example --lab lab", "exactly one of"),
        ("source --lab lab --white-electrons 100", "their own noise"),
        ("source --lab shuffled", "do not follow"),
        ("source --lab source", "of itself"),
        ("source --lab few --allow-partial", "8 pairs or more"),
        ("simulated --design example", "sharp images"),
        ("flat --design example", "are flat"),
        ("tiny --design example", "16 to 2,048"),
        ("broken --design example", "NaN"),
    ],
)
def test_what_would_look_private_by_mistake_is_refused(scenes, cli, arguments, cause):
    blurred = captured(scenes[:40], PSFS["gaussian"])
    sets = {"source": scenes[:40], "lab": blurred, "shuffled": np.roll(blurred, 1, 0), "few": blurred[:5]}
    sets |= {"flat": 0 * blurred + 0.5, "tiny": blurred[:, :8], "simulated": blurred, "broken": blurred * np.nan}
    for name in sets.keys() & arguments.split():
        stored(name, sets[name], kind="simulation" if name == "simulated" else "source")
    status, printed = cli("audit", *arguments.split(), "--out", "audit")
    assert (status, Path("audit").exists()) == (2, False)
    assert cause in printed


@pytest.mark.parametrize(("aperture_mm", "diameter_px"), [(3.1, 24), (0.3, 0)])
def test_plain_optics_agree_with_the_simulator(aperture_mm, diameter_px):
    lens = defocus_design(CLEAR.model_copy(update={"aperture_mm": aperture_mm}), diameter_px)
    quick = circular_psf(lens.pixel_pitch(), diameter_px, (128, 128))[1:, 1:]
    assert abs(quick - lc.design_psf(lens, 255)).max() < 0.005 * quick.max()


@given(st.floats(0.05, 0.95), st.sampled_from([(64, 64), (48, 100)]))
def test_plain_optics_have_the_wanted_contrast(contrast, shape):
    contrast, cutoff = 0.9 * contrast, CLEAR.pixel_pitch()
    for lens in ((cutoff, defocus_with(contrast, cutoff, shape)), (cutoff * iris_with(contrast, cutoff, shape), 0)):
        assert measure.coarse_contrast(circular_psf(*lens, shape), shape) == pytest.approx(contrast, abs=0.02)


def test_the_shipped_lowpass_leaves_under_half_of_what_defocus_does():
    psf, scenes = lc.design_psf(lc.load_design("lowpass")), typical_scenes()
    contrast = measure.coarse_contrast(psf, scenes.shape)
    defocus = circular_psf(CLEAR.pixel_pitch(), defocus_with(contrast, CLEAR.pixel_pitch(), scenes.shape), scenes.shape)
    assert contrast > 0.7
    assert psf.sum() > 0.5
    assert measure.effective_px_of(psf, scenes, NOISE) < measure.effective_px_of(defocus, scenes, NOISE) / 2


def test_a_lowpass_design_meets_a_wanted_number_of_effective_pixels(scenes, cli, monkeypatch):
    monkeypatch.setattr("labcapture.audit.lowpass._STEPS", 50)
    stored("source", scenes)
    assert cli("lowpass", "--effective-px", 14, "--dataset", "source", "--out", "mine.yaml")[0] == 0
    assert 9 < formula(scenes, lc.design_psf(lc.load_design("mine.yaml"), 161)) <= 14.1
    for options in (["--blur-px", 8], ["--blur-px", 500, "--overwrite"], ["--effective-px", 0, "--overwrite"], []):
        assert cli("lowpass", *options, "--out", "mine.yaml")[0] == 2
