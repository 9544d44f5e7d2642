"""The light measurements on rough benches. A smaller image than the paper's keeps them quick."""

import contextlib

import numpy as np
import pytest
from scipy.signal import fftconvolve

import labcapture.api as lc
from labcapture.calibrate import predicted_psf
from labcapture_calibration.fitting.psf_shape import encircled_radius_px
from rough_designs import cored_design, other_design, wide_design

SIZE_PX = 128


def rough(file=None, **simulated):
    config = lc.load_bench("simulated-rough").with_simulated(**{"vibration_px": 0, **simulated})
    return config.model_copy(update={"image_px": SIZE_PX} | (file or {}))


def value(result, name):
    return next(value for value in result.values if value.name == name)


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    """A run of flat greys, through dust, a hot spot and a camera with a curve."""
    folder, config = tmp_path_factory.mktemp("rough"), rough(seed=2, camera_gamma=0.8, hot_spot=2, hot_spot_sigma=0.1)
    with contextlib.chdir(folder):
        greys = lc.build_sample_set("source", size_px=SIZE_PX, count=6).path
        lc.capture("paper", greys, config, "run")
        with lc.connect(config) as bench:
            return folder, lc.latest_calibration(bench.folder), bench.rig


def test_every_fault_is_named_and_nothing_fails(captured):
    _, calibration, rig = captured
    findings = {finding.code: finding for finding in calibration.findings("obscured", "video")}
    assert {code: finding.status for code, finding in findings.items()} == dict.fromkeys(
        ("led-noise", "linearity", "illumination", "flat-obscured"), "warning"
    )
    assert findings["led-noise"].value == pytest.approx(100 * rig.hidden.rough.led_noise, rel=0.25)
    assert findings["flat-obscured"].value == pytest.approx(200, rel=0.15)
    assert all(words in findings["flat-obscured"].detail for words in ("hot spot", "Dust or fringes"))
    assert "corrected" in findings["linearity"].detail
    assert "flat-obscured" not in {finding.code for finding in calibration.findings("reference", "video")}

    beam, response = rig.imaging.illumination((SIZE_PX, SIZE_PX)), calibration.response["video"]
    assert np.abs(calibration.illumination_map() - beam / beam.mean()).mean() < 0.015
    assert response.light == pytest.approx(rig.response("video"), abs=0.008)
    assert (np.diff(response.inverse.astype(int)) >= 0).all()
    assert calibration.leak == pytest.approx(rig.kernel.sharp_share, abs=0.004)


def test_the_red_recipe_undoes_the_curve_and_the_gain_but_keeps_the_beam_and_the_hot_spot(captured):
    folder, calibration, _ = captured
    lab, source = lc.open_set(lc.process_run(folder / "run", "lab").path), lc.open_set(folder / "source")
    _, hot_spot = calibration.upright_flat("obscured", SIZE_PX)
    shown = np.array([source.read(row) for row in range(len(lab))]).reshape(len(lab), SIZE_PX, SIZE_PX, -1).mean(axis=3)
    lit = shown * calibration.illumination_map()
    expected = np.array([fftconvolve(one, calibration.psf, "same") + hot_spot * one.mean() for one in lit])
    found = np.array([lab.read(row) for row in range(len(lab))])
    found *= expected.sum() / found.sum()
    assert np.std(found - expected) / expected.mean() < 0.04
    assert {"linearity", "flat-obscured"} <= {finding.code for finding in lab.provenance.findings}


def test_a_simulation_like_the_paper_recipe_has_its_dust_black_level_and_hot_pixels(captured):
    folder = captured[0]
    lab = lc.process_run(folder / "run", "lab", recipe="paper")
    psf = folder / "run" / "calibration" / "psf.npy"
    simulated = lc.simulate_set(folder / "source", "simulated", psf=psf, like=lab.path)
    assert lc.compare_sets(lab.path, simulated.path, "compared", normalize="peak").rmse.mean() < 0.05


def test_limited_range_is_named_under_led_noise():
    with lc.connect(rough(state="reference", led_noise=0.01, limited_range=True)) as bench:
        result = lc.calibrate(bench, "response-video").results[-1]
    assert (result.status, "limited range" in result.detail) == ("failed", True)


def test_a_hot_spot_that_saturates_is_named():
    config = rough(state="reference", light=1, hot_spot=3)
    with lc.connect(config) as bench, pytest.raises(lc.BenchError, match="hot spot"):
        lc.calibrate(bench, "exposure")


def test_a_blur_wider_than_the_image_is_measured(tmp_path):
    with lc.connect(rough({"design": None}, design=wide_design(tmp_path / "wide.yaml", 3), keystone=0)) as bench:
        results, taps = lc.calibrate(bench, "psf").calibration.results, bench.rig.kernel.taps
    assert (results["halo"].status, results["psf"].status) == ("ok", "ok")
    assert results["halo"].value > 0.6 * SIZE_PX
    assert value(results["psf"], "radius of 90%").value == pytest.approx(encircled_radius_px(taps, [0.9])[0], rel=0.08)


def test_another_metasurface_fails_the_match(tmp_path):
    with lc.connect(rough(design=other_design(tmp_path / "other.yaml", 1))) as bench:
        result = lc.calibrate(bench, "match").results[-1]
    assert (result.status, "another metasurface" in result.detail) == ("failed", True)


@pytest.mark.parametrize(("leak", "status"), [(0.002, "ok"), (0.04, "failed")])
def test_only_light_beyond_the_designs_core_is_a_leak(tmp_path, leak, status):
    config = rough({"design": cored_design(tmp_path / "cored.yaml")}, design_error_rad=0.005, leak=leak)
    with lc.connect(config) as bench:
        result = lc.calibrate(bench, "leak").results[-1]
    assert (result.status, result.value) == (status, pytest.approx(100 * leak, abs=1.5))


def test_with_no_design_a_core_is_accepted_once_and_only_a_rise_stops_a_capture(tmp_path, bench_file):
    file, design = {"design": None, "image_px": SIZE_PX}, cored_design(tmp_path / "cored.yaml")

    def ensure(**options):
        return lc.ensure_calibrated(bench, "obscured", "video", predicted_psf=predicted_psf(bench.config), **options)

    with lc.connect(bench_file(file, design=design, design_error_rad=0.005)) as bench:
        rig, accepted = bench.rig, {}
        with pytest.raises(lc.GateFailed, match="cannot be told apart") as caught:
            ensure()
        assert caught.value.command == "labcapture calibrate leak-source"
        ensure(accept=["leak"])
        lc.calibrate(bench, "psf")  # the metasurface is recognised from a new measurement
        assert ensure(on_accepted=accepted.__setitem__).results["leak"].status == "warning"
        assert list(accepted) == ["leak"]

        test, leak = lc.calibrate(bench, "leak-source").results[-2:]
        assert (test.status, leak.status, "metasurface's own" in leak.detail) == ("ok", "warning", True)
        rig.turn("QWP1", rig.setup.dials_deg["QWP1"] + 15)
        with pytest.raises(lc.GateFailed, match="risen"):
            ensure(accept=["stale"])
        test, leak = lc.calibrate(bench, "leak-source").results[-2:]
        assert (test.status, leak.command) == ("failed", "labcapture calibrate polarisation")


def test_the_automatic_steps_keep_the_guided_results_and_use_the_bench_files_limits(bench_file):
    file = {"image_px": 64, "design": None, "dmd": {"driver": "plain"}, "limits": {"min_illumination_percent": 95}}
    with lc.connect(bench_file(file, state="reference")) as bench:
        guided = lc.calibrate(bench, "focus").results[-1]
        results = lc.calibrate(bench, "auto").calibration.results
    assert results["focus"] == guided
    assert (results["illumination"].status, results["illumination"].limit) == ("warning", 95)
    assert "Illumination: warning" in lc.calibration_report(bench.folder).read_text(encoding="utf-8")
