"""A simulated bench with a simple artificial PSF, for tests that need no design and no torch."""

import zlib

import numpy as np

from labcapture_hardware.bench import open_bench
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import CameraSettings, Roi

CENTRE = (968.0, 608.0)
REGION = Roi(x=728, y=368, width=480, height=480)
PATCH = Roi(x=936, y=576, width=64, height=64)  # well inside the image
PERIOD_US = 1e6 / 60


def toy_optics(error_rad, handedness):
    """A third of the light in one lobe, at (20, 8) for the designed handedness and at (-8, 20) for the other."""
    y, x = np.mgrid[-40:41, -40:41]
    lobe_x, lobe_y = (20, 8) if handedness == 1 else (-8, 20)
    psf = np.exp(-((x - lobe_x) ** 2 + (y - lobe_y) ** 2) / 18)
    return psf / psf.sum() / 3


def toy_config(bench=None, **simulated):
    config = BenchFile.model_validate({"name": "toy", "camera": {"trigger_line": "Line2"}} | (bench or {}))
    return config.with_simulated(**{"centre_px": CENTRE, "state": "reference", "led_on_s": 1e4} | simulated)


def toy_bench(bench=None, realtime=False, **simulated):
    return open_bench(toy_config(bench, **simulated), optics=toy_optics, realtime=realtime)


def flat(level, side=256):
    return np.full((side, side), level, np.uint8)


def key(image):
    return zlib.crc32(image.tobytes())


def shoot(bench, image=None, periods=1.0, roi=PATCH, gain_db=0.0):
    if image is not None:
        bench.display.show(image)
        bench.clock.sleep(0.1)
    bench.camera.configure(CameraSettings(roi=roi, exposure_us=periods * PERIOD_US, gain_db=gain_db))
    bench.camera.start()
    bench.camera.trigger()
    return bench.camera.grab(15.0)


def level(bench, image=None, periods=1.0, **camera):
    """The red sites' signal above the black level, without hot pixels."""
    red = np.sort(shoot(bench, image, periods, **camera).red.ravel())
    return red[8:-8].mean() - 32


def lobes(seed):
    """The optics of a small sample: a few lobes that differ with the seed, and none at the centre."""
    y, x = np.mgrid[-24:25, -24:25]
    random = np.random.default_rng(seed)
    centres = random.uniform(7, 12, 9) * np.exp(2j * np.pi * random.random(9))
    psf = sum(np.exp(-(abs(x + 1j * y - centre) ** 2) / 6) for centre in centres)
    return lambda error_rad, handedness: psf / psf.sum() / 3


class Operator:
    """Lists the requests. An `idle` one confirms them without doing anything."""

    def __init__(self):
        self.asked, self.idle, self.rig = [], False, None

    def ask(self, request):
        self.asked.append(request)
        if not self.idle:
            self.rig.operator.ask(request)
