"""`campaign`: capture and score all that a campaign file lists, or what is left of it."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from labcapture.bench import connect, load_bench
from labcapture.campaigns.file import SETTINGS, Campaign, load_campaign
from labcapture.campaigns.folder import CampaignFolder
from labcapture.campaigns.plan import Optics, Planned, count_requests, in_order, list_captures
from labcapture.campaigns.summary import CampaignSummary, gathered
from labcapture.capture.checks.computer import keep_awake
from labcapture.capture.checks.preflight import NoGo, check_inputs, check_same_run
from labcapture.capture.engine import AnyBench, capture
from labcapture.capture.run import Run
from labcapture.data.imageset import open_set
from labcapture.optics.design import load_design
from labcapture_calibration.offsets import ALIGN_FIRST, NO_READINGS, read_placement
from labcapture_calibration.store import latest_calibration
from labcapture_hardware.base.clock import VirtualClock
from labcapture_hardware.base.errors import Cancelled, DeviceError, InputError, LabError, as_lab_error
from labcapture_hardware.base.findings import Finding, failure
from labcapture_hardware.base.operator import Operator
from labcapture_hardware.base.progress import Progress
from labcapture_hardware.base.settings import write_settings
from labcapture_hardware.bench import Bench, bench_folder

_KEPT = "All finished work is kept. Start the same campaign again to continue."


def run_campaign(
    campaign: Campaign | Path | str,
    out: Path | str,
    *,
    bench: AnyBench = None,
    dataset: Path | str | None = None,
    realtime: bool = False,
    operator: Operator | None = None,
    progress: Progress | None = None,
) -> CampaignSummary:
    """Run or resume a campaign, and write `report.html`, `scores.csv` and `summary.json` into `out`.

    `bench` and `dataset` replace those of the file, but an open bench must be the one that it names.
    A capture that fails is recorded, and the others go on.
    `progress.show` gets a `CampaignSummary` after each change, and the views of `capture`.
    """
    job = _Job(campaign, Path(out), bench, dataset, progress or Progress())
    job.require_dial_readings()
    with job.folder.locked():
        try:
            job.run(realtime, operator)
        except (Cancelled, KeyboardInterrupt):
            raise Cancelled(remedy=_KEPT) from None
        finally:
            job.write_report()
    return job.summary()


def plan_campaign(
    campaign: Campaign | Path | str, out: Path | str, *, bench: AnyBench = None, dataset: Path | str | None = None
) -> CampaignSummary:
    """Check a campaign, and list its captures in their order with the requests to expect. Nothing is written."""
    return _Job(campaign, Path(out), bench, dataset, Progress()).summary()


class _Job:
    def __init__(
        self,
        campaign: Campaign | Path | str,
        out: Path,
        bench: AnyBench,
        dataset: Path | str | None,
        progress: Progress,
    ) -> None:
        campaign = campaign if isinstance(campaign, Campaign) else load_campaign(campaign)
        dataset = dataset or campaign.dataset
        if dataset is None:
            raise InputError(
                "This campaign names no data set.", "Add `dataset:` to its file, or choose a set.", "--dataset"
            )
        self._dataset, self._progress = Path(dataset).resolve(), progress
        self._open = bench if isinstance(bench, Bench) else None
        config = self._config = bench.config if isinstance(bench, Bench) else load_bench(bench or campaign.bench)
        if self._open and campaign.bench and (wanted := load_bench(campaign.bench).name) != config.name:
            cause = f"The campaign is for the bench `{wanted}`, and `{config.name}` is connected."
            raise InputError(cause, "Connect that bench, or change `bench` in the campaign.")
        named = {"bench": str(bench)} if isinstance(bench, str | Path) else {}
        self._campaign = campaign.model_copy(update=named | {"dataset": self._dataset}).beside(Path())
        listed = list_captures(campaign, config)
        for design in filter(None, {config.design_of(one.conditions.sample) for one in listed}):
            load_design(design)
        with open_set(self._dataset) as images:
            images.refuse_images_in(out)
            check_inputs(images, config, campaign.accept)
            self._count, self._inputs = len(images), {"source": images.content.fingerprint}
        self.folder = CampaignFolder(out, config.name, self._inputs["source"], [self._dataset])
        rows = {one.name: self.folder.row(one) for one in listed}
        made = sorted(
            (one for one in listed if rows[one.name].proved == self._count), key=lambda one: rows[one.name].hours or 0
        )
        start = Optics.left(read_placement(bench_folder(config)))
        self._due = in_order((one for one in listed if rows[one.name].proved < self._count), config, start)
        self._listed = {one.name: one for one in (*made, *self._due)}
        self._rows = {name: rows[name] for name in self._listed}
        for one, requests in zip(self._due, count_requests(self._due, config, start), strict=True):
            self._rows[one.name] = rows[one.name].model_copy(update={"requests": requests})
        for one in listed:
            if rows[one.name].hours is not None:
                with Run(self.folder.places(one.name).run) as run:
                    check_same_run(run, one.sequence, config)
                    if run.record.inputs.get("source") != self._inputs["source"]:
                        raise InputError(f"{run.path} is a capture of other images.", "Move it out of the campaign.")
        self._tried_h: dict[str, float] = {}
        self._unscored = [one for one in made if rows[one.name].stage != "done"]

    def require_dial_readings(self) -> None:
        if any(one.conditions.offsets_deg for one in self._due):
            stored = latest_calibration(bench_folder(self._config))
            if stored is None or stored.polarisation is None:
                raise InputError(NO_READINGS, *ALIGN_FIRST)

    def summary(self) -> CampaignSummary:
        rows = tuple(self._rows.values())
        return CampaignSummary(
            name=self._campaign.name,
            created=self.folder.ledger.created,
            bench=self._config.name,
            dataset=str(self._dataset),
            inputs=self._inputs,
            design=", ".join(dict.fromkeys(row.design for row in rows if row.design)),
            sample=", ".join(dict.fromkeys(row.sample for row in rows if row.sample)),
            note=self._campaign.note,
            simulated_bench=self._config.simulated is not None,
            captures=rows,
            findings=gathered(rows),
        )

    def run(self, realtime: bool, operator: Operator | None) -> None:
        """Scoring is left for the waits and the end, so that the operator never waits for it."""
        write_settings(self.folder.path / SETTINGS, self._campaign)
        self._progress.show(self.summary())
        with keep_awake(self._config.simulated is None):
            if self._due:
                self._progress.note(self.summary().attendance)
                with ExitStack() as stack:
                    opened = partial(
                        connect, self._config, operator=operator, realtime=realtime, progress=self._progress
                    )
                    bench = self._open or stack.enter_context(opened())
                    for one in self._due:
                        self._wait_for(one, bench)
                        self._capture(one, bench)
                        if self._rows[one.name].proved < self._count:  # the fault may have passed
                            self._capture(one, bench)
                        self._unscored += [one] * bool(self._rows[one.name].proved)
            while self._unscored:
                self._score_next()

    def write_report(self) -> None:
        from labcapture.campaigns.report import write_campaign_report  # matplotlib is slow to import

        write_campaign_report(self.folder, self.summary())

    def _capture(self, one: Planned, bench: Bench) -> None:
        folder, row = self.folder, self._rows[one.name]
        self._progress.note(f"Capture {list(self._rows).index(one.name) + 1} of {len(self._rows)}: {one.name}")
        self._rows[one.name] = row.model_copy(update={"stage": "capturing"})
        self._progress.show(self.summary())
        self._tried_h[one.name] = folder.hours()
        if not row.proved:
            folder.entry(one.name).skipped_s = folder.ledger.skipped_s

        def work() -> None:
            with open_set(self._dataset) as images:
                if images.content.fingerprint != self._inputs["source"]:
                    cause = f"{self._dataset} holds other images than when the campaign began."
                    raise InputError(cause, "Restore the set, and start the same campaign again.")
            run, accept = folder.places(one.name).run, self._campaign.accept
            try:
                capture(
                    one.sequence,
                    self._dataset,
                    bench,
                    run,
                    **vars(one.conditions),
                    accept=accept,
                    progress=self._progress,
                )
            except NoGo as error:  # only its advice says how to accept a gate
                raise LabError(error.cause, error.advice) from error

        self._attempt(one, "Capture", work)

    def _score_next(self) -> None:
        from labcapture.campaigns.scoring import score_capture  # so are the optics

        one = self._unscored.pop(0)
        self._progress.note(f"Scoring {one.name}")
        places, entry = self.folder.places(one.name), self.folder.entry(one.name)
        failed = entry.failure if self._rows[one.name].proved < self._count else None
        design = self._config.design_of(one.conditions.sample)
        work = partial(score_capture, places, self._dataset, design, entry, self._progress)
        self._attempt(one, "Scoring", work, failed)

    def _attempt(self, one: Planned, title: str, work: Callable[[], object], failed: Finding | None = None) -> None:
        """`failed` is an earlier failure that this work does not mend."""
        entry = self.folder.entry(one.name)
        entry.failure = failed
        try:
            self.folder.save()
            work()
        except Cancelled:
            raise
        except Exception as error:
            entry.failure = failed or failure(f"{title.lower()}-failed", title, as_lab_error(error))
            self._progress.note(f"{one.name}: {entry.failure.detail}")
        finally:
            self._rows[one.name] = self.folder.row(one)
            self._progress.show(self.summary())
        self.folder.save()

    def _wait_for(self, one: Planned, bench: Bench) -> None:
        before, folder = one.name_of(one.repeat - 1), self.folder
        if not one.every_h or before not in self._rows:
            return
        began_h = self._rows[before].hours
        due_h = (self._tried_h.get(before, 0.0) if began_h is None else began_h) + one.every_h
        if folder.hours() >= due_h:
            return
        with suppress(DeviceError):  # the capture reconnects it
            bench.dmd.rest()
        while self._unscored and folder.hours() < due_h:
            self._score_next()
        if (wait_s := (due_h - folder.hours()) * 3600) > 0:
            self.write_report()
            self._progress.start(f"Waiting {timedelta(seconds=round(wait_s))} for {one.name}", math.ceil(wait_s / 60))
            if isinstance(bench.clock, VirtualClock):
                bench.clock.sleep(wait_s)
                folder.ledger.skipped_s += wait_s
            while (left_s := (due_h - folder.hours()) * 3600) > 0:
                bench.clock.sleep(min(left_s, 0.5))
                self._progress.advance(int((wait_s - left_s) / 60) - self._progress.done)
        with suppress(DeviceError):
            bench.dmd.set_mode("video")
