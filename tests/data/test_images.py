from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from labcapture.data import images
from labcapture.data.images import count_pages, is_deep, list_images, read_image
from labcapture.data.pixels import resize, to_grey, to_unit
from labcapture_hardware.base.errors import InputError

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
GREY = RGB[..., 0].copy()
DEEP_RGB = np.random.default_rng(1).integers(0, 65536, (6, 10, 3), np.uint16)
DEEP = DEEP_RGB[..., 0].copy()
FLOATS = to_unit(DEEP)
HALF_TRANSPARENT = np.repeat([[255] * 5 + [0] * 5], 6, axis=0).astype(np.uint8)


def pillow(pixels, mode=None, **options):
    return lambda path: Image.fromarray(pixels).convert(mode).save(path, **options)


def opencv(pixels):
    return lambda path: path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def with_palette(path):
    colours, indices = np.unique(RGB.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray(indices.reshape(RGB.shape[:2]).astype(np.uint8))
    image.putpalette(colours.tobytes())
    image.save(path)


FORMATS = {
    "grey.png": (pillow(GREY), GREY),
    "café crème.PNG": (pillow(RGB), RGB),
    "rgb.bmp": (pillow(RGB), RGB),
    "rgb.webp": (pillow(RGB, lossless=True), RGB),
    "bits.png": (lambda path: Image.fromarray(GREY > 127).save(path), (GREY > 127).astype(np.uint8) * 255),
    "palette.png": (with_palette, RGB),
    "palette.tif": (with_palette, RGB),
    "grey palette.png": (pillow(GREY, "P"), GREY),
    "alpha.png": (pillow(np.dstack([RGB, HALF_TRANSPARENT])), RGB * (HALF_TRANSPARENT[..., None] > 0)),
    "grey alpha.png": (pillow(np.dstack([GREY, HALF_TRANSPARENT])), GREY * (HALF_TRANSPARENT > 0)),
    "cmyk.tif": (pillow(RGB, "CMYK"), RGB),
    "lzw.TIFF": (pillow(RGB, compression="tiff_lzw"), RGB),
    "inverted.tif": (tiff(~GREY, photometric="miniswhite"), GREY),
    "deep.png": (opencv(DEEP), DEEP),
    "deep.pgm": (opencv(DEEP), DEEP),
    "deep rgb.png": (opencv(DEEP_RGB[..., ::-1]), DEEP_RGB),
    "deep alpha.png": (opencv(np.dstack([DEEP_RGB[..., ::-1], np.full_like(DEEP, 65535)])), DEEP_RGB),
    "deep lzw.tif": (opencv(DEEP), DEEP),
    "deep rgb lzw.tif": (opencv(DEEP_RGB[..., ::-1]), DEEP_RGB),
    "big endian.tif": (tiff(DEEP, byteorder=">"), DEEP),
    "planes.tif": (tiff(np.moveaxis(DEEP_RGB, -1, 0), photometric="rgb", planarconfig="separate"), DEEP_RGB),
    "deep inverted.tif": (tiff(~DEEP, photometric="miniswhite"), DEEP),
    "float.tif": (tiff(FLOATS, compression="zlib"), FLOATS),
    "double.tif": (tiff(FLOATS.astype(float)), FLOATS),
    "really a png.jpg": (pillow(RGB, format="PNG"), RGB),
    "really a png.tif": (pillow(RGB, format="PNG"), RGB),
    "really a tiff.png": (tiff(DEEP_RGB), DEEP_RGB),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_pixels_that_were_saved(name):
    save, expected = FORMATS[name]
    save(Path(name))
    np.testing.assert_array_equal(read_image(Path(name)), expected, strict=True)
    assert is_deep(Path(name)) == (expected.dtype != np.uint8)


def test_a_cmyk_jpeg_is_not_inverted():
    colour = np.full((16, 16, 3), (200, 100, 30), np.uint8)
    pillow(colour, "CMYK", quality=95)(Path("a.jpg"))
    np.testing.assert_allclose(read_image(Path("a.jpg")), colour, atol=3)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [("a.png", RGB, {}), ("a.tif", RGB, {}), ("a.tif", DEEP, {}), ("a.tif", DEEP, {"compression": "tiff_lzw"})],
)
def test_exif_rotation_agrees_with_pillow(orientation, name, pixels, options):
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(name, exif=image.getexif(), **options)
    np.testing.assert_array_equal(read_image(Path(name)), np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("first", [GREY, DEEP])
def test_a_stack_is_read_by_page_and_never_as_its_first_page(first, compression):
    Image.fromarray(first).save(
        "a.tif", save_all=True, append_images=[Image.fromarray(~first)], compression=compression
    )
    assert count_pages(Path("a.tif")) == 2
    np.testing.assert_array_equal(read_image(Path("a.tif"), 1), ~first)
    with pytest.raises(InputError, match="2 pages"):
        read_image(Path("a.tif"))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_damaged_and_oversized_files_are_refused_by_name(name, monkeypatch):
    pillow(np.tile(RGB, (20, 20, 1)))(Path(name))
    Path(f"cut {name}").write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    with pytest.raises(InputError, match=f"cut {name}.*truncated"):
        read_image(Path(f"cut {name}"))
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 pixels"):
        read_image(Path(name))


def test_pixels_that_are_not_numbers_are_refused():
    tifffile.imwrite("a.tif", FLOATS * np.nan)
    with pytest.raises(InputError, match="not finite"):
        read_image(Path("a.tif"))


def test_listing_is_in_natural_order_without_system_files():
    for name in ["img10.png", "IMG2.JPG", "img1.tif", "._img1.tif", "Thumbs.db", "notes.txt"]:
        Path(name).touch()
    assert [path.name for path in list_images(Path())] == ["img1.tif", "IMG2.JPG", "img10.png"]


def test_grey_is_the_unweighted_mean():
    np.testing.assert_allclose(to_grey(RGB), RGB.mean(axis=2) / 255, atol=1e-6)


def test_shrinking_one_axis_does_not_alias_while_the_other_grows():
    stripes = np.tile(np.float32([0, 0, 0, 1]), (2, 4))
    np.testing.assert_allclose(resize(stripes, 4, 4), np.full((4, 4), 0.25))


def test_a_file_with_several_images_is_not_read_as_one():
    Image.fromarray(GREY).save("a.gif", save_all=True, append_images=[Image.fromarray(~GREY)])
    tifffile.imwrite("a.tif", np.stack([DEEP] * 5), imagej=True, truncate=True)
    for name, cause in [("a.gif", "animation"), ("a.tif", "1 of its 5")]:
        with pytest.raises(InputError, match=cause):
            read_image(Path(name))
