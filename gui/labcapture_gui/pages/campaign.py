"""The Campaign page: edit a campaign, check its plan, and start, follow, stop or resume it."""

from pathlib import Path

from PyQt6.QtWidgets import QTabWidget, QTreeWidget, QTreeWidgetItem

from labcapture.app.controller import BenchController
from labcapture.app.inventory import short_path, unused_path
from labcapture.campaigns.file import SETTINGS, Campaign
from labcapture.campaigns.summary import SCORES, CampaignSummary, Stage
from labcapture.runtime.results import REPORT_FILE
from labcapture.runtime.shipped import find_file
from labcapture_gui.app_state import AppState
from labcapture_gui.jobs import Activity, Task
from labcapture_gui.pages.monitor import Monitor
from labcapture_gui.pages.page import SIDE_PX, NextStep, Page
from labcapture_gui.pages.settings_card import SettingsCard
from labcapture_gui.widgets.basic import LineLabel, button, card, column, form, row, scrolling
from labcapture_gui.widgets.findings import ResultFindings
from labcapture_gui.widgets.marks import Mark, mark_icon
from labcapture_gui.widgets.picker import Picker
from labcapture_hardware.base.errors import Cancelled, LabError

_MARKS: dict[Stage, Mark] = {"capturing": "busy", "done": "ok", "incomplete": "warning", "failed": "failed"}


class CampaignPage(Page):
    title = "Campaign"
    description = "Capture, compare and audit over samples, dial angles, exposures and repeats."

    def __init__(self, app: AppState) -> None:
        super().__init__(app)
        self.summary: CampaignSummary | None = None
        self.file, self.monitor = SettingsCard(app, "campaign", Campaign, "sweep"), Monitor()
        self.dataset = Picker("Choose an image set", none_label="As in the campaign")
        self.out = Picker("Choose a campaign to resume, or an empty folder", none_label="A new folder")
        self.start = button("Start", self._start, "primary", "F5")
        self.pause = button("Pause", app.bench.toggle_pause, key="Ctrl+P")
        self.stop = button("Stop", app.bench.stop, tip="All finished work is kept (Esc)")
        self.plan = button("Plan", self._plan, tip="Check the campaign, and list its captures in order")
        self.report = button("Report", lambda: app.open_file(Path(self.out.value, REPORT_FILE)))
        self.state, self.findings = LineLabel(role="muted"), ResultFindings()
        self.table, self.tabs = QTreeWidget(), QTabWidget()
        self._lay_out()
        self.out.box.activated.connect(self._open_folder)
        self.out.browse.clicked.connect(self._open_folder)
        self.file.picker.box.activated.connect(lambda: self.out.choose(""))
        for signal in (self.file.editor.changed, self.out.changed):
            signal.connect(app.changed)
        app.inventory_changed.connect(self._list_options)
        self._show(None)

    @property
    def running(self) -> bool:
        return self.app.bench.activity is Activity.CAMPAIGN

    def refresh(self) -> None:
        app, job, campaign = self.app, self.app.bench.job, self.file.editor.value
        ready = bool(campaign and (app.connection or campaign.bench) and not app.bench.activity)
        begun = Path(self.out.value) in app.inventory.campaigns
        self._inputs.setEnabled(not self.running)
        for part in (self.start, self.plan):
            part.setEnabled(ready)
        for part in (self.pause, self.stop):
            part.setEnabled(self.running and not (job and job.cancelled))
        complete = self.summary and self.summary.complete  # only what is added to its file would then be captured
        self.start.setText("Start" if not begun else "Extend" if complete else "Resume")
        self.pause.setText("Continue" if self.running and job and job.paused else "Pause")
        self.report.setEnabled(begun and not self.running)
        self.monitor.follow(job if self.running else None)

    def status(self) -> tuple[Mark, str]:
        rows = self.summary.captures if self.summary else ()
        done = sum(one.stage == "done" for one in rows)
        if self.running:
            return "busy", f"{sum(one.stage in ('captured', 'done') for one in rows)} of {len(rows)} captured"
        if all(one.stage == "to do" for one in rows):
            return "skipped", "Optional"
        return "ok" if done == len(rows) else "warning", f"{done} of {len(rows)} done"

    def next_step(self) -> NextStep | None:
        if self.summary and self.summary.complete and self.isVisible():
            return NextStep("See each score against each variable.", "Open the report", self.report.click)
        return None

    def _lay_out(self) -> None:
        self.table.setHeaderLabels(["Capture", "Stage", *SCORES.values()])
        self.table.setRootIsDecorated(False)
        self.table.setAccessibleName("Captures")
        self.tabs.addTab(card((self.table, 1), self.findings), "Captures")
        self.tabs.addTab(self.monitor, "Current run")
        chosen = card(form({"Data set": self.dataset, "Folder": self.out}))
        self._inputs = scrolling(column((self.file, 1), chosen), SIDE_PX)
        controls = row(self.start, self.pause, self.stop, self.plan, (self.state, 1), self.report, gap_px=6)
        self.setLayout(row(self._inputs, (column(controls, (self.tabs, 1)), 1), gap_px=10))

    def _list_options(self) -> None:
        self.dataset.set_options(self.app.inventory.sets_of("source"))
        self.out.set_options(self.app.inventory.campaigns)

    def _open_folder(self) -> None:
        """A campaign's folder holds the settings that it was last started with."""
        self._show(None)
        if self.out.value and (stored := Path(self.out.value, SETTINGS)).is_file():
            self.dataset.choose("")
            self.file.picker.choose(stored)
            self.file.reload()
            self.plan.click()

    def _campaign(self) -> tuple[Campaign, Path]:
        campaign, chosen = self.file.editor.value, self.dataset.value
        assert campaign
        campaign = campaign.beside(Path(self.file.picker.value).parent)
        out = short_path(self.out.value) if self.out.value else unused_path("campaigns", campaign.name)
        return campaign.model_copy(update={"dataset": Path(chosen)} if chosen else {}), out

    def _plan(self) -> None:
        work = self.app.bench_call(BenchController.plan_campaign, *self._campaign())
        self.app.bench.submit(Task(work, Activity.PLAN, self._show))

    def _start(self) -> None:
        app, (campaign, out) = self.app, self._campaign()
        if not app.connection:
            try:
                app.connect_bench(find_file("bench", campaign.bench or ""), False, self._start)
            except LabError as error:
                app.failed.emit(error)
            return
        self.out.choose(out)
        self.monitor.clear()
        work = app.bench_call(BenchController.run_campaign, campaign, out)
        app.bench.submit(
            Task(work, Activity.CAMPAIGN, self._conclude, self._follow, self.monitor.add_line, self._ended)
        )

    def _follow(self, view: object) -> None:
        self._show(view) if isinstance(view, CampaignSummary) else self.monitor.show_view(view)

    def _show(self, summary: CampaignSummary | None) -> None:
        self.summary, scrolled = summary, self.table.verticalScrollBar()
        assert scrolled
        position = scrolled.value()
        self.table.clear()
        for one in summary.captures if summary else ():
            stage = f"{one.stage}, needs you" if one.stage == "to do" and one.requests else one.stage
            item = QTreeWidgetItem(self.table, [one.name, stage, *one.score_texts()])
            item.setIcon(0, mark_icon(_MARKS.get(one.stage, "skipped")))
        for index in range(self.table.columnCount()):
            self.table.resizeColumnToContents(index)
        scrolled.setValue(position)
        self.findings.set(summary.findings if summary else ())
        due = summary and any(one.stage == "to do" for one in summary.captures)
        hint = "It runs on the connected bench, or on the one that it names."
        self.state.setText(hint if not summary else summary.attendance if due else summary.counts)
        self.app.changed.emit()

    def _conclude(self, summary: CampaignSummary) -> None:
        self._show(summary)
        self.app.note_posted.emit(summary.counts)

    def _ended(self, error: LabError | None) -> None:
        if isinstance(error, Cancelled):
            self.app.note_posted.emit("Stopped. All finished work is kept.")
        self.app.take_inventory()
        self.app.reload_calibration()
