"""The public interface: `import labcapture.api as lc`. Each name is imported when it is first used."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labcapture.app.launch import open_window as open_window
    from labcapture.audit.job import audit_set as audit_set
    from labcapture.audit.lowpass import Lowpass as Lowpass, design_lowpass as design_lowpass
    from labcapture.audit.summary import AuditSummary as AuditSummary
    from labcapture.bench import connect as connect, load_bench as load_bench, standby as standby
    from labcapture.calibrate import calibrate as calibrate, calibration_report as calibration_report
    from labcapture.campaigns.file import Campaign as Campaign, Grid as Grid, load_campaign as load_campaign
    from labcapture.campaigns.job import plan_campaign as plan_campaign, run_campaign as run_campaign
    from labcapture.campaigns.summary import CampaignSummary as CampaignSummary
    from labcapture.capture.acquisition.views import LiveView as LiveView, Tally as Tally
    from labcapture.capture.checks.preflight import NoGo as NoGo, Preflight as Preflight
    from labcapture.capture.engine import capture as capture, preflight as preflight
    from labcapture.capture.importing.job import import_frames as import_frames
    from labcapture.capture.process import Processed as Processed, process_run as process_run
    from labcapture.capture.recover import Recovered as Recovered, recover_run as recover_run
    from labcapture.capture.run import Run as Run, RunSummary as RunSummary
    from labcapture.capture.sequence import Sequence as Sequence, load_sequence as load_sequence
    from labcapture.capture.storage.index import DamagedRun as DamagedRun
    from labcapture.cli.terminal import terminal as terminal
    from labcapture.compare.metrics import ssim_rmse as ssim_rmse
    from labcapture.compare.result import Comparison as Comparison, open_comparison as open_comparison
    from labcapture.compare.sets import compare_sets as compare_sets
    from labcapture.compare.ssim_torch import ssim as ssim
    from labcapture.data.build import BuildSummary as BuildSummary
    from labcapture.data.coco import build_coco_set as build_coco_set
    from labcapture.data.content import Content as Content
    from labcapture.data.folder import build_folder_set as build_folder_set
    from labcapture.data.imageset import (
        ImageSet as ImageSet,
        create_set as create_set,
        open_set as open_set,
        pair_ids as pair_ids,
    )
    from labcapture.data.lab_record import LabRecord as LabRecord
    from labcapture.data.labelled import LabelledImages as LabelledImages
    from labcapture.data.provenance import Provenance as Provenance
    from labcapture.data.samples import build_sample_set as build_sample_set
    from labcapture.data.select import select_set as select_set
    from labcapture.data.video import write_video as write_video
    from labcapture.demo import Demo as Demo, run_demo as run_demo
    from labcapture.doctor import doctor as doctor, list_devices as list_devices
    from labcapture.fabrication.cell import Pillar as Pillar, UnitCell as UnitCell, load_cell as load_cell
    from labcapture.fabrication.coefficients import import_design as import_design
    from labcapture.fabrication.fdtd import Meep as Meep
    from labcapture.fabrication.grid import PillarGrid as PillarGrid
    from labcapture.fabrication.layout import LayoutSummary as LayoutSummary, export_layout as export_layout
    from labcapture.fabrication.library import Library as Library, build_library as build_library
    from labcapture.fabrication.pick import pick_three as pick_three
    from labcapture.fabrication.rcwa import Rcwa as Rcwa
    from labcapture.fabrication.spectra import conversion_spectra as conversion_spectra
    from labcapture.learning.classifier import (
        evaluate_classifier as evaluate_classifier,
        train_classifier as train_classifier,
    )
    from labcapture.learning.codesign import train_codesign as train_codesign
    from labcapture.learning.demonstration import demonstrate as demonstrate
    from labcapture.learning.history import CurvePoint as CurvePoint
    from labcapture.learning.predict import (
        Predicted as Predicted,
        TrainedModel as TrainedModel,
        load_model as load_model,
        predict as predict,
    )
    from labcapture.learning.process import run_in_process as run_in_process
    from labcapture.learning.reconstruct import train_reconstruction as train_reconstruction
    from labcapture.learning.rehearsal import rehearse as rehearse
    from labcapture.learning.result import TrainingResult as TrainingResult
    from labcapture.learning.settings import (
        Classification as Classification,
        ClassifierSettings as ClassifierSettings,
        Codesign as Codesign,
        CodesignSettings as CodesignSettings,
        LossWeights as LossWeights,
        ReconstructSettings as ReconstructSettings,
        SensorSettings as SensorSettings,
    )
    from labcapture.learning.shown import DemoChoice as DemoChoice, DemoFrame as DemoFrame
    from labcapture.learning.studies.file import LabSection as LabSection, Study as Study, load_study as load_study
    from labcapture.learning.study import run_study as run_study
    from labcapture.optics.blur import Blur as Blur
    from labcapture.optics.convolve import convolve as convolve
    from labcapture.optics.design import (
        Design as Design,
        Profile as Profile,
        SpectraFiles as SpectraFiles,
        load_design as load_design,
        save_design as save_design,
    )
    from labcapture.optics.like import oriented_psf as oriented_psf
    from labcapture.optics.metasurface import ColourMetasurface as ColourMetasurface, Metasurface as Metasurface
    from labcapture.optics.psf import colour_psf as colour_psf, design_psf as design_psf
    from labcapture.optics.psf_file import read_psf as read_psf
    from labcapture.optics.simulate import simulate_set as simulate_set
    from labcapture.publish import export_set as export_set
    from labcapture.report.morning import write_morning_page as write_morning_page
    from labcapture.results.overlaid import Overlay as Overlay
    from labcapture.results.overlay import overlay_results as overlay_results
    from labcapture.results.row import Result as Result
    from labcapture.results.table import list_results as list_results
    from labcapture.runtime.alerts import (
        AlertSetting as AlertSetting,
        alert_setting as alert_setting,
        remove_alerts as remove_alerts,
        send_alert as send_alert,
        send_test_alert as send_test_alert,
        set_alerts as set_alerts,
    )
    from labcapture.twin.fit import fit_twin as fit_twin
    from labcapture.twin.model import Twin as Twin, load_twin as load_twin
    from labcapture.twin.module import TwinModule as TwinModule
    from labcapture.twin.summary import FitSummary as FitSummary
    from labcapture_calibration.ensure import GateFailed as GateFailed, ensure_calibrated as ensure_calibrated
    from labcapture_calibration.geometry import Geometry as Geometry
    from labcapture_calibration.polarisation.sweep_file import (
        SweepReport as SweepReport,
        fit_sweep_file as fit_sweep_file,
    )
    from labcapture_calibration.record import Calibration as Calibration, load_calibration as load_calibration
    from labcapture_calibration.rectify import Rectifier as Rectifier
    from labcapture_calibration.results import (
        Picture as Picture,
        Plot as Plot,
        StepResult as StepResult,
        StepStarted as StepStarted,
    )
    from labcapture_calibration.run_step import Outcome as Outcome
    from labcapture_calibration.steps import STEPS as STEPS
    from labcapture_calibration.store import latest_calibration as latest_calibration
    from labcapture_hardware.base.errors import (
        BenchError as BenchError,
        Cancelled as Cancelled,
        DeviceError as DeviceError,
        DeviceLost as DeviceLost,
        FrameDamaged as FrameDamaged,
        FrameTimeout as FrameTimeout,
        InputError as InputError,
        LabError as LabError,
    )
    from labcapture_hardware.base.findings import Finding as Finding
    from labcapture_hardware.base.operator import (
        Adjust as Adjust,
        Operator as Operator,
        Place as Place,
        TurnBy as TurnBy,
        TurnTo as TurnTo,
        Undo as Undo,
    )
    from labcapture_hardware.base.progress import Progress as Progress
    from labcapture_hardware.base.settings import SettingsError as SettingsError
    from labcapture_hardware.bench import Bench as Bench, bench_folder as bench_folder
    from labcapture_hardware.bench_file import (
        BenchFile as BenchFile,
        CameraSection as CameraSection,
        DisplaySection as DisplaySection,
        DmdSection as DmdSection,
        MountSection as MountSection,
        SampleSection as SampleSection,
    )
    from labcapture_hardware.devices import CameraSettings as CameraSettings, Roi as Roi
    from labcapture_hardware.simulated.settings import SimulatedSettings as SimulatedSettings
else:
    import ast
    import functools
    import importlib

    @functools.cache
    def _modules() -> dict[str, str]:
        """Read from the imports above, so that Python and type checkers share one list."""
        block = next(node for node in ast.parse(__loader__.get_source(__name__)).body if isinstance(node, ast.If))
        return {alias.name: node.module for node in block.body for alias in node.names}

    def __dir__() -> list[str]:
        return sorted(_modules())

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return __dir__()
        if name.startswith("_") or name not in _modules():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_modules()[name]), name)
