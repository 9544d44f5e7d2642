"""Time the PSF and the convolution, each with its gradient, against odak. odak's Zernike basis takes 1 GB."""

import numpy as np
import torch
from odak.learn.tools import crop_center, zernike_polynomial, zero_pad
from odak.learn.wave import calculate_amplitude, custom, generate_complex_field

from _side_by_side import best_seconds, report, seconds
from labcapture.optics.convolve import convolve
from labcapture.optics.design import load_design
from labcapture.optics.metasurface import ColourMetasurface, Metasurface
from labcapture.optics.psf import design_psf
from labcapture.optics.pupil import far_field_power
from labcapture.optics.zernike import ORDERS

SAMPLES = 1024


def time_psf(design):
    """3 x 252 coefficients to |FT(T)|² through a 1024 pupil with no padding, and back. Set-up is not timed."""
    axis = (torch.arange(SAMPLES) + 0.5) * 2 / SAMPLES - 1
    rho, angle = torch.hypot(axis[:, None], axis), torch.atan2(axis[:, None], axis)
    basis = torch.empty(len(ORDERS), SAMPLES, SAMPLES)
    for term, (n, m) in zip(basis, ORDERS, strict=True):
        term[:] = zernike_polynomial(n, m, rho, angle) * np.sqrt((n + 1) * (2 if m else 1))
    model = Metasurface(design, samples=SAMPLES)
    amplitudes, slope = model.amplitude[:, None, None] * (rho <= 1), torch.rand(SAMPLES, SAMPLES)

    def odak():
        phases = torch.tensordot(model.zernike_rad, basis, 1) + model.piston_rad[:, None, None]
        field = generate_complex_field(amplitudes, phases).sum(0)
        (calculate_amplitude(torch.fft.fft2(field)) ** 2).backward(slope)

    ours_s, odak_s = best_seconds(lambda: far_field_power(model.field()).backward(slope), odak, rounds=10)
    report("PSF with gradient", ours_s, "odak", odak_s, 5)


def time_convolution(design):
    """32 images of 256 x 256 through a 511 x 511 PSF, and the gradient by the PSF."""
    psf = torch.tensor(design_psf(design), requires_grad=True)
    images, slope = torch.rand(2, 32, 1, 256, 256)

    def odak():
        centred = torch.fft.ifftshift(torch.nn.functional.pad(psf, [1, 0, 1, 0]))
        transfer = torch.fft.fftshift(torch.fft.fft2(centred))
        return crop_center(custom(zero_pad(images), transfer).real)

    torch.testing.assert_close(convolve(images, psf), odak(), atol=1e-5, rtol=0)
    ours_s, odak_s = best_seconds(
        lambda: convolve(images, psf).backward(slope), lambda: odak().backward(slope), rounds=10
    )
    report("Convolution with gradient", ours_s, "odak", odak_s, 4)


def time_whole_models(design):
    print(f"design_psf, with its sampling check: {1e3 * seconds(lambda: design_psf(design)):,.0f} ms")
    for name, model in (
        ("Metasurface, 511 px from 512 samples", Metasurface(design)),
        ("ColourMetasurface, 255 px from 256 samples, 20 nm bands", ColourMetasurface(design, 255, 256, 20)),
    ):
        (taken_s,) = best_seconds(lambda model=model: model().square().sum().backward(), rounds=4)
        print(f"{name}, integrated over pixels, with gradient: {1e3 * taken_s:,.0f} ms")


if __name__ == "__main__":
    example = load_design("example")
    time_convolution(example)
    time_whole_models(example)
    time_psf(example)
