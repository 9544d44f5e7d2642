"""`capture`: show a set on a bench and keep a proved frame of each image."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from labcapture.bench import connect, load_bench
from labcapture.capture.acquisition.session import CaptureSession, DarkSpoilt
from labcapture.capture.checks.computer import keep_awake
from labcapture.capture.checks.preflight import NoGo, Preflight, check_inputs, check_same_run, run_preflight
from labcapture.capture.conditions import Conditions
from labcapture.capture.new_run import create_run, new_record, upgrade_run
from labcapture.capture.run import BENCH, CAMERA, Run, RunSummary, is_run, lock_run
from labcapture.capture.sequence import Sequence, load_sequence
from labcapture.capture.source import Source, recognise
from labcapture.capture.storage.writer import RunWriter, event_text
from labcapture.data.imageset import ImageSet, open_set
from labcapture.runtime.capture_lock import capturing
from labcapture.runtime.results import REPORT_FILE
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import format_settings
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile

AnyBench = Bench | BenchFile | Path | str | None
_BEGINNINGS = 6  # after which the dark frame is used as it is
_RESUME = "Start the same capture again to continue the run."


def capture(
    sequence: Sequence | Path | str,
    dataset: Path | str,
    bench: AnyBench,
    out: Path | str,
    *,
    accept: Collection[str] = (),
    sample: str | None = None,
    note: str = "",
    offsets_deg: Mapping[str, float] | None = None,
    realtime: bool = False,
    operator: Operator | None = None,
    progress: Progress | None = None,
) -> RunSummary:
    """Capture `dataset` into the run `out`, or continue that run. A complete run is left untouched.

    `bench` is an open bench, or a bench file to connect with `operator` and `realtime`. `progress.show` gets the
    `Preflight`, then `LiveView` and `Tally`. On any stop, the proved frames are kept and the run report says why.
    `sample` names the metasurface; by default the light does. `offsets_deg` turns dials from their aligned readings.
    """
    with open_set(dataset) as images:
        job = _Job(sequence, images, bench, Path(out), accept, sample, note, offsets_deg or {}, progress)
        done = job.check_existing()
        if done and done.complete:
            if not (job.out / REPORT_FILE).exists():
                job.write_report()
            return done
        with lock_run(job.out):
            job.check_existing()  # another process may have started it meanwhile
            with ThreadPoolExecutor(1) as pool, job.connected(realtime, operator) as connected:
                try:
                    job.capture(connected)
                finally:
                    report = pool.submit(job.write_report)  # meanwhile, the DMD takes a second to enter idle
            report.result()
    with Run(job.out) as run:
        return run.summary()


def preflight(
    sequence: Sequence | Path | str,
    dataset: Path | str,
    bench: AnyBench,
    out: Path | str,
    *,
    accept: Collection[str] = (),
    sample: str | None = None,
    note: str = "",
    offsets_deg: Mapping[str, float] | None = None,
    realtime: bool = False,
    operator: Operator | None = None,
    progress: Progress | None = None,
) -> Preflight:
    """Run only the checks that `capture` begins with. Nothing is written to `out`."""
    with open_set(dataset) as images:
        job = _Job(sequence, images, bench, Path(out), accept, sample, note, offsets_deg or {}, progress)
        job.check_existing()
        with job.connected(realtime, operator) as connected, job.checked(connected) as (checks, _):
            return checks


class _Job:
    def __init__(
        self,
        sequence: Sequence | Path | str,
        images: ImageSet,
        bench: AnyBench,
        out: Path,
        accept: Collection[str],
        sample: str | None,
        note: str,
        offsets_deg: Mapping[str, float],
        progress: Progress | None,
    ) -> None:
        self.out, progress = out, progress or Progress()
        self._sequence = sequence if isinstance(sequence, Sequence) else load_sequence(sequence)
        self._bench = bench if isinstance(bench, Bench | BenchFile) else load_bench(bench)
        self._config = self._bench.config if isinstance(self._bench, Bench) else self._bench
        self._images, self._accept, self._progress = images, accept, progress
        images.refuse_images_in(out)
        check_inputs(images, self._config, accept)
        self._conditions = Conditions.checked(self._config, self._sequence.state, sample, note, offsets_deg)
        progress.start("Reading the data set")
        self._recognised: tuple[str, Source] | None = None  # with the fingerprint of the run that it matches
        self._relabelled: tuple[Finding, ...] = ()

    @cached_property
    def _source(self) -> Source:
        return self._recognised[1] if self._recognised else Source(self._images, self._images.fingerprint())

    def check_existing(self) -> RunSummary | None:
        if not is_run(self.out):
            return None
        with Run(self.out) as run:
            check_same_run(run, self._sequence, self._config)
            self._conditions = self._conditions.continuing(run.record, str(self.out))
            if not self._recognised or self._recognised[0] != run.record.fingerprint:
                self._recognised = run.record.fingerprint, recognise(run, self._images)
            self._relabelled = self._source.relabelled_since(run)
            return run.summary()

    @contextmanager
    def connected(self, realtime: bool, operator: Operator | None) -> Iterator[Bench]:
        if isinstance(self._bench, Bench):
            try:
                self._bench.reconnect()  # an earlier task may have lost a device
            except Cancelled:  # Esc closed the DMD's window
                self._bench.display.reconnect()
                self._bench.reconnect()
            yield self._bench
        else:
            with connect(self._bench, operator=operator, realtime=realtime, progress=self._progress) as bench:
                yield bench

    @contextmanager
    def checked(self, bench: Bench) -> Iterator[tuple[Preflight, Run | None]]:
        """Run the preflight. The computer is kept awake until the `with` block ends."""
        with (
            bench.unattended(),
            keep_awake(not bench.simulated) as awake,
            Run(self.out) if self._has_frames() else nullcontext() as run,
        ):
            images, bench = self._source.images, self._conditions.on(bench)
            checks = run_preflight(self._sequence, bench, images, self.out, awake, self._accept, self._progress, run)
            checks = checks.carrying((*self._source.findings, *(self._relabelled if run else ())))
            self._progress.show(checks)
            yield checks, run

    def capture(self, bench: Bench) -> None:
        began = "Go."
        for left in reversed(range(_BEGINNINGS)):
            try:
                return self._capture(bench, began, may_begin_again=left > 0)
            except DarkSpoilt as spoilt:
                self._progress.note(spoilt.cause)
                began = "Go. The dark frame was taken again after a disturbance."
        return None

    def _capture(self, bench: Bench, began: str, may_begin_again: bool) -> None:
        with ExitStack() as stack:
            if not isinstance(bench.clock, VirtualClock):
                stack.enter_context(capturing())
            checks, resumed = stack.enter_context(self.checked(bench))
            if not checks.go:
                raise NoGo(checks)
            run = resumed or stack.enter_context(self._create(bench, checks))
            upgrade_run(run, self._source, self._design(checks))
            run.update(dataset=str(self._images.path.resolve()), note=self._conditions.note)  # the set may have moved
            run.add_findings(checks.carried, checks.accepted)
            writer = stack.enter_context(RunWriter(run, bench.clock, self._progress))
            for finding in checks.findings:
                writer.log("preflight", f"{finding.title}: {finding.detail} {finding.remedy}".strip())
            writer.log("began", "Go. Continuing the run." if resumed else began)
            try:
                noise = checks.exposure.thumbnail_noise if checks.exposure else 0.0
                parts = run, self._sequence, self._source.images, bench, writer, self._progress
                CaptureSession(*parts, noise, may_begin_again).capture()
                writer.wait()
            except (Cancelled, KeyboardInterrupt):
                writer.log("stopped", f"Stopped by the operator. {_RESUME}", notify=False)
                raise Cancelled(remedy=f"The proved frames are kept. {_RESUME}") from None
            except Exception as error:
                writer.log("stopped", event_text(error), notify=False)
                raise
            writer.log("ended", run.summary().counts, notify=False)

    def write_report(self) -> None:
        from labcapture.report.morning import try_write_report  # matplotlib is slow to import

        if is_run(self.out):
            try_write_report(self.out, self._progress)

    def _design(self, checks: Preflight) -> str | None:
        """In the reference state the design has no effect on the images."""
        assert checks.calibration
        return self._config.design_of(checks.calibration.sample) if self._sequence.state == "obscured" else None

    def _has_frames(self) -> bool:
        """A run without frames begins again, since its calibration and dark frame may no longer be valid."""
        if not is_run(self.out):
            return False
        with Run(self.out) as run:
            return bool(run.index.blocks())

    def _create(self, bench: Bench, checks: Preflight) -> Run:
        assert checks.exposure
        assert checks.calibration
        plan, dark = checks.exposure.plan, checks.exposure.dark
        fields = {"simulated": bench.simulated, "roi": plan.roi, "plan": plan, "noise": checks.exposure.noise}
        fields |= vars(self._conditions) | {"dials_deg": checks.calibration.dials_deg(self._sequence.state)}
        fields["sample"] = checks.calibration.sample or self._conditions.sample
        record = new_record(self._source, self._design(checks), checks.carried, **fields)
        texts = {BENCH: format_settings(bench.config), CAMERA: bench.camera.record()}
        return create_run(self.out, record, self._source, self._sequence, checks.calibration, dark, texts)
