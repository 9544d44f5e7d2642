"""Scripts written from the manual of release 0.1.0 keep working: its import paths, arguments and attributes stay."""

import dataclasses
import inspect
import pkgutil
import typing
from pathlib import Path

import numpy as np
import pytest

# Each name's parameters in that release. `name=` has a default, and those after `*` are passed by keyword.
# None is something that a script does not call.
RELEASED = {
    "labcapture.bench": {"connect": "bench= * operator= realtime= rehearsal=", "load_bench": "name_or_path="},
    "labcapture.calibrate": {"calibrate": "bench step= * geometry= progress=", "calibration_report": "bench_folder"},
    "labcapture.demo": {"run_demo": "out= * overwrite= progress="},
    "labcapture.doctor": {"doctor": "bench= * turn_mounts= progress="},
    "labcapture.capture.engine": {
        "capture": "sequence dataset bench out * accept= realtime= operator= progress=",
        "preflight": "sequence dataset bench out * accept= realtime= operator= progress=",
    },
    "labcapture.capture.importing.job": {"import_frames": "frames dataset out * bench= roi= dark= state= progress="},
    "labcapture.capture.process": {"process_run": "run out * recipe= halo= overwrite= progress="},
    "labcapture.capture.recover": {"recover_run": "run * progress="},
    "labcapture.capture.run": {"Run": "path", "Run.summary": ""},
    "labcapture.capture.sequence": {"load_sequence": "path_or_name"},
    "labcapture.cli.terminal": {"terminal": ""},
    "labcapture.compare.metrics": {"ssim_rmse": "a b"},
    "labcapture.compare.result": {"open_comparison": "folder"},
    "labcapture.compare.sets": {"compare_sets": "a b out * normalize= allow_partial= seed= overwrite= progress="},
    "labcapture.compare.ssim_torch": {"ssim": "a b"},
    "labcapture.data.coco": {"build_coco_set": "root out * size_px= min_box_px= color= seed= overwrite= progress="},
    "labcapture.data.export": {"export_set": "dataset out * file_format= overwrite= progress="},
    "labcapture.data.folder": {"build_folder_set": "folder out * size_px= color= bits= seed= overwrite= progress="},
    "labcapture.data.imageset": {
        "open_set": "path",
        "create_set": "out rows shape dtype provenance overwrite= inputs=",
        "pair_ids": "a b allow_partial=",
    },
    "labcapture.data.samples": {"build_sample_set": "out count= seed= * size_px= color= overwrite= progress="},
    "labcapture.data.video": {"write_video": "dataset out * rate_hz= mirrors_per_pixel= overwrite= progress="},
    "labcapture.fabrication.coefficients": {"import_design": "table out * in_waves= cell= system= overwrite="},
    "labcapture.fabrication.fdtd": {"Meep": "python= step_nm="},
    "labcapture.fabrication.grid": {
        "PillarGrid": "lengths_nm= widths_nm= wavelengths_nm= pick_at_nm= height_nm= period_nm="
    },
    "labcapture.fabrication.layout": {"export_layout": "design out cell= * overwrite= progress="},
    "labcapture.fabrication.library": {"build_library": "out grid= solver= * cache= overwrite= progress="},
    "labcapture.fabrication.pick": {"pick_three": "fins efficiencies"},
    "labcapture.fabrication.rcwa": {"Rcwa": "order="},
    "labcapture.fabrication.spectra": {"conversion_spectra": "fins wavelengths_nm solver * cache= progress="},
    "labcapture.learning.classifier": {
        "train_classifier": "dataset out settings= * start_from= twin= overwrite= progress=",
        "evaluate_classifier": "model dataset out * overwrite= progress=",
    },
    "labcapture.learning.codesign": {
        "train_codesign": "dataset out settings= * task_model= attacker_model= design= twin= overwrite= progress="
    },
    "labcapture.learning.history": {"CurvePoint": "run epoch values"},
    "labcapture.learning.process": {"run_in_process": "job progress"},
    "labcapture.learning.reconstruct": {
        "train_reconstruction": (
            "obscured source out settings= * design= psf= twin= allow_partial= overwrite= progress="
        )
    },
    "labcapture.learning.rehearsal": {"rehearse": "dataset out * overwrite= progress="},
    "labcapture.learning.settings": {
        "ClassifierSettings": (
            "* epochs= batch_size= learning_rate= seed= precision= task_class= backbone= weights= input_px= "
            "frozen_stages= class_weights= augment= task="
        ),
        "CodesignSettings": (
            "* epochs= batch_size= learning_rate= seed= precision= task_class= backbone= weights= input_px= "
            "frozen_stages= class_weights= augment= optics_learning_rate= start_rad= loss_weights= cap_attacker= "
            "fft_norm= min_light= baseline_epochs= sensor="
        ),
        "ReconstructSettings": "* epochs= batch_size= learning_rate= seed= precision= width=",
        "LossWeights": "* ssim= task= attacker= perceptual= frequency= task_perceptual= task_frequency=",
        "SensorSettings": "* white_electrons= read_noise_electrons=",
    },
    "labcapture.learning.study": {"run_study": "study out * dataset= operator= overwrite= progress="},
    "labcapture.optics.blur": {"Blur": "psf shape halo_px="},
    "labcapture.optics.convolve": {"convolve": "images psf"},
    "labcapture.optics.design": {"load_design": "path_or_name", "save_design": "path design"},
    "labcapture.optics.like": {"oriented_psf": "psf lab"},
    "labcapture.optics.metasurface": {
        "Metasurface": "design size_px= samples=",
        "Metasurface.aliased_fraction": "",
        "Metasurface.aliasing_penalty": "",
        "Metasurface.to_design": "",
        "ColourMetasurface": "design size_px= samples= step_nm=",
    },
    "labcapture.optics.psf": {"design_psf": "design size_px= progress=", "colour_psf": "design size_px= progress="},
    "labcapture.optics.psf_file": {"read_psf": "path scale= dark= progress="},
    "labcapture.optics.simulate": {
        "simulate_set": (
            "source out * design= psf= twin= like= psf_scale= psf_dark= psf_upright= spectra= grey= depth= "
            "overwrite= progress="
        )
    },
    "labcapture.report.morning": {"write_morning_page": "run"},
    "labcapture.twin.fit": {"fit_twin": "source lab out * design= pairs= allow_partial= overwrite= progress="},
    "labcapture.twin.model": {"load_twin": "folder"},
    "labcapture.twin.module": {
        "TwinModule": "twin",
        "TwinModule.forward": "images psf=",
        "TwinModule.noise_variance": "captures",
    },
    "labcapture_calibration.ensure": {
        "ensure_calibrated": "bench state dmd_mode * accept= on_accepted= predicted_psf= progress="
    },
    "labcapture_calibration.polarisation.align": {
        "align_polarisation": "probe",
        "swap_handedness": "probe polarisation",
    },
    "labcapture_calibration.polarisation.sweep_file": {"fit_sweep_file": "path element unit="},
    "labcapture_calibration.record": {"load_calibration": "folder"},
    "labcapture_calibration.rectify": {"Rectifier": "geometry roi hot_pixels size_px halo_px= shift_px="},
    "labcapture_calibration.steps": {"STEPS": None},
    "labcapture_calibration.store": {"latest_calibration": "bench_folder"},
    "labcapture_gui.app": {"main": "folder="},
    "labcapture_hardware.base.clock": {"SystemClock": "", "SystemClock.sleep": "duration_s"},
    "labcapture_hardware.base.errors": {
        "LabError": "cause remedy=",
        "InputError": "cause remedy=",
        "Cancelled": "cause= remedy=",
        "BenchError": "cause remedy=",
        "DeviceError": "cause remedy=",
        "DeviceLost": "cause remedy=",
        "FrameTimeout": "cause remedy=",
        "FrameDamaged": "cause remedy=",
    },
    "labcapture_hardware.base.operator": {
        "TurnTo": "dial angle_deg",
        "TurnBy": "dial angle_deg",
        "Place": "element inserted",
        "Adjust": "knob instruction read",
    },
    "labcapture_hardware.base.progress": {
        "Progress": "",
        "Progress.changed": "",
        "Progress.note": "text",
        "Progress.show": "view",
        "Progress.cancel": "",
        "Progress.pause": "",
        "Progress.resume": "",
    },
    "labcapture_hardware.bench": {"bench_folder": "config"},
    "labcapture_hardware.camera.basler": {
        "BaslerCamera": "link clock serial= trigger_line=",
        "BaslerCamera.reconnect": "",
    },
    "labcapture_hardware.camera.link": {"EmulatorLink": ""},
    "labcapture_hardware.contracts.camera": {"CHECKS": None},
    "labcapture_hardware.contracts.display": {"CHECKS": None},
    "labcapture_hardware.contracts.dmd": {"CHECKS": None},
    "labcapture_hardware.contracts.mount": {"CHECKS": None},
    "labcapture_hardware.contracts.runner": {"run_checks": "checks device clock"},
    "labcapture_hardware.devices": {
        "CameraSettings": "* roi= exposure_us gain_db= trigger= frame_rate_hz=",
        "Camera": None,
        "Camera.configure": "settings",
        "Camera.frame_period_s": "",
        "Camera.start": "",
        "Camera.stop": "",
        "Camera.trigger": "",
        "Camera.grab": "timeout_s",
        "Camera.record": "",
        "Camera.reconnect": "",
        "Display": None,
        "Display.show": "image",
        "Display.play": "images holds",
        "Display.swaps_s": "",
        "Display.reconnect": "",
        "Mount": None,
        "Mount.turn_to": "angle_deg",
        "Mount.reconnect": "",
        "CameraInfo": "model serial sensor_px exposure_range_us",
        "Frame": "pixels roi frame_id exposure_us host_time_s camera_time_s lost_before= ignored_triggers=",
        "Roi": "* x y width height",
    },
    "labcapture_hardware.display.screen": {
        "ScreenDisplay": "screen mirrors_per_pixel clock find_timeout_s= countdown_s=",
        "ScreenDisplay.play": "images holds",
        "ScreenDisplay.swaps_s": "",
        "ScreenDisplay.reconnect": "",
        "list_screens": "",
    },
    "labcapture_hardware.dmd.commands": {
        "Command": None,
        "Pattern": "exposure_us depth= dark_us= wait= trigger_out_2= leds= image= plane=",
        "trigger_out": "output rising_us falling_us invert=",
    },
    "labcapture_hardware.dmd.driver": {
        "Dlpc900": "transport clock receiver= leave=",
        "Dlpc900.status": "",
        "Dlpc900.set_mode": "mode pattern_us=",
        "Dlpc900.upload": "upload progress=",
        "Dlpc900.start": "passes=",
        "Dlpc900.stop": "",
        "Dlpc900.rest": "",
    },
    "labcapture_hardware.dmd.transport": {"usb_transport": "library= port="},
    "labcapture_hardware.dmd.upload": {"prepare_upload": "pictures pattern mirrors_per_pixel="},
    "labcapture_hardware.simulated.dlpc900": {"FakeDlpc900": "clock firmware= refresh_hz= lock_s="},
}
NAMES = [f"{module}:{name}" for module, names in RELEASED.items() for name in names]

# The manual names these results without a module, so only each one's name and attributes are held.
RETURNED = {
    "labcapture.bench:load_bench": "BenchFile name image_px camera dmd display mounts simulated with_simulated",
    "labcapture.calibrate:calibrate": "Outcome passed calibration",
    "labcapture.capture.engine:capture": "RunSummary complete expected proved retaken missing",
    "labcapture.capture.engine:preflight": "Preflight go findings",
    "labcapture.capture.importing.job:import_frames": "RunSummary",
    "labcapture.capture.process:process_run": "Processed",
    "labcapture.capture.recover:recover_run": "Recovered",
    "labcapture.capture.run:Run.summary": "RunSummary",
    "labcapture.capture.sequence:load_sequence": "Sequence model_copy seed",
    "labcapture.compare.result:open_comparison": "Comparison summary ids ssim rmse images",
    "labcapture.compare.sets:compare_sets": "Comparison",
    "labcapture.data.coco:build_coco_set": "BuildSummary",
    "labcapture.data.folder:build_folder_set": "BuildSummary",
    "labcapture.data.imageset:open_set": "ImageSet read",
    "labcapture.data.samples:build_sample_set": "BuildSummary",
    "labcapture.demo:run_demo": "Demo",
    "labcapture.fabrication.coefficients:import_design": "Design",
    "labcapture.fabrication.layout:export_layout": "LayoutSummary",
    "labcapture.fabrication.library:build_library": "Library",
    "labcapture.optics.simulate:simulate_set": "ImageSet",
    "labcapture.twin.fit:fit_twin": "FitSummary",
    "labcapture.twin.model:load_twin": "Twin __call__",
    "labcapture_calibration.polarisation.sweep_file:fit_sweep_file": (
        "SweepReport null_deg null_uncertainty_deg extinction extinction_uncertainty extinction_is_lower_bound "
        "peak_deg period_deg min_power max_power residual_rms points angle_unit notes"
    ),
    "labcapture_calibration.record:load_calibration": "Calibration geometry polarisation",
    "labcapture_hardware.devices:Camera.grab": "Frame red frame_id",
    "labcapture_hardware.dmd.upload:prepare_upload": "Upload total_bytes predicted_s",
}

ERRORS = {
    "LabError": (None, 1),
    "InputError": ("LabError", 2),
    "Cancelled": ("LabError", 1),
    "BenchError": ("LabError", 1),
    "DeviceError": ("LabError", 1),
    "DeviceLost": ("DeviceError", 1),
    "FrameTimeout": ("DeviceError", 1),
    "FrameDamaged": ("DeviceError", 1),
}
SMALL_BENCH = Path(__file__).parents[1] / "fixtures" / "v1" / "unfinished-run"

find = pkgutil.resolve_name


def lacking(thing, names):
    """Those of these attributes that an object, or every object of a class, does not have."""
    fields = {field.name for field in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else set()
    fields |= set(getattr(thing, "model_fields", ())) if inspect.isclass(thing) else set()
    return [name for name in names.split() if name not in fields and not hasattr(thing, name)]


@pytest.mark.parametrize("path", NAMES)
def test_a_name_is_in_its_released_module_and_takes_its_released_arguments(path):
    module, name = path.split(":")
    found, released = find(path), RELEASED[module][name]
    if "." not in name and callable(found) and name != "SensorSettings":  # `simulate` shares that one, from optics
        assert (found.__module__, found.__name__) == (module, name)
    if released is None:
        return
    signature, instance = inspect.signature(found), ["self"] if "." in name else []
    words = [word for word in released.split() if word != "*"]
    positional = [word.rstrip("=") for word in released.partition("*")[0].split()]
    assert {word.rstrip("=") for word in words} <= set(signature.parameters)
    signature.bind(*instance, **{word.rstrip("="): None for word in words})
    signature.bind(*instance, **{word: None for word in words if not word.endswith("=")})
    assert list(signature.bind_partial(*instance, *positional).arguments) == instance + positional


@pytest.mark.parametrize("path", RETURNED)
def test_a_result_keeps_its_name_and_attributes(path):
    name, _, attributes = RETURNED[path].partition(" ")
    result = typing.get_type_hints(find(path))["return"]
    assert (result.__name__, lacking(result, attributes)) == (name, [])


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_keeps_its_base_and_exit_status(name):
    errors, (base, status) = find("labcapture_hardware.base.errors"), ERRORS[name]
    error = getattr(errors, name)("Why.", "What to do.")
    assert isinstance(error, getattr(errors, base) if base else Exception)
    assert (error.cause, error.remedy, error.exit_status) == ("Why.", "What to do.", status)


def test_the_steps_keep_their_names_and_order():
    steps = find("labcapture_calibration.steps:STEPS")
    released = (
        "warmup polarisation focus geometry dark illumination exposure-reference centring halo exposure-obscured "
        "psf match handedness leak superposition response-video response-video-pattern"
    )
    names = released.split()
    assert {"timing", "linearity"} <= set(steps)  # they run earlier than they did, since later steps need them
    assert [name for name in steps if name in names] == names
    assert all(lacking(step, "title guidance state needs") == [] for step in steps.values())


def test_a_calibration_gives_its_rotation_and_dial_readings():
    calibration = find("labcapture_calibration.record:load_calibration")(SMALL_BENCH.with_name("calibration"))
    assert isinstance(calibration.geometry.rotation_deg, float)
    assert set(calibration.polarisation.readings("reference")) == {"LP1", "QWP1", "QWP2", "LP2"}


def test_a_finding_says_ok_or_failed():
    def passes(device, clock):
        """It passes."""

    def fails(device, clock):
        """It fails."""
        raise find("labcapture_hardware.base.errors:DeviceError")("Why.", "What to do.")

    good, bad = find("labcapture_hardware.contracts.runner:run_checks")([passes, fails], None, None)
    assert (type(good).__name__, good.status) == ("Finding", "ok")
    assert (bad.status, bad.title, bad.detail, bad.remedy) == ("failed", "It fails", "Why.", "What to do.")


def test_a_mounts_section_holds_what_a_driver_reads():
    Path("bench.yaml").write_text("name: lab\nmounts: {LP2: {port: COM4, options: {speed: slow}}}\n", encoding="utf-8")
    bench = find("labcapture.bench:load_bench")("bench.yaml")
    section = bench.mounts["LP2"]
    assert (type(section).__name__, section.port, section.options) == ("MountSection", "COM4", {"speed": "slow"})
    assert bench.camera.options == bench.display.options == {}


def test_an_open_bench_has_its_devices_and_controls():
    with find("labcapture.bench:connect")(SMALL_BENCH / "bench.yaml") as bench:
        assert lacking(bench, "camera display dmd clock folder rig unattended") == []
        assert lacking(bench.dmd, "identity status") + lacking(bench.dmd.link, "read write") == []
        assert lacking(bench.rig, "setup turn place change cause mend") + lacking(bench.rig.operator, "ask turns") == []
        assert lacking(bench.rig, "hidden image_to_camera response kernel beams sensor") == []
        log = bench.rig.record_truth()
        bench.display.show(np.full((64, 64), 200, np.uint8))
        bench.clock.sleep(0.1)
        bench.rig.cause("room_light", duration_s=1)
        bench.camera.configure(find("labcapture_hardware.devices:CameraSettings")(exposure_us=16_667))
        bench.camera.start()
        bench.camera.trigger()
        frame = bench.camera.grab(timeout_s=1)
    for truth in (log.by_frame_id[frame.frame_id], log.of_pixels(frame.pixels)):
        assert (len(truth.shares), truth.faults) == (1, {"room_light"})


def test_progress_is_shown_the_released_views():
    class Views(find("labcapture_hardware.base.progress:Progress")):
        def changed(self):
            assert lacking(self, "stage done total") == []

        def show(self, view):
            shown.add(type(view).__name__)

    shown = set()
    inputs = (SMALL_BENCH / name for name in ("sequence.yaml", "set", "bench.yaml"))
    assert find("labcapture.capture.engine:capture")(*inputs, "run", progress=Views()).complete
    with find("labcapture.bench:connect")(SMALL_BENCH / "bench.yaml") as bench:
        find("labcapture.calibrate:calibrate")(bench, "response", progress=Views())
    assert shown >= {"Preflight", "LiveView", "Tally", "Plot", "Picture", "StepResult"}


def test_the_terminals_progress_is_an_operator():
    with find("labcapture.cli.terminal:terminal")() as progress:
        assert isinstance(progress, find("labcapture_hardware.base.progress:Progress"))
        assert callable(progress.ask)
