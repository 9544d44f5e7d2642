import cv2
import numpy as np
import pytest
from skimage.registration import phase_cross_correlation

from capture_tools import AfterFirstBlock, in_blocks, make_set
from labcapture.bench import connect, load_bench
from labcapture.capture.acquisition.views import Tally
from labcapture.capture.engine import capture
from labcapture.capture.process import process_run
from labcapture.data.imageset import open_set
from labcapture_hardware.base.progress import Progress


def texture():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 256)), (0, 0), 2.5)
    return np.clip(128 + 50 * noise / noise.std(), 0, 255).astype(np.uint8)


def offset_px(source, image):
    """The largest shift of any quarter, so that a wrong rotation or scale shows too."""
    window = np.outer(*[np.hanning(128)] * 2)
    quarters = [np.s_[y : y + 128, x : x + 128] for y in (0, 128) for x in (0, 128)]
    pairs = [[(one[q] - one[q].mean()) * window for one in (source, image)] for q in quarters]
    return max(np.hypot(*phase_cross_correlation(*pair, upsample_factor=100, normalization=None)[0]) for pair in pairs)


@pytest.mark.parametrize(("rotation_deg", "mirrored"), [(0, False), (45, True), (133, False)])
def test_a_reference_capture_is_aligned_with_its_source(rotation_deg, mirrored, working_folder):
    make_set(working_folder / "set", [texture()])
    bench = load_bench("simulated").with_simulated(rotation_deg=rotation_deg, mirrored=mirrored)
    capture(in_blocks("stepped", 8, state="reference"), "set", bench, "run")
    source = open_set("set").read([0])[0]
    for recipe in ("red", "paper"):
        process_run("run", recipe, recipe=recipe)
        image = open_set(recipe).read([0])[0]
        assert offset_px(source, image) < 0.25
        assert np.corrcoef(source.ravel(), image.ravel())[0, 1] > 0.95


def test_the_set_is_linear_dark_free_and_corrected_for_a_fading_led(calibrated, working_folder):
    levels = [0, 64, 128, 255] * 4
    make_set(working_folder / "set", [np.full((256, 256), level, np.uint8) for level in levels])
    with connect("simulated") as bench:
        dim = AfterFirstBlock(lambda _: bench.rig.cause("fading_led", 3.0))
        capture(in_blocks("fast", 8), "set", bench, "run", progress=dim)
    process_run("run", "lab")
    lab = open_set("lab")
    means = lab.read(range(16)).mean(axis=(1, 2))
    assert means / means[3] == pytest.approx(np.array(levels) / 255, abs=0.01)
    assert lab.read([0]).max() < 0.005  # no hot pixel is left
    assert lab.provenance.simulated_bench


def test_slow_drift_of_the_image_is_corrected(calibrated, working_folder):
    class Drifting(Progress):
        blocks = 0

        def show(self, view):
            if isinstance(view, Tally) and view.check and self.blocks < 3:
                self.blocks += 1
                bench.rig.change(bump_px=(0.7 * self.blocks, -0.4 * self.blocks))

    squares = np.kron(np.random.default_rng(0).integers(0, 2, (8, 8)), np.full((32, 32), 255)).astype(np.uint8)
    make_set(working_folder / "set", [squares] * 10)
    with connect("simulated") as bench:
        capture(in_blocks("fast", 2), "set", bench, "run", progress=Drifting())
    order = np.random.default_rng(0).permutation(10)
    moved_px = {}
    for recipe in ("red", "paper"):
        process_run("run", recipe, recipe=recipe)
        first, last = (cv2.GaussianBlur(one, (0, 0), 2) for one in open_set(recipe).read(order[[0, -1]]))
        start = np.float32([[1, 0, 8], [0, 1, 8]])
        warp = cv2.findTransformECC(first[8:-8, 8:-8], last, start, cv2.MOTION_TRANSLATION)[1]
        moved_px[recipe] = np.hypot(*(warp[:, 2] - 8))
    assert moved_px["paper"] > 1.5
    assert moved_px["red"] < 0.2


def test_the_halo_crop_holds_the_light_that_the_blur_spreads(finished_run):
    process_run(finished_run, "frame")
    process_run(finished_run, "halo", halo=True)
    frame, halo = open_set("frame"), open_set("halo")
    growth = 1 + 2 * halo.provenance.lab.halo_px / 256
    share = frame.read(range(24)).sum() / (halo.read(range(24)).sum() * growth**2)
    assert 0.8 < share < 0.95
    assert halo.read(range(24))[:, 0].mean() < 0.05 * frame.read(range(24)).mean()


def test_a_small_dot_keeps_its_light_and_the_recorded_noise_is_that_between_two_captures(
    photos, calibrated, working_folder
):
    dot, white = np.zeros((256, 256), np.uint8), np.full((256, 256), 255, np.uint8)
    dot[120:136, 120:136] = 255
    photo = open_set(photos).raw(0)
    make_set(working_folder / "set", [dot, white, photo] * 2)
    capture(in_blocks("fast", 8), "set", "simulated", "run")
    for recipe in ("paper", "red"):
        process_run("run", recipe, recipe=recipe)
        lab = open_set(recipe)
        first, second = lab.read(range(3)), lab.read(range(3, 6))
        record = lab.provenance.lab
        predicted = record.shot_variance * first.mean(axis=(1, 2)) + record.read_variance
        lit = slice(0 if recipe == "red" else 1, None)  # the paper recipe's values include the black level
        assert predicted[lit] == pytest.approx((first - second).var(axis=(1, 2))[lit] / 2, rel=0.2)
    assert (lab.images.dtype, first[0].min() < 0) == (np.float16, True)
    share = (first[0] + second[0]).sum() / 2 / first[1, 96:160, 96:160].mean() / 16**2
    assert share == pytest.approx(1, abs=0.15)
    assert np.mean(record.illumination) == pytest.approx(1, abs=0.001)
    assert (lab.provenance.design, sorted(lab.provenance.inputs)) == ("example", ["design", "source"])
    assert (working_folder / "red/set.yaml").stat().st_size < 6000


def test_a_monochrome_camera_gives_images_from_all_its_pixels(working_folder):
    fine = np.kron(np.random.default_rng(0).integers(0, 2, (32, 32)), np.full((2, 2), 255)).astype(np.uint8)
    source, errors = make_set(working_folder / "set", [fine, np.full_like(fine, 200)]), {}
    for name in ("colour", "monochrome"):
        bench = load_bench("simulated").with_simulated(state="reference", monochrome=name == "monochrome")
        capture("reference", source, bench.model_copy(update={"name": name, "image_px": 64}), f"{name} run")
        lab = open_set(process_run(f"{name} run", name).path)
        errors[name] = 1 - np.corrcoef(lab.raw(0).ravel(), fine.ravel())[0, 1], lab.provenance.lab.red_samples_across
    assert errors["monochrome"][0] < 0.7 * errors["colour"][0]
    assert errors["monochrome"][1] == pytest.approx(2 * errors["colour"][1], rel=0.01)
    paper = open_set(process_run("monochrome run", "paper", recipe="paper").path)
    assert np.corrcoef(paper.raw(0).ravel(), open_set("monochrome").raw(0).ravel())[0, 1] > 0.99
