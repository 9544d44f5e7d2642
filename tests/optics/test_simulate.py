import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.signal import fftconvolve

from labcapture.data.imageset import create_set, open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.pixels import to_unit
from labcapture.data.provenance import Provenance
from labcapture.optics.design import Design, Profile, load_design, save_design
from labcapture.optics.psf import design_psf
from labcapture.optics.psf_file import read_psf
from labcapture.optics.simulate import simulate_set
from labcapture_hardware.base.errors import Cancelled, InputError
from labcapture_hardware.base.progress import Progress

V1 = Path(__file__).parents[1] / "fixtures/v1"
RNG = np.random.default_rng(0)
KERNEL = np.random.default_rng(1).random((7, 9))


def stored(name, images, **provenance):
    rows = [{"id": f"={i}", "split": "val", "label": "cat", "extra": "x"} for i in range(len(images))]
    with create_set(Path(name), rows, images.shape[1:], images.dtype, Provenance(**provenance)) as target:
        target[:] = images
    return name


def lab_set(size_px=41, simulated=False, **record):
    lab = LabRecord(run="r", sequence="paper", state="obscured", dmd_mode="video", source_px=41, **record)
    return stored("lab", np.ones((1, size_px, size_px), np.uint16), kind="lab", lab=lab, simulated_bench=simulated)


def point(size=41):
    images = np.zeros((1, size, size), np.uint8)
    images[0, size // 2, size // 2] = 255
    return stored("point", images)


def offset_psf(x, y, name="psf.npy"):
    psf = np.zeros((21, 21))
    psf[10 + y, 10 + x] = 1
    np.save(name, psf)
    return name


def centre_of(image):
    offsets = np.arange(len(image)) - (len(image) - 1) / 2
    return [image.sum(0) @ offsets / image.sum(), image.sum(1) @ offsets / image.sum()]


def test_a_design_gives_the_linear_convolution_with_white_at_one(cli):
    images = RNG.integers(0, 65536, (20, 50, 70), np.uint16)
    status, printed = cli("simulate", stored("source", images), "--design", "example", "--out", "out")
    result, psf = open_set("out"), design_psf(load_design("example"))
    throughput = float(result.provenance.details["throughput"])
    assert psf.sum() == pytest.approx(throughput, rel=1e-3)
    assert (status, "placeholder" in printed) == (0, True)
    assert result.columns == open_set("source").columns
    assert (result.provenance.kind, result.provenance.stand_in_design) == ("simulation", True)
    np.testing.assert_allclose(result.raw(19), fftconvolve(images[19] / 65535, psf / throughput, "same"), atol=1e-4)


def test_colour_sets_go_through_the_broadband_model_unless_grey(monkeypatch):
    monkeypatch.setattr("labcapture.optics.psf_source.WINDOWS_PX", (63,))
    monkeypatch.setattr("labcapture.optics.psf.SAMPLINGS", (128, 256, 512))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: Path("cache"))
    images = np.zeros((1, 31, 31, 3), np.uint8)
    images[0, 15, 15] = 255
    design = Design(profiles=[Profile(amplitude=1, zernike_rad=(0, 15))])
    result = simulate_set(stored("source", images), "out", design=design)
    red, green, blue = (centre_of(result.raw(0)[..., channel])[0] for channel in range(3))
    assert red > green + 0.5 > blue + 1 > 7
    assert result.provenance.details["display spectra"] == "stand-in"
    assert simulate_set("source", "grey", design=design, grey=True).shape == (31, 31)


def test_a_mixed_folder_keeps_its_sizes_ids_and_labels():
    np.save("psf.npy", KERNEL)
    images = {
        "cats/a.1.png": RNG.integers(0, 256, (20, 30), np.uint8),
        "cats/b.png": RNG.integers(0, 65536, (25, 18), np.uint16),
        "dogs/é.png": RNG.integers(0, 256, (20, 30), np.uint8),
    }
    for name, image in images.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(cv2.imencode(".png", image)[1])
    simulate_set("in", "out", psf="psf.npy")
    result = simulate_set("in", "out", psf="psf.npy", overwrite=True)
    assert (result.ids, result.labels) == (["a.1", "b", "é"], ["cats", "cats", "dogs"])
    assert result.provenance.kind == "simulation"
    for index, image in enumerate(images.values()):
        expected = fftconvolve(to_unit(image), KERNEL / KERNEL.sum(), "same")
        np.testing.assert_allclose(result.raw(index), expected, atol=1e-5)
    Path("in/cats/a.1.png").unlink()
    with pytest.raises(InputError, match="would not replace"):
        simulate_set("in", "out", psf="psf.npy", overwrite=True)


def test_large_sets_are_stored_in_16_bits(monkeypatch):
    monkeypatch.setattr("labcapture.optics.simulated_set.LARGE_SET_BYTES", 1000)
    np.save("psf.npy", KERNEL)
    source = stored("source", RNG.integers(0, 256, (3, 20, 20), np.uint8))
    small, exact = (simulate_set(source, depth, psf="psf.npy", depth=depth) for depth in ("auto", "float32"))
    assert (small.raw(0).dtype, exact.raw(0).dtype) == (np.uint16, np.float32)
    np.testing.assert_allclose(small.read([2]), exact.read([2]), atol=1e-5)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"psf_turn_deg": 90}, [-2, 6]),
        ({"psf_turn_deg": 90, "psf_mirrored": True, "shift_px": (0.5, -1.25)}, [-1.5, -7.25]),
        ({"psf_turn_deg": 45, "red_samples_across": 24}, [4 / 2**0.5, 8 / 2**0.5]),
        ({"halo_px": 10, "shift_px": (20, 0)}, [26 * 41 / 61, 2 * 41 / 61]),
    ],
)
def test_like_orients_shifts_and_crops(record, expected):
    result = simulate_set(point(), "out", psf=offset_psf(6, 2), like=lab_set(simulated=True, **record))
    assert centre_of(result.raw(0)) == pytest.approx(expected, abs=0.2)
    assert result.provenance.simulated_bench


def test_like_adds_the_blur_of_the_red_sites():
    result = simulate_set(point(), "out", psf=offset_psf(0, 0), like=lab_set(red_samples_across=41 / 3))
    variance = result.raw(0).sum(0) @ (np.arange(41) - 20) ** 2
    assert variance == pytest.approx(3**2 / 6 + 1.5**2 / 12, rel=0.05)  # linear interpolation, and the site's width


def test_like_follows_the_handedness_that_was_found():
    design = Design(profiles=[Profile(amplitude=1, zernike_rad=(0, 12))])
    image = simulate_set(point(), "out", design=design, like=lab_set(psf_handedness=-1)).raw(0)
    assert np.unravel_index(image.argmax(), image.shape) == (20, 12)


def test_a_psf_from_a_calibration_is_not_rotated_again():
    shutil.copy(V1 / "calibration/calibration.yaml", ".")
    result = simulate_set(point(), "out", psf=offset_psf(6, 2), like=lab_set(psf_turn_deg=90))
    assert centre_of(result.raw(0)) == pytest.approx([6, 2], abs=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "exactly one"),
        (["--design", "example", "--psf", "psf.npy"], "exactly one"),
        (["--design", "nonesuch"], "no design file"),
        (["--design", "example", "--psf-scale", "2"], "only to --psf"),
        (["--design", "example", "--camera-spectra", "absent.csv"], "Cannot read"),
        (["--psf", "absent.npy"], "Cannot read"),
        (["--psf", "psf.npy", "--like", "point"], "no record of a bench"),
        (["--psf", "psf.npy", "--like", "lab"], "images of 41 px"),
    ],
)
def test_bad_options_exit_2_and_leave_nothing(cli, options, cause):
    offset_psf(0, 0), lab_set()
    status, printed = cli("simulate", point(31), "--out", "out", *options)
    assert (status, cause in printed) == (2, True), printed
    assert not list(Path().glob("out*"))


def test_nan_is_refused_and_results_are_not_overwritten():
    images = np.ones((3, 12, 12), np.float32)
    images[1, 2, 3] = np.nan
    with pytest.raises(InputError, match="'=1'"):
        simulate_set(stored("source", images), "out", psf=offset_psf(0, 0))
    simulate_set(point(), "out", psf="psf.npy")
    with pytest.raises(InputError, match="already holds"):
        simulate_set("point", "out", psf="psf.npy")


def test_design_and_psf_files_take_paths_as_text():
    save_design("design.yaml", load_design("example"))
    assert load_design("design.yaml") == load_design("example")
    assert read_psf(offset_psf(1, 0))[10, 11] == 1


def test_cancelling_leaves_nothing():
    progress = Progress()
    progress.changed = lambda: progress.done and progress.cancel()
    with pytest.raises(Cancelled):
        simulate_set(point(), "out", psf=offset_psf(0, 0), progress=progress)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("geometry", "profile", "status", "message"),
    [
        ("aperture_mm: 0.0031", "amplitude: 1", 0, "units right"),
        ("pixel_um: 20e-6", "amplitude: 1", 2, "line 1: `pixel_um`"),
        ("focal_length_mm: 0.1", "amplitude: 1", 2, "line 1: `focal_length_mm`"),
        ("", "amplitude: 1e30", 2, "amplitude"),
        ("", "amplitude: 1, zernike_rad: [1e300]", 2, "zernike_rad"),
    ],
)
def test_a_design_in_the_wrong_units_is_reported(cli, geometry, profile, status, message):
    Path("in").mkdir()
    cv2.imwrite("in/a.png", np.ones((8, 8), np.uint8))
    Path("d.yaml").write_text(f"{geometry}\nprofiles: [{{{profile}}}]\n", encoding="utf-8")
    found, printed = cli("simulate", "in", "--design", "d.yaml", "--out", "out")
    assert (found, message in printed) == (status, True)
