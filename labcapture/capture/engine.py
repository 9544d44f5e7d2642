"""`capture`: show a set on a bench and keep a proved frame of each image."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path

from labcapture.bench import connect, load_bench
from labcapture.capture.acquisition.session import Session
from labcapture.capture.checks.computer import keep_awake
from labcapture.capture.checks.preflight import (
    NoGo,
    Preflight,
    check_inputs,
    check_same_run,
    fingerprint,
    run_preflight,
)
from labcapture.capture.run import BENCH, CAMERA, PAGE, Run, RunRecord, RunSummary, create_run, is_run, own_run
from labcapture.capture.sequence import Sequence, load_sequence
from labcapture.capture.storage.journal import Journal
from labcapture.data.imageset import ImageSet, open_set
from labcapture.runtime.capture_lock import capturing
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import Cancelled, LabError
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import format_settings
from labcapture_hardware.bench import Bench
from labcapture_hardware.bench_file import BenchFile

AnyBench = Bench | BenchFile | Path | str | None


def capture(
    sequence: Sequence | Path | str,
    dataset: Path | str,
    bench: AnyBench,
    out: Path | str,
    *,
    accept: Collection[str] = (),
    realtime: bool = False,
    operator: Operator | None = None,
    progress: Progress | None = None,
) -> RunSummary:
    """Capture `dataset` into the run `out`, or continue that run. A complete run is left untouched.

    `bench` is an open bench, or a bench file to connect with `operator` and `realtime`. `progress.show` gets the
    `Preflight`, then `LiveView` and `Tally`. On any stop, what was proved is kept and the run's page says why.
    """
    job = _Job(sequence, dataset, bench, Path(out), accept, progress or Progress())
    done = job.check_existing()
    if done and done.complete:
        if not (job.out / PAGE).exists():
            job.write_page()
        return done
    with own_run(job.out):
        job.check_existing()  # another process may have begun it meanwhile
        try:
            with job.connected(realtime, operator) as connected:
                job.capture(connected)
        finally:
            if is_run(job.out):
                job.write_page()
    with Run(job.out) as run:
        return run.summary()


def preflight(
    sequence: Sequence | Path | str,
    dataset: Path | str,
    bench: AnyBench,
    out: Path | str,
    *,
    accept: Collection[str] = (),
    realtime: bool = False,
    operator: Operator | None = None,
    progress: Progress | None = None,
) -> Preflight:
    """The checks with which `capture` begins, alone. Nothing is written to `out`."""
    job = _Job(sequence, dataset, bench, Path(out), accept, progress or Progress())
    job.check_existing()
    with job.connected(realtime, operator) as connected, job.checked(connected) as (checks, _):
        return checks


class _Job:
    def __init__(
        self,
        sequence: Sequence | Path | str,
        dataset: Path | str,
        bench: AnyBench,
        out: Path,
        accept: Collection[str],
        progress: Progress,
    ) -> None:
        self.out = out
        self._sequence = sequence if isinstance(sequence, Sequence) else load_sequence(sequence)
        self._bench = bench if isinstance(bench, Bench | BenchFile) else load_bench(bench)
        self._config = self._bench.config if isinstance(self._bench, Bench) else self._bench
        self._images: ImageSet = open_set(dataset)
        self._accept, self._progress = accept, progress
        check_inputs(self._images, self._config, accept)
        progress.start("Reading the dataset")
        self._fingerprint = fingerprint(self._images)

    def check_existing(self) -> RunSummary | None:
        if not is_run(self.out):
            return None
        with Run(self.out) as run:
            check_same_run(run, self._sequence, self._fingerprint, self._config)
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
            with connect(self._bench, operator=operator, realtime=realtime) as bench:
                yield bench

    @contextmanager
    def checked(self, bench: Bench) -> Iterator[tuple[Preflight, Run | None]]:
        """Sleep is held off for as long as this is open."""
        with keep_awake(not bench.simulated) as awake, Run(self.out) if self._has_frames() else nullcontext() as run:
            count = len(self._images) - (run.summary().proved if run else 0)
            checks = run_preflight(self._sequence, bench, count, self.out, awake, self._accept, self._progress, run)
            self._progress.show(checks)
            yield checks, run

    def capture(self, bench: Bench) -> None:
        with ExitStack() as stack:
            if not isinstance(bench.clock, VirtualClock):
                stack.enter_context(capturing())
            checks, resumed = stack.enter_context(self.checked(bench))
            if not checks.go:
                raise NoGo(checks)
            run = resumed or stack.enter_context(self._create(bench, checks))
            run.accept(checks.accepted)
            journal = stack.enter_context(Journal(run, bench.clock, self._progress))
            for finding in checks.findings:
                journal.event("preflight", f"{finding.title}: {finding.detail} {finding.remedy}".strip())
            journal.event("began", "Go. Continuing the run." if resumed else "Go.")
            try:
                Session(run, self._sequence, self._images, bench, journal, self._progress).capture()
                journal.wait()
            except (Cancelled, KeyboardInterrupt):
                journal.event("stopped", "Stopped by the operator. The same command continues the run.", tell=False)
                raise Cancelled(remedy="What was proved is kept. The same command continues the run.") from None
            except Exception as error:
                journal.event("stopped", str(error) if isinstance(error, LabError) else repr(error), tell=False)
                raise
            journal.event("ended", str(run.summary()), tell=False)

    def write_page(self) -> None:
        from labcapture.report.morning import write_page_or_say_why  # matplotlib is slow to import

        write_page_or_say_why(self.out, self._progress)

    def _has_frames(self) -> bool:
        """A run with none begins again, since nothing would tie its calibration and dark frame to today's bench."""
        if not is_run(self.out):
            return False
        with Run(self.out) as run:
            return bool(run.index.blocks())

    def _create(self, bench: Bench, checks: Preflight) -> Run:
        assert checks.exposure
        assert checks.calibration
        record = RunRecord(
            created=datetime.now().astimezone().replace(microsecond=0),
            dataset=str(self._images.path.resolve()),
            fingerprint=self._fingerprint,
            images=len(self._images),
            simulated=bench.simulated,
            roi=checks.exposure.plan.roi,
            plan=checks.exposure.plan,
        )
        texts = {BENCH: format_settings(bench.config), CAMERA: bench.camera.record()}
        return create_run(
            self.out, record, self._images, self._sequence, checks.calibration, checks.exposure.dark, texts
        )
