from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from known_bench import KnownBench
from labcapture.data.imageset import create_set, open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.provenance import Provenance
from labcapture.twin.fit import fit_twin
from labcapture.twin.leak import find_leak
from labcapture.twin.model import load_twin


def verdicts(summary):
    return {verdict.code: verdict for verdict in summary.verdicts}


def named(summary):
    return {verdict.code for verdict in summary.verdicts if verdict.status == "warning"}


def covers(verdict, truth):
    return abs(verdict.value - truth) < 3 * verdict.uncertainty


def test_each_fault_of_a_rough_bench_is_named_and_modelled(source, rough, fitted_rough):
    assert named(fitted_rough) == {"uneven-light", "added-light", "fixed-pattern", "brightness-noise", "image-shake"}
    found, images = verdicts(fitted_rough), open_set(source).read(range(45))
    dim, bright = np.percentile(rough.illumination, [2, 98])
    spot = np.mean([rough.spot_peak(image) for image in images]) / np.mean([rough.blurred(image) for image in images])
    assert covers(found["uneven-light"], 100 * (1 - dim / bright))
    assert covers(found["added-light"], 100 * spot)
    assert covers(found["brightness-noise"], 100 * rough.led_noise)
    assert covers(found["image-shake"], rough.shake_px)
    assert "follows the picture" in found["added-light"].detail
    assert fitted_rough.rmse < 0.01
    assert fitted_rough.shares["response"] < 0.01


def test_a_steady_flat_topped_spot_is_not_taken_for_another_fault(source):
    bench = KnownBench(steady_spot=2, spot_flatness=4, spot_radius=0.2, radius_px=5, seed=1)
    summary = fit_twin(source, bench.write(source, Path("lab")), "twin")
    assert named(summary) == {"added-light"}
    assert "does not follow" in verdicts(summary)["added-light"].detail
    assert summary.rmse < 0.01


def test_a_gaussian_blur_of_a_few_smooth_images_has_no_fault():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((8, 48, 48)), (0, 3, 3))
    with create_set("source", [{"id": str(i)} for i in range(8)], (48, 48), np.uint8, Provenance()) as images:
        images[:] = 255 * (noise - noise.min()) / np.ptp(noise)
    lab = KnownBench().write("source", "lab", lambda image: 0.7 * ndimage.gaussian_filter(image, 2, mode="constant"))
    summary = fit_twin("source", lab, "twin")
    assert not named(summary)
    assert summary.leak < 0.01  # the fit states ± 0.02, and rounding alone moves it by 0.003
    assert summary.gamma == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("sigma_px", [1.7, 2, 2.6, 3.5, 6])
@pytest.mark.parametrize("share", [0, 0.03])
def test_a_leak_is_told_from_a_gaussian_blur(sigma_px, share):
    point = np.pad(np.ones((1, 1), np.float32), 30)
    psf = (1 - share) * ndimage.gaussian_filter(point, sigma_px) + share * ndimage.gaussian_filter(point, 0.7)
    leak = find_leak(psf, None, None, 0, 1.5)
    assert leak.share == pytest.approx(share, abs=2 * leak.uncertainty + share / 4)


@pytest.mark.parametrize("share", [0, 0.03])
def test_a_designs_own_core_is_not_a_leak(share):
    design = KnownBench(leak=0.07, shift_px=(0, 0)).psf.astype(np.float32)
    psf = KnownBench(leak=0.07 + 0.93 * share, shift_px=(0, 0)).psf.astype(np.float32)
    leak = find_leak(psf, design, (0, 0), 0, 1.5)
    assert (leak.share, leak.core) == pytest.approx((share, 0.07), abs=0.004)


def test_without_a_design_a_sharp_spot_may_be_the_metasurfaces_own(known, fitted):
    leak = verdicts(fitted)["sharp-leak"]
    assert (leak.status, covers(leak, 100 * known.leak)) == ("unclear", True)


@pytest.mark.parametrize("is_on", [True, False])
def test_the_inverse_curve_is_advised_only_if_it_was_off(source, is_on):
    lab = LabRecord(run="r", sequence="paper", state="obscured", dmd_mode="video", source_px=48, inverse_curve=is_on)
    summary = fit_twin(source, KnownBench(gamma=1.5).write(source, "lab", lab=lab), "twin", pairs=10)
    assert named(summary) == {"grey-levels"}
    assert ("inverse curve on" in Path("twin/report.html").read_text(encoding="utf-8")) != is_on


def test_saturation_is_not_blamed_on_the_display(source):
    bench, rng = KnownBench(noise=0, radius_px=4), np.random.default_rng(0)
    lab = bench.write(source, "lab", lambda image: rng.normal(bench.clean(image), 0.002).clip(max=0.33))
    assert verdicts(fit_twin(source, lab, "twin", pairs=16))["grey-levels"].status == "unclear"


def test_the_grain_of_resampled_noise_is_measured(source):
    bench, rng = KnownBench(noise=0), np.random.default_rng(0)

    def noise():
        return ndimage.zoom(rng.normal(0, 0.01, (25, 25)), 49 / 25, order=1)[:48, :48]

    fit_twin(source, bench.write(source, "lab", lambda image: bench.clean(image) + noise()), "twin")
    found = load_twin("twin").metadata.noise
    assert found.grain_px == pytest.approx(2, abs=0.3)
    assert (found.floor + 0.2 * found.slope) ** 0.5 == pytest.approx(noise().std(), rel=0.15)
