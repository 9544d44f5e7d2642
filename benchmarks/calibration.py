"""The guided calibration against the ground truth of 50 simulated benches, then faults and its duration."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

from labcapture.bench import connect, load_bench
from labcapture.calibrate import calibrate, predicted_psf
from labcapture_calibration.ensure import ensure_calibrated
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.base.errors import BenchError
from labcapture_hardware.base.operator import Operator, Request
from labcapture_hardware.bench import Bench

GRID = np.stack(np.meshgrid(*[np.linspace(0, 255, 16)] * 2), axis=-1)
FAULTS: dict[str, dict[str, object]] = {
    "beam is blocked": {"light": 0},
    "saturated": {"light": 8},
    "off the sensor": {"centre_px": (0, 600)},
    "out of focus": {"defocus_px": 3},
    "blurred as in the obscured state": {},
}


class Idle:
    """An operator who confirms every request and does nothing."""

    def ask(self, request: Request) -> None:
        pass


@contextlib.contextmanager
def new_bench(operator: Operator | None = None, **truths: object) -> Iterator[Bench]:
    config = load_bench("simulated").with_simulated(**truths)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        connect(config, operator=operator, rehearsal=operator is not None) as bench,
    ):
        yield bench


def errors(seed: int) -> dict[str, float]:
    """From random dial angles, out of focus and off centre. Every fifth bench has a hundredth of the light."""
    light = 0.01 if seed % 5 == 4 else 1.0
    with new_bench(seed=seed, aligned=False, defocus_px=2, decentre=(0.2, -0.1), light=light) as bench:
        outcome, rig = calibrate(bench), bench.rig
        found, match = outcome.calibration, outcome.calibration.psf_match
        assert rig is not None
        assert match is not None
        assert found.leak is not None
        error_px = (found.geometry.image_to_camera(GRID) - rig.image_to_camera(GRID)) / found.geometry.scale
        curves = [(response.light, rig.response(mode)) for mode, response in found.response.items()]
        as_designed = rig.beams.as_designed > rig.beams.opposite
        if not outcome.passed:
            print(f"Seed {seed}:", *(result.detail for result in outcome.results if not result.passed))
        return {
            "geometry, image px RMS (target: 0.1)": np.sqrt((error_px**2).sum(axis=-1).mean()),
            "response, % of full scale (target: 1)": max(
                100 * np.abs(light - (true - true[0]) / np.ptp(true)).max() for light, true in curves
            ),
            "delay, ms (target: 2)": 1e3 * abs(found.timing.delay_s - rig.hidden.delay_s),
            "handedness wrong (target: 0)": not as_designed or match.handedness == -1,
            "handedness undecided (target: 0)": match.handedness is None,
            "manual turns (target: 40)": rig.operator.turns,
            "PSF mirroring wrong": match.mirrored != rig.hidden.psf_mirrored,
            "PSF rotation, degrees": abs((match.turn_deg - rig.hidden.psf_turn_deg + 180) % 360 - 180),
            "PSF shift, px": np.hypot(*np.subtract(match.shift_px, rig.hidden.shift_px)),
            "leak, % of the light": 100 * abs(found.leak - rig.kernel.sharp_share),
            "steps failed": sum(not result.passed for result in outcome.results),
        }


def is_reported(cause: str, seed: int) -> bool:
    """Odd seeds start in the reference state, except on the bench that stays blurred."""
    truths = FAULTS[cause]
    state = "reference" if truths and seed % 2 else "obscured"
    with new_bench(None if truths else Idle(), seed=seed, state=state, **truths) as bench:
        try:
            ensure_calibrated(bench, "reference", "video")
        except BenchError as error:
            return cause in error.cause and latest_calibration(bench.folder) is None
        return False


def waits_s() -> list[float]:
    with new_bench() as bench:
        design, times_s = predicted_psf(bench.config), [time.process_time()]
        for _ in range(2):
            ensure_calibrated(bench, "obscured", "video", predicted_psf=design)
            times_s.append(time.process_time())
        return list(np.diff(times_s))


def main() -> None:
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 50)
    rows = [errors(seed) for seed in seeds]
    print(f"Guided calibration, worst and median of {len(rows)} benches:")
    for name in rows[0]:
        column = np.array([row[name] for row in rows], float)
        print(f"  {name}: {column.max():.3g}, {np.median(column):.3g}", flush=True)
    print(f"Benches on which the cause was reported and nothing was stored (target: {len(seeds)}):")
    for cause in FAULTS:
        print(f"  {cause}: {sum(is_reported(cause, seed) for seed in seeds)}", flush=True)
    first_s, again_s = np.min([waits_s() for _ in range(3)], axis=0)
    print(f"CPU time before a capture, simulated bench included: {first_s:.2f} s at first, {again_s:.2f} s to recheck")


if __name__ == "__main__":
    main()
