"""The progress bar of a running task, below every page."""

from PyQt6.QtCore import QElapsedTimer, Qt, QTimer
from PyQt6.QtWidgets import QApplication, QFrame, QProgressBar

from labcapture_gui.jobs import JobQueue
from labcapture_gui.widgets.basic import LineLabel, button, label, row

_EVERY_MS = 200


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes:02d} min" if hours else f"{minutes} min {seconds:02d} s" if minutes else f"{seconds} s"


class JobBar(QFrame):
    """The running task of one queue. It is hidden while there is none."""

    def __init__(self, queue: JobQueue) -> None:
        super().__init__()
        self._queue = queue
        self._stage, self._count = LineLabel(role="strong"), label(role="muted")
        self._count.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._bar = QProgressBar()
        self._bar.setTextVisible(False)
        self._bar.setFixedWidth(220)
        self.stop = button("Stop", queue.stop, tip="Stop at the next safe point (Esc)")
        self.setLayout(row((self._stage, 1), self._count, self._bar, self.stop, gap_px=12))
        self._timer, self._shown = QTimer(self), QElapsedTimer()
        self._timer.timeout.connect(self._refresh)
        queue.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        activity, job = self._queue.activity, self._queue.job
        if self.isHidden():
            self._shown.start()
        self.setVisible(bool(activity))
        if not activity or not job:
            self._timer.stop()
            return
        self._timer.start(_EVERY_MS)
        stopping = job.cancelled and bool(job.task.activity)
        state = ": stopping at the next safe point" if stopping else ": paused" if job.paused else ""
        self._stage.setText((job.stage or activity.value) + state)
        left_s = job.time_left_s()
        left = "" if left_s is None else f", {format_duration(left_s)} left"
        self._count.setText(f"{job.done:,} of {job.total:,}{left}" if job.total else "")
        self._bar.setRange(0, 1000 if job.total else 0)
        self._bar.setValue(min(1000 * job.done // job.total, 1000) if job.total else 0)
        # Stop replaces the next step's button, so it must ignore the second click of a double click.
        self.stop.setEnabled(not stopping and self._shown.hasExpired(QApplication.doubleClickInterval()))
