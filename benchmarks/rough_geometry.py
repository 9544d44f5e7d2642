"""Warm-up, focus, geometry, centring and the calibration check against the ground truth of 30 rough benches.

`python benchmarks/rough_geometry.py [COUNT [FIRST_SEED]]`. Each bench takes about 20 s.
"""

import contextlib
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from labcapture.bench import connect, load_bench
from labcapture_calibration.geometry import Geometry
from labcapture_calibration.measurements.image_position import adopt_geometry
from labcapture_calibration.measurements.staleness import check_calibration, check_rotation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.probing.states import observe
from labcapture_calibration.record import Calibration
from labcapture_calibration.results import StepResult, Value
from labcapture_calibration.session import blank_calibration
from labcapture_calibration.steps import STEPS
from labcapture_hardware.base.operator import Request
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.devices import BenchState
from labcapture_hardware.simulated.rig import Rig
from labcapture_hardware.simulated.scene import COLD_EXCESS, WARM_UP_S

GRID = np.stack(np.meshgrid(*[np.linspace(-0.5, 255.5, 17)] * 2), axis=-1)
CORNERS = GRID[[0, 0, -1, -1], [0, -1, -1, 0]]

verdicts: dict[str, list[str]] = defaultdict(list)
errors: dict[str, list[tuple[float, float]]] = defaultdict(list)  # each with its standard uncertainty


class Idle:
    def ask(self, request: Request) -> None:
        pass


@contextlib.contextmanager
def rough(
    seed: int, calibration: Calibration | None, idle: bool = False, **more: object
) -> Iterator[tuple[Probe, Rig]]:
    config = load_bench("simulated-rough").with_simulated(seed=seed, **more)
    with (
        connect(config, operator=Idle() if idle else None, rehearsal=idle) as bench,
        Probe(bench, calibration or blank_calibration(bench), Progress()) as probe,
    ):
        assert bench.rig
        yield probe, bench.rig


def run(probe: Probe, step: str) -> StepResult:
    return STEPS[step].measure(probe, observe(probe))


def check(probe: Probe, state: BenchState) -> StepResult:
    return check_calibration(probe, observe(probe), state).result


def value(result: StepResult, name: str) -> Value:
    return next(one for one in result.values if one.name == name)


def expect(case: str, result: StepResult, status: str = "ok", *words: str) -> None:
    named = all(word in result.detail for word in words)
    verdict = (
        "right" if result.status == status and named else "wrong cause" if result.status == status else result.status
    )
    verdicts[f"{case} ({status})"].append(verdict)
    if verdict != "right":
        print(f"  {case}: {result}", flush=True)


def compare(result: StepResult, name: str, true: float) -> None:
    found = value(result, name)
    errors[name].append((abs(found.value - true), found.uncertainty or 0.0))


def locate(probe: Probe, rig: Rig) -> None:
    result, truth = run(probe, "geometry"), rig.hidden.rough
    expect("geometry", result, "ok", "keystone", "vibration")
    geometry = probe.calibration.geometry
    worst_px = (
        np.linalg.norm(geometry.image_to_camera(GRID) - rig.image_to_camera(GRID), axis=-1).max() / geometry.scale
    )
    errors["worst point of the map"].append((worst_px, value(result, "uncertainty at the corners").value))
    compare(result, "rotation", rig.hidden.rotation_deg)
    compare(result, "red samples across", rig.imaging.lens.scale * 128)
    compare(result, "keystone", 100 * truth.keystone)
    compare(result, "vibration", truth.vibration_px)


def check_changes(probe: Probe, rig: Rig, state: BenchState, seed: int) -> None:
    run(probe, f"exposure-{state}")
    fresh = check(probe, state)
    expect(f"check, {state}, unchanged", fresh)
    compare(fresh, "movement", 0.0)
    scale, focus_px = rig.imaging.lens.scale, rig.setup.defocus_px
    changes: dict[str, tuple[dict[str, object], str]] = {
        "moved by 1 px": ({"bump_px": (scale * np.cos(seed), scale * np.sin(seed))}, "has moved by"),
        "defocused by 3 px": ({"defocus_px": 3.0}, "focus"),
        "40% of the light": ({"led": 0.4}, "the light is"),
    }
    for case, (change, cause) in changes.items():
        rig.change(**change)
        result = check(probe, state)
        expect(f"check, {state}, {case}", result, "failed", cause)
        if "bump_px" in change:
            compare(result, "movement", 1.0)
        rig.mend()
        rig.change(defocus_px=focus_px)


def adopt(probe: Probe, rig: Rig, state: BenchState) -> None:
    kept, corners = probe.calibration, rig.image_to_camera(CORNERS)
    for case, status, off_px in (("true", "ok", 0), ("one 8 px off", "failed", 8)):
        probe.calibration = blank_calibration(probe.bench)
        geometry = Geometry.from_corners(corners + np.outer((1, 0, 0, 0), (off_px * rig.imaging.lens.scale, 0)))
        expect(f"manual corners, {state}, {case}", adopt_geometry(probe, observe(probe), geometry), status)
    probe.calibration = kept


def one_bench(seed: int) -> None:
    with rough(seed, None, state="reference", defocus_px=2, led_on_s=0) as (probe, rig):
        expect("warm-up", run(probe, "warmup"))
        true_drift = 6000 * COLD_EXCESS / WARM_UP_S * np.exp(-rig.clock.now_s() / WARM_UP_S)
        verdicts["the light is steady after the warm-up"].append("right" if true_drift <= 0.2 else "drifts")
        expect("focus", run(probe, "focus"))
        verdicts["focused to 0.5 px"].append("right" if abs(rig.setup.defocus_px) < 0.5 else "not")
        locate(probe, rig)
        check_changes(probe, rig, "reference", seed)
        adopt(probe, rig, "reference")
        calibration, rotation_deg = probe.calibration, rig.hidden.rotation_deg
    with rough(seed, calibration, True, state="reference", rotation_deg=rotation_deg + 0.5) as (probe, rig):
        expect("check, rotated by 0.5°", check(probe, "reference"), "failed", "has moved by")
        rig.change(defocus_px=2.0)
        expect("focus, left defocused", run(probe, "focus"), "failed", "out of focus")
    with rough(seed, calibration, True, decentre=(0.3, 0.1)) as (probe, rig):
        expect("centring, nothing moved", run(probe, "centring"), "unclear")
    with rough(seed, calibration, decentre=(0.3, 0.2)) as (probe, rig):
        expect("centring", run(probe, "centring"))
        verdicts["centred to 3% of the light"].append("right" if np.hypot(*rig.setup.decentre) < 0.175 else "not")
        expect("rotation in a new state", check_rotation(probe, observe(probe)))
        adopt(probe, rig, "obscured")
        run(probe, "halo")
        check_changes(probe, rig, "obscured", seed)


def main() -> None:
    count, first = (int(word) for word in [*sys.argv[1:], *("30", "0")[len(sys.argv) - 1 :]])
    for seed in range(first, first + count):
        print(f"Seed {seed}", flush=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            one_bench(seed)
    for case, found in verdicts.items():
        print(f"{case}:", ", ".join(f"{found.count(verdict)} {verdict}" for verdict in sorted(set(found))))
    print("Worst error; share within two standard uncertainties (target: 90%); median in them (target: over 0.3):")
    for name, pairs in errors.items():
        error, uncertainty = np.array(pairs).T
        ratio = error / uncertainty
        print(f"  {name}: {error.max():.3g}; {np.mean(ratio <= 2):.0%}; {np.median(ratio):.2f}")


if __name__ == "__main__":
    main()
