import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.ndimage import map_coordinates

from labcapture_calibration.geometry import CUBIC, Geometry, red_sites
from labcapture_calibration.rectify import Rectifier
from labcapture_hardware.base.errors import InputError

SENSOR_PX = (1936, 1216)
NO_HOT_PIXELS = np.empty((0, 2), int)
GRID = np.stack(np.meshgrid(*[np.linspace(0, 255, 9)] * 2), axis=-1).reshape(-1, 2)


def lens(rotation_deg, mirrored, distortion=0.0):
    z = (GRID - 127.5) @ (-1 if mirrored else 1, 1j)
    z = 900 + 600j + 1.17 * np.exp(1j * np.radians(rotation_deg)) * z * (1 + distortion * np.abs(z / 128) ** 2)
    return Geometry.fit(256, GRID, np.column_stack([z.real, z.imag]), CUBIC)


@given(st.floats(0.01, 359.99), st.booleans(), st.floats(-0.005, 0.005))
def test_a_geometry_gives_its_rotation_and_can_be_inverted(rotation_deg, mirrored, distortion):
    geometry = lens(rotation_deg, mirrored, distortion)
    assert geometry.rotation_deg == pytest.approx(rotation_deg, abs=1e-2)
    assert geometry.mirrored == mirrored
    assert geometry.red_samples_across == pytest.approx(1.17 * 128)
    assert np.abs(geometry.camera_to_image(geometry.image_to_camera(GRID)) - GRID).max() < 1e-3


def test_a_box_maps_the_image_onto_its_pixels():
    geometry = Geometry.from_box(100, 200, 512, 256)
    assert geometry.image_to_camera([(0, 0), (255, 255)]) == pytest.approx(np.array([(100.5, 200), (610.5, 455)]))


@pytest.mark.parametrize(
    "corners",
    [[(0, 0), (99, 99), (99, 0), (0, 99)], [(0, 0), (3, 0), (3, 3), (0, 3)], [(0, 0), (99, 0), (99, np.nan), (0, 99)]],
)
def test_corners_that_enclose_no_image_are_refused(corners):
    with pytest.raises(InputError, match="corners"):
        Geometry.from_corners(corners)


@given(st.floats(0, 360), st.booleans(), st.floats(-3, 3))
def test_the_rectifier_agrees_with_scipy(rotation_deg, mirrored, shift):
    geometry = lens(rotation_deg, mirrored, 0.002)
    roi = geometry.roi(30, SENSOR_PX)
    x, y = np.moveaxis(red_sites(roi), -1, 0)
    red = (np.sin(x / 17) + np.cos(y / 23)).astype(np.float32)
    axis = np.arange(-8, 264.0)
    sites = (geometry.image_to_camera(np.stack(np.meshgrid(axis + shift, axis), axis=-1)) - (roi.x, roi.y)) / 2
    expected = map_coordinates(red, [sites[..., 1], sites[..., 0]], order=1)
    assert np.abs(Rectifier(geometry, roi, NO_HOT_PIXELS, 272, 8, (shift, 0))(red) - expected).max() < 5e-3


def test_hot_pixels_are_masked_and_the_frame_is_unchanged():
    geometry = lens(30, False)
    roi = geometry.roi(6, SENSOR_PX)
    hot = np.array([(900, 600), (902, 600), (901, 640), (2, 2)])  # a red pair, a green one, one outside
    red = np.ones((roi.height // 2, roi.width // 2), np.float32)
    red[(600 - roi.y) // 2, (900 - roi.x) // 2 :][:2] = 4000
    assert Rectifier(geometry, roi, hot, 256)(red) == pytest.approx(1)
    assert red.max() == 4000


def test_a_small_output_averages_instead_of_aliasing():
    geometry = lens(0, False)
    roi = geometry.roi(6, SENSOR_PX)
    noise = np.random.default_rng(0).normal(size=(roi.height // 2, roi.width // 2))
    assert Rectifier(geometry, roi, NO_HOT_PIXELS, 12)(noise).std() < 0.12
