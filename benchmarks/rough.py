"""Calibration, twin and measured PSF on seeded rough benches, against their ground truth."""

import argparse
import contextlib
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from scipy.signal import fftconvolve

import labcapture.api as lc
from labcapture_calibration.fitting.psf_shape import encircled_radius_px, transform_psf
from labcapture_calibration.store import latest_folder
from varied_set import build_varied_set

IMAGES, FITTED_PAIRS = 64, 40
SIZE_PX, REACH_PX = 256, 128
# Each fault that a rough bench has, as the step and the value that must name it.
FAULTS = {
    ("led-noise", "LED noise"),
    ("illumination", "dimmest over brightest"),
    *((f"flat-{state}", name) for state in ("reference", "obscured") for name in ("hot spot", "uneven gain")),
}
TWIN_FAULTS = {"red": {"uneven-light", "added-light", "brightness-noise", "image-shake"}}
TWIN_FAULTS["paper"] = TWIN_FAULTS["red"] | {"fixed-pattern", "black-level"}  # which the red recipe removes


def true_halo(calibration, rig, psf, reach_px=REACH_PX):
    """Its width and its share of the light. The blur is even over the sensor, and so not over a tilted image."""
    geometry, side = calibration.geometry, SIZE_PX + 2 * reach_px
    grid = np.stack(np.meshgrid(*[np.arange(side) - reach_px] * 2), axis=-1).astype(float)
    middle = (SIZE_PX - 1) / 2
    centre = geometry.image_to_camera([middle, middle])
    on_image = geometry.camera_to_image(centre + (grid - middle) @ geometry.jacobian.T).astype(np.float32)
    white = cv2.remap(rig.imaging.illumination((SIZE_PX, SIZE_PX)), on_image, None, cv2.INTER_LINEAR)
    on_sensor = (geometry.image_to_camera(grid) - centre) @ np.linalg.inv(geometry.jacobian).T + middle + reach_px
    white = cv2.remap(fftconvolve(white, psf, "same"), on_sensor.astype(np.float32), None, cv2.INTER_LINEAR)
    frame = slice(reach_px, -reach_px)
    lines = white[frame].mean(axis=0), white[:, frame].mean(axis=1)
    sides = np.max([side for line in lines for side in (line[reach_px - 1 :: -1], line[-reach_px:])], axis=0)
    return (sides > 0.01 * np.median(white[frame, frame])).sum(), 100 * (1 - white[frame, frame].sum() / white.sum())


def upright_gain(calibration, rig, state):
    """The true gain, and what is left of it after the correction."""
    roi = calibration.flat[state].roi
    gain = rig.sensor.gain[roi.y : roi.y + roi.height : 2, roi.x : roi.x + roi.width : 2]
    at = ((calibration.geometry.crop_points(SIZE_PX) - (roi.x, roi.y)) / 2).astype(np.float32)
    return [cv2.remap(one, at, None, cv2.INTER_NEAREST) for one in (gain, gain / calibration.flat[state].gain)]


def true_values(calibration, rig):
    hidden, rough = rig.hidden, rig.hidden.rough
    psf = transform_psf(rig.kernel.taps / rig.kernel.throughput, 0, False, hidden.shift_px, 2 * REACH_PX + 1)
    beam = cv2.resize(rig.imaging.illumination((SIZE_PX, SIZE_PX)), (32, 32), interpolation=cv2.INTER_AREA)
    (halo_px, outside), radii_px = true_halo(calibration, rig, psf), encircled_radius_px(psf, (0.5, 0.9))
    turn_deg = calibration.psf_match.turn_deg
    true = {
        ("geometry", "vibration"): rough.vibration_px,
        ("geometry", "keystone"): 100 * rough.keystone,
        ("led-noise", "LED noise"): 100 * rough.led_noise,
        ("linearity", "largest deviation"): 0,
        ("linearity", "exponent"): 1,
        ("illumination", "dimmest over brightest"): 100 * beam.min() / beam.max(),
        ("halo", "halo"): halo_px,
        ("halo", "light outside the crop"): outside,
        ("timing", "delay"): 1e3 * hidden.delay_s,
        ("psf", "radius of 50%"): radii_px[0],
        ("psf", "radius of 90%"): radii_px[1],
        ("match", "rotation"): turn_deg + (hidden.psf_turn_deg - turn_deg + 180) % 360 - 180,
        ("leak", "sharp leak"): 100 * rig.kernel.sharp_share,
        ("superposition", "error"): 0,
        ("response-video", "gamma"): 2.2,
        ("response-video", "flicker of a grey"): 100 * rough.led_noise,
        ("response-video-pattern", "gamma"): 1,
    }
    at = np.arange(len(psf)) - REACH_PX
    for axis, name in enumerate(("shift in x", "shift in y")):
        true["match", name], true["halo", name] = hidden.shift_px[axis], psf.sum(axis=axis) @ at / psf.sum()
    for state in calibration.flat:
        true[f"flat-{state}", "hot spot"] = 100 * rough.hot_spot
        true[f"flat-{state}", "uneven gain"] = 100 * upright_gain(calibration, rig, state)[0].std()
    return true


def score_calibration(seed, calibration, rig, figures, errors):
    results = calibration.results
    values = {(step, value.name): value for step, result in results.items() for value in result.values}
    named = {key for key, value in values.items() if value.status in ("warning", "failed")}
    wrong = {
        "false failures": [step for step, result in results.items() if not result.passed],
        "wrong causes": sorted(named - FAULTS - {("geometry", "vibration")}),
        "faults not named": sorted(FAULTS - named),
        "steps that cannot tell": [step for step, result in results.items() if result.status == "unclear"],
    }
    for name, found in wrong.items():
        figures[f"{name} (target: 0)"].append(len(found))
        if found:
            print(f"Seed {seed}, {name}: {found}", flush=True)
    for key, true in true_values(calibration, rig).items():
        if key in values and values[key].uncertainty:
            errors[key].append((values[key].value - true) / values[key].uncertainty)
    beam = rig.imaging.illumination((SIZE_PX, SIZE_PX))
    figures["illumination, largest error"].append(np.abs(calibration.illumination_map() - beam / beam.mean()).max())
    for state in calibration.flat:
        figures[f"gain left after correction, {state}, RMS"].append(upright_gain(calibration, rig, state)[1].std())
    for mode, response in calibration.response.items():
        true = rig.response(mode)
        figures[f"response, {mode}, largest error (target: 0.01)"].append(
            np.abs(response.light - true / true[-1]).max()
        )
        figures["reversals of the inverse curve (target: 0)"].append((np.diff(response.inverse.astype(int)) < 0).sum())


def score_pairs(config, source, folder, figures):
    lc.capture("paper", source, config, "run")
    for recipe in ("red", "paper"):
        lab = lc.process_run("run", recipe, recipe=recipe).path
        twin = lc.fit_twin(source, lab, f"twin-{recipe}", design=config.design, pairs=FITTED_PAIRS, normalize="peak")
        figures[f"twin, held-out RMSE, {recipe} recipe (target: 0.02)"].append(twin.rmse)
        named = {verdict.code for verdict in twin.verdicts if verdict.status == "warning"}
        for name, found in (
            ("wrong causes", named - TWIN_FAULTS[recipe]),
            ("faults not named", TWIN_FAULTS[recipe] - named),
        ):
            figures[f"twin, {name}, {recipe} recipe (target: 0)"].append(len(found))
            if found:
                print(f"Seed {config.simulated.seed}, twin of the {recipe} recipe, {name}: {found}", flush=True)
        simulated = lc.simulate_set(source, f"like-{recipe}", psf=latest_folder(folder) / "psf.npy", like=lab)
        compared = lc.compare_sets(lab, simulated.path, f"compared-{recipe}", normalize="peak")
        figures[f"measured PSF, RMSE, {recipe} recipe (target: 0.03)"].append(compared.rmse.mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30, help="how many benches")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--part", choices=("all", "calibration", "pairs"), default="all")
    options = parser.parse_args()
    figures, errors = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        source = build_varied_set(Path(root) / "source", IMAGES) if options.part != "calibration" else None
        for seed in range(options.first, options.first + options.seeds):
            config = lc.load_bench("simulated-rough").with_simulated(seed=seed)
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                start_s = time.process_time()
                with lc.connect(config) as bench:
                    calibration = lc.calibrate(bench, "auto").calibration
                figures["CPU time of the calibration, with the simulated bench, s"].append(
                    time.process_time() - start_s
                )
                if options.part != "pairs":
                    score_calibration(seed, calibration, bench.rig, figures, errors)
                if source:
                    score_pairs(config, source, bench.folder, figures)
    print(f"Worst and median of {options.seeds} rough benches:")
    for name, column in figures.items():
        print(f"  {name}: {np.max(column):.3g}, {np.median(column):.3g}")
    if errors:
        print("Errors in standard uncertainties: share within 2 (target: 90%), median size (target: over 0.3), mean:")
        for (step, name), column in [*errors.items(), (("all", "values"), np.concatenate(list(errors.values())))]:
            sizes = np.abs(column)
            print(f"  {step}, {name}: {np.mean(sizes <= 2):.0%}, {np.median(sizes):.2f}, {np.mean(column):+.2f}")


if __name__ == "__main__":
    main()
