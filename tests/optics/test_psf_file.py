from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from labcapture.optics.psf_file import read_psf
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


def spot(size, sigma, x=0.0, y=0.0):
    rows, columns = np.mgrid[:size, :size] - size // 2
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))


def centroid(psf):
    return [psf.sum(axis) @ (np.arange(size) - size // 2) for axis, size in enumerate(psf.shape[::-1])]


class Notes(Progress):
    text = ""

    def note(self, text):
        self.text += text


def saved(array, name="psf.npy"):
    np.save(name, array)
    return Path(name)


def test_all_formats_give_one_psf():
    levels = np.rint(60000 * spot(41, 3)).astype(np.uint16)
    tifffile.imwrite("psf.TIF", levels)
    cv2.imwrite("psf.png", levels)
    cv2.imwrite("rgb.png", np.dstack([levels] * 3))
    savemat("psf.mat", {"PSF": levels.astype(float), "x": np.arange(41), "pixel": 3.45})
    np.savez("psf.npz", levels)
    np.savetxt("psf.txt", levels, "%d", "\t")
    title = "PSF Data\n\n0.55 µm at 0.00 (deg).\nData spacing is 0.250 µm.\nCenter point is: row 21, column 21\n"
    np.savetxt("lens.txt", levels / 6e4, "%14.7E", "\t", header=title, comments="", encoding="utf-16")
    rows = [["", *range(41)], *([index, *row] for index, row in enumerate(levels))]
    Path("frame.csv").write_text("\n".join(",".join(map(str, row)) for row in rows), encoding="utf-8")
    arrays = saved(levels / 7), saved([levels] * 3, "first.npy"), saved(np.fft.ifftshift(levels), "fft.npy")
    for path in (*arrays, "psf.TIF", "psf.png", "rgb.png", "psf.mat", "psf.npz", "psf.txt", "lens.txt", "frame.csv"):
        np.testing.assert_allclose(read_psf(Path(path)), levels / levels.sum(), atol=1e-8)


@pytest.mark.parametrize(
    "kernel", [np.ones((33, 33)), spot(21, 6), np.random.default_rng(0).random((31, 31)) ** 8, np.ones((1, 1))]
)
def test_a_psf_that_fills_its_frame_loses_nothing(kernel):
    np.testing.assert_allclose(read_psf(saved(kernel)), kernel / kernel.sum(), rtol=1e-5)


def test_a_dark_offset_and_its_noise_are_removed():
    true = 3000 * spot(301, 5)
    frame = np.random.default_rng(0).normal(true + 100, 4).round().astype(np.uint16)
    assert abs(read_psf(saved(frame)) - true / true.sum()).sum() < 0.02
    assert read_psf(saved(true + 100), dark=0)[0, 0] == pytest.approx(100 / (true + 100).sum())


@pytest.mark.parametrize(("size", "scale"), [(120, 0.25), (121, 0.37), (60, 1), (61, 1.5)])
def test_a_scale_keeps_the_light_and_the_centre(size, scale):
    psf = read_psf(saved(spot(size, 5, 8, -4)), scale)
    offsets = np.arange(len(psf)) - len(psf) // 2
    assert len(psf) % 2 == 1
    assert psf.sum() == pytest.approx(1)
    assert [psf.sum(0) @ offsets, psf.sum(1) @ offsets] == pytest.approx([8 * scale, -4 * scale], abs=0.01)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((9, 9)), "no light"),
        (np.full((9, 9), np.nan), "not finite"),
        (np.ones((9, 9), complex), "not finite real"),
        (np.ones((4, 9, 9)), "shape"),
        (np.array([{}, {}]), "not a plain NumPy array"),
    ],
)
def test_unusable_files_are_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        read_psf(saved(array))


@pytest.mark.parametrize("scale", [0, -1, float("nan"), 1e6])
def test_unusable_scales_are_refused(scale):
    with pytest.raises(InputError, match="scale"):
        read_psf(saved(spot(9, 1)), scale)


def test_a_real_measured_psf_has_a_dark_surround(shared):
    psf = read_psf(shared / "data/measured-psf/psf_sample.tif", 0.25)
    assert psf.shape == (301, 401)
    assert psf.min() >= 0
    with_offset = read_psf(shared / "data/measured-psf/psf_sample.tif", 0.25, dark=0)
    assert psf[:, :10].sum() < 0.1 * with_offset[:, :10].sum()
    assert psf.max() == pytest.approx(with_offset.max(), rel=0.05)


@pytest.mark.parametrize(("x", "y", "offset"), [(20, -12, 0), (-35, 38, 200), (9, 0, 4000)])
def test_a_sensors_picture_is_centred_despite_background_and_a_hot_pixel(x, y, offset):
    frame = np.random.default_rng(0).normal(3000 * spot(101, 3, x, y) + offset, offset and 3).round().astype(np.uint16)
    frame[70, 30] += 3500
    tifffile.imwrite("spot.tif", frame)
    psf = read_psf("spot.tif", progress=(notes := Notes()))
    rows, columns = (slice(size // 2 - 10, size // 2 + 11) for size in psf.shape)
    assert abs(psf[rows, columns] - spot(21, 3) / spot(21, 3).sum()).sum() < 0.05
    assert f"x = {x:+d}, y = {y:+d}" in notes.text
    assert "was centred" in notes.text
    assert centroid(read_psf("spot.tif", centre=False)) == pytest.approx([x, y], abs=1.5)


def test_a_calibrations_psf_keeps_its_shift_in_any_format():
    psf = (spot(41, 2, 6, -3) / spot(41, 2, 6, -3).sum()).astype(np.float32)
    tifffile.imwrite("psf.tif", psf)
    for path in (saved(psf), "psf.tif"):
        assert centroid(read_psf(path, progress=(notes := Notes()))) == pytest.approx([6, -3], abs=0.01)
        assert "shift is kept" in notes.text
    assert centroid(read_psf("psf.tif", centre=True)) == pytest.approx([0, 0], abs=0.01)


@pytest.mark.parametrize("size", [32, 33])
def test_fft_order_keeps_the_shift_from_its_origin(size):
    psf = read_psf(saved(np.fft.ifftshift(spot(size, 2, 1, -1))))
    assert centroid(psf) == pytest.approx([1, -1], abs=0.01)


def test_matlab_files_that_cannot_be_read_are_refused_with_the_cause():
    Path("new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    savemat("two.mat", {"a": np.eye(3), "b": np.eye(3)})
    Path("cut.mat").write_bytes(Path("two.mat").read_bytes()[:200])
    for name, cause in (("new.mat", r"v7\.3.*'-v7'"), ("two.mat", "2 arrays of numbers: a, b"), ("cut.mat", "damaged")):
        with pytest.raises(InputError, match=cause):
            read_psf(name)


def test_a_list_of_points_is_not_an_image():
    np.savetxt("points.csv", [(x, y, 1 / (1 + x + y)) for x in range(9) for y in range(9)], delimiter=",")
    with pytest.raises(InputError, match="list of points"):
        read_psf("points.csv")


@pytest.mark.parametrize("corner", ["", "NaN", "#REF!"])
@pytest.mark.parametrize("form", ["%d", "%.3f"])
def test_a_faulty_first_row_is_not_dropped(corner, form):
    rows = [",".join(form % value for value in row) for row in 900 * spot(9, 2)]
    Path("psf.csv").write_text(corner + "," + "\n".join(rows).partition(",")[2], encoding="utf-8")
    with pytest.raises(InputError, match="line 1"):
        read_psf("psf.csv")
