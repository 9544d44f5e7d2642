"""The ordinary imperfections of a real bench: a noisy LED, a shaking table, a tilted DMD, a hot spot and dust."""

import math
from dataclasses import dataclass

import numpy as np

from labcapture_hardware.base.arrays import Array, Floats
from labcapture_hardware.simulated.settings import SimulatedSettings

SWAY_PERIODS_S = (0.5, 20.0)
SWAY_MODES = 4
DUST_PER_MEGAPIXEL = 80
DUST_RADIUS_PX = (5.0, 25.0)
DUST_WIDTH_PX = (1.5, 3.5)  # standard deviation across the ring
FRINGE_PERIOD_PX = (14.0, 70.0)


@dataclass(frozen=True, eq=False)
class Roughness:
    """True values, which only tests may read. `SimulatedSettings` gives the meaning of those that it names."""

    seed: int
    led_noise: float
    vibration_px: float
    sway_share: float
    sway_periods_s: Floats  # (2, modes), for x and y
    sway_phases_rad: Floats
    keystone: float
    keystone_deg: float
    hot_spot: float
    hot_spot_centre: tuple[float, float]  # from the centre of the image, in half image widths
    hot_spot_sigma: float  # in the same units
    dust: float
    fringes: float
    beam_corner: float

    def shake_px(self, begin_s: float, end_s: float, rng: np.random.Generator) -> tuple[float, float]:
        """The image's displacement in one exposure: its own jitter, and the mean of a slow sway."""
        phases = math.pi * (begin_s + end_s) / self.sway_periods_s + self.sway_phases_rad
        modes = np.sin(phases) * np.sinc((end_s - begin_s) / self.sway_periods_s)
        sway = modes.sum(axis=1) * math.sqrt(2 / SWAY_MODES * self.sway_share)
        x, y = self.vibration_px * (sway + rng.standard_normal(2) * math.sqrt(1 - self.sway_share))
        return float(x), float(y)

    def sensor_gain(self, width: int, height: int) -> Floats:
        """The shadows of dust on the cover glass, and the fringes from its two faces."""
        rng = np.random.default_rng([self.seed, 7])
        x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
        source_x, source_y = np.array([width, height]) / 2 + rng.choice((-1, 1), 2) * rng.uniform(300, 3000, 2)
        waves = np.hypot(x - float(source_x), y - float(source_y)) / rng.uniform(*FRINGE_PERIOD_PX)
        gain: Array = 1 + self.fringes * np.cos(2 * math.pi * waves)
        for _ in range(round(DUST_PER_MEGAPIXEL * width * height / 1e6)):
            at_x, at_y = rng.uniform(0, width), rng.uniform(0, height)
            radius, sigma = rng.uniform(*DUST_RADIUS_PX), rng.uniform(*DUST_WIDTH_PX)
            reach = radius + 5 * sigma
            rows, columns = (slice(max(int(at - reach), 0), int(at + reach) + 1) for at in (at_y, at_x))
            across = (np.hypot(x[columns] - at_x, y[rows] - at_y) - radius) / sigma
            gain[rows, columns] *= 1 - self.dust * np.exp(-0.5 * across**2)
        return gain


def draw_roughness(settings: SimulatedSettings) -> Roughness:
    """Every value takes one draw, whether or not it is a range, so that one setting leaves the others as they were."""
    rng = np.random.default_rng([settings.seed, 6])

    def drawn(setting: float | tuple[float, float]) -> float:
        low, high = setting if isinstance(setting, tuple) else (setting, setting)
        return low + (high - low) * rng.random()

    log_shortest, log_longest = np.log(SWAY_PERIODS_S)
    spot = rng.uniform(0, 0.3) * np.exp(2j * np.pi * rng.random())
    return Roughness(
        seed=settings.seed,
        led_noise=drawn(settings.led_noise),
        vibration_px=drawn(settings.vibration_px),
        sway_share=drawn(settings.sway_share),
        sway_periods_s=np.exp(rng.uniform(log_shortest, log_longest, (2, SWAY_MODES))),
        sway_phases_rad=rng.uniform(0, 2 * np.pi, (2, SWAY_MODES)),
        keystone=drawn(settings.keystone),
        keystone_deg=drawn(settings.keystone_deg),
        hot_spot=drawn(settings.hot_spot),
        hot_spot_centre=(float(spot.real), float(spot.imag)),
        hot_spot_sigma=drawn(settings.hot_spot_sigma),
        dust=drawn(settings.dust),
        fringes=drawn(settings.fringes),
        beam_corner=drawn(settings.beam_corner),
    )
