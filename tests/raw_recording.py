"""Raw recordings from formulas and SciPy, with any pose, mosaic, bit depth and camera curve, and their true images."""

import numpy as np
from scipy import ndimage, signal

CURVES = {
    "linear": lambda light: light,
    "srgb": lambda light: np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055),
    "gamma": lambda light: light**0.7,
}
WHITE, BLACK, ELECTRONS = 0.7, 0.012, 10_000  # the first two as fractions of full scale


def lobed_psf(size_px, width=1.0):
    """Three unequal lobes around the centroid, so that it has no symmetry."""
    y, x = (np.mgrid[:size_px, :size_px] - size_px // 2)[:, : size_px | 1, : size_px | 1] * 64 / size_px / width
    lobes = ((0.5, 2.0, 1.0, 1.5), (0.3, -4.0, 1.0, 2.0), (0.2, 1.0, -4.0, 1.0))
    psf = sum(share / s**2 * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * s**2)) for share, a, b, s in lobes)
    psf = np.pad(psf, (0, 1 - size_px % 2))
    return psf / psf.sum()


def raw_recording(
    images, side_px=120, angle_deg=0, mirrored=False, centre=(110, 100), red=(0, 0), bits=12, curve="linear", **options
):
    """Two frames for each image after four black ones, the true lab images, and the image's corners in the frames."""
    size_px, random = images.shape[0], np.random.default_rng(options.get("seed", 0))
    shape, blur = options.get("shape", (204, 220)), options.get("blur", 1.0)
    v, u = np.mgrid[-1 : 1 : size_px * 1j, -1 : 1 : size_px * 1j]
    shading = np.exp(options.get("vignette", -0.15) * ((u - 0.2) ** 2 + v**2))
    light = options.get("white", WHITE) * shading * images.read(range(len(images))) ** options.get("display_gamma", 2.2)
    pad = size_px // 2
    light = np.pad(light, ((0, 0), (pad, pad), (pad, pad)))
    light = signal.fftconvolve(light, lobed_psf(size_px, blur)[None], "same", axes=(1, 2)) if blur else light

    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    matrix = side_px / size_px * np.array([[cos, -sin], [sin, cos]]) * (-1 if mirrored else 1, 1)
    points = np.stack(np.meshgrid(np.arange(shape[1]), np.arange(shape[0])), axis=-1)
    at = np.moveaxis((points - centre) @ np.linalg.inv(matrix).T + (size_px - 1) / 2 + pad, -1, 0)[::-1]
    response = np.ones(shape)
    if red:  # otherwise monochrome
        response = np.roll(np.tile([[1, 0.2], [0.2, 0.05]], np.array(shape) // 2), red[::-1], axis=(0, 1))
    sensor = [response * ndimage.map_coordinates(one, at, order=1).clip(0) for one in light]
    electrons = ELECTRONS * np.array([0 * response] * 4 + [one for one in sensor for _ in range(2)])
    noisy = (electrons + np.sqrt(electrons + 9) * random.standard_normal(electrons.shape, np.float32)) / ELECTRONS
    counts = np.minimum(CURVES[curve]((noisy + BLACK).clip(0, 1)) * 2**bits + 0.5, 2**bits - 1)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * size_px / 2 @ matrix.T + centre
    return counts.astype(np.uint8 if bits == 8 else np.uint16), light[:, pad:-pad, pad:-pad], corners
