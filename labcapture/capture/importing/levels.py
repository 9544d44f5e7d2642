"""What a recording's counts mean: the bit depth, the camera's curve, the black level and the hot pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from labcapture.capture.importing.blur_fit import BlurFit, BlurFitter
from labcapture.capture.noise import noise_curve
from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.devices import FULL_SCALE_DN

LINEAR = np.linspace(0, 1, FULL_SCALE_DN + 1, dtype=np.float32)
SRGB = np.where(LINEAR <= 0.04045, LINEAR / 12.92, ((LINEAR + 0.055) / 1.055) ** 2.4).astype(np.float32)

_MIN_DN_PER_ELECTRON = 0.18  # half that of a 12-bit camera with a full well of 11,000 electrons; gain only raises it
_MIN_LOG_EXPONENT = 0.06
_MAX_CURVE_RESIDUAL = 0.75  # of the linear camera's
_CAMERA_REMEDY = "Turn off the camera's sRGB colour space and set its gamma to 1, or record in 12-bit raw."


class Black(NamedTuple):
    level: float
    uncertainty: float


class Curve(NamedTuple):
    table: Floats  # the linear value of each 12-bit level, from 0 to 1
    fit: BlurFit
    findings: tuple[Finding, ...] = ()


def black_of(reds: Floats) -> Black:
    """The darkest sites get only stray light, which is in proportion to the image's. Extrapolate to no light."""
    mean = cv2.blur(reds.mean(axis=0), (5, 5))
    # Software that rotates or pads a frame fills the rest with a constant.
    live = cv2.erode((np.ptp(reds, axis=0) > 0).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    live = live if live.any() else ~live
    dim, bright = (reds[:, sites].mean(axis=1) for sites in (live & (mean <= np.quantile(mean[live], 0.05)), live))
    darker = bright <= np.median(bright)
    dim, bright = dim[darker].astype(float), bright[darker].astype(float)
    stray = np.clip(np.cov(dim, bright)[0, 1] / np.var(bright, ddof=1), 0, 0.9) if np.ptp(bright) else 0.0
    darkest = int(bright.argmin())
    level = max((dim[darkest] - stray * bright[darkest]) / (1 - stray), 0.0)
    return Black(float(level), float(dim[darkest] - level) / 2)


def bit_depth(reds: Array, peak: int, black_dn: float | None) -> tuple[int, tuple[Finding, ...]]:
    """The bits of the files' counts, with left-aligned values as 16. `black_dn` is the bench's 12-bit black level.

    Dim frames fit into fewer bits than they have. The black level decides then, or else the shot noise does.
    """
    if reds.dtype == np.uint8:
        return 8, ()
    aligned = not (reds % 16).any()
    depths = [bits for bits in ((14, 16) if peak > FULL_SCALE_DN else (8, 10, 12)) if peak < 2**bits]
    if aligned or len(depths) == 1:
        return 16 if aligned else depths[0], ()
    counts = {bits: 2.0 ** (12 - bits) for bits in depths}  # 12-bit DN for each of the files' counts
    if black_dn:
        black = black_of(reds.astype(np.float32)).level
        fitting = [bits for bits, dn in counts.items() if abs(black * dn - black_dn) < 0.2 * black_dn + dn / 2]
        if len(fitting) == 1:
            return fitting[0], ()
    curve = np.reshape(noise_curve(reds), (-1, 2))
    slope = np.polyfit(curve[:, 0], curve[:, 1], 1)[0] if len(curve) > 1 else 0.0
    bits = max((bits for bits, dn in counts.items() if slope * dn >= _MIN_DN_PER_ELECTRON), default=depths[0])
    detail = (
        f"No value in the recording is over {peak:,}, so its bit depth is uncertain. It was read as {bits}-bit, which "
        "fits its noise. Another depth would change only the scale of the values."
    )
    return bits, (Finding("import-depth", "unclear", "Bit depth", detail, value=bits, unit="bits"),)


def camera_curve(fitter: BlurFitter, start: BlurFit, linear: BlurFit, bench_table: Floats | None) -> Curve:
    """A display's curve acts before the blur and a camera's after it, which tells them apart."""
    # A linear fit to frames that are far from linear ends at a wrong geometry.
    power = fitter.fit(linear if linear.residual < 0.1 else start, free_exponent=True)
    tables = {"the calibrated curve": bench_table} if bench_table is not None else {}
    tables |= {"the sRGB curve": SRGB} if 1.6 < power.exponent < 2.8 else {}
    known = [(fitter.fit(power, table), name, table) for name, table in tables.items()]
    # A known curve is preferred, since it has no fitted parameter.
    known = [option for option in known if option[0].residual < 1.02 * power.residual]
    fitted = power, f"a gamma of {1 / power.exponent:.2f}", LINEAR ** np.float32(power.exponent)
    fit, name, table = min(known, key=lambda option: option[0].residual, default=fitted)
    clear = fit.residual < _MAX_CURVE_RESIDUAL * linear.residual and abs(np.log(power.exponent)) > _MIN_LOG_EXPONENT
    if not clear and table is not bench_table:
        detail = (
            f"The camera may have applied {fitted[1]}, but a blur explains the frames too poorly to tell, as with a "
            "reflection or dust. Nothing was corrected."
        )
        doubt = Finding("import-curve", "unclear", "Camera curve", detail, _CAMERA_REMEDY, value=1 / power.exponent)
        return Curve(LINEAR, linear, (doubt,) if abs(np.log(power.exponent)) > 2 * _MIN_LOG_EXPONENT else ())
    detail = f"The recording was not linear in intensity: the camera applied {name}. That was undone on import."
    finding = Finding("import-curve", "warning", "Camera curve", detail, _CAMERA_REMEDY, value=1 / power.exponent)
    return Curve(table, fit, (finding,))


def hot_sites(sites: Floats, black_dn: float) -> Array:
    """The column and row of the sites that are far brighter than their neighbours in every frame."""
    least = sites.min(axis=0)
    around = cv2.medianBlur(least, 3)
    excess = least - around
    return np.argwhere(excess > 12 + 6 * np.median(np.abs(excess)) + 0.5 * np.abs(around - black_dn))[:, ::-1]
