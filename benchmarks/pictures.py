"""Remakes the manual's pictures in `docs/images`, with the window on the simulated bench and the sample photographs."""

import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

from gui import act, busy, open_window, spin  # isort: skip (the script beside this one)

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def shrink(name):
    """A palette makes the file a third of the size."""
    path = IMAGES / f"{name}.png"
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)


def photograph(window, name, after_ms=300):
    from PyQt6.QtTest import QTest

    QTest.qWait(after_ms)
    window.grab().save(str(IMAGES / f"{name}.png"))
    shrink(name)


def calibrate(window):
    page, prompt = window.calibrate, window.prompt
    window.go_to(page)
    window.rehearsal.manual.setChecked(True)
    page.select("polarisation")
    page.run_step.click()
    spin(lambda: prompt.waiting)
    while len(page.view.chart.curves) != 3 or "QWP2" in prompt.diagram.out:  # until a plate's sweep has its first fit
        prompt.automatic.click()
        spin(lambda: prompt.waiting)
    photograph(window, "calibrate")


def capture(window):
    import labcapture.api as lc

    lc.build_sample_set("datasets/sample", 400)
    page, shown = window.capture, []
    act(window, window.app.take_inventory)
    page.sequence.picker.choose("fast")
    window.go_to(page)
    window.app.bench.view_posted.connect(lambda view: shown.append(getattr(view, "shown", None)))
    page.start.click()

    def is_worth_showing():
        """After the first block, and with a photograph: a marker has few levels."""
        counted = all(tile.value.text() not in ("–", "0") for tile in (page.monitor.proved, page.monitor.awaiting))
        return counted and shown[-1] is not None and len(set(shown[-1].ravel())) > 100

    spin(lambda: is_worth_showing() or not busy(window.app.bench))
    photograph(window, "capture", 0)
    act(window)


def compare(window):
    act(window, window.next.click)
    scores = window.compare.scores
    scores.tabs.setCurrentWidget(scores.pairs)
    scores.pairs.search.setText("sample_0000")
    scores.pairs.table.selectRow(list(scores.pairs.model.order).index(0))
    window.go_to(window.compare)
    photograph(window, "compare")
    return scores.browser.comparison


def overview(comparison):
    import labcapture.api as lc
    from labcapture.audit.pairs import PairAudit
    from labcapture.report.page import ORANGE, new_figure

    source, compared = lc.open_set("datasets/sample"), comparison.summary
    audit = PairAudit(source, lc.open_set(compared.b), False, lc.Progress())
    found, examples = audit.examined()
    simulated, captured = comparison.images(comparison.ids.index(source.ids[audit.shown[0]]))
    with lc.Run("runs/sample-fast") as run:
        counts, side = run.summary(), round(found.figures.effective_px)
    stages = {
        "Show": (
            examples[0, 0],
            f"{len(source)} images on the DMD,\neach of {source.shape[0]} × {source.shape[1]} pixels",
        ),
        "Capture and prove": (
            captured,
            f"{counts.proved} of {counts.expected} labels proved\nfrom the captures' content",
        ),
        "Compare": (
            simulated,
            f"The simulation: SSIM {compared.ssim_mean:.2f},\nand {compared.shuffled_ssim_mean:.2f} if shuffled",
        ),
        "Audit": (found.restored[0, 0], f"An attacker restores at least\n{side} × {side} effective pixels"),
    }
    figure, axes = new_figure(1, len(stages), (11, 3.8))
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.01, right=0.99, top=0.89, bottom=0.22, wspace=0.06)
    for panel, (title, (picture, text)) in zip(axes, stages.items(), strict=True):
        panel.imshow(picture, cmap="gray", vmin=0, vmax=1)
        panel.set_title(title, size=13, weight="bold")
        panel.set_xlabel(text, size=10.5)
        panel.set(xticks=[], yticks=[], frame_on=False)
    mark = f"Simulated bench with the design “{compared.design}”, not real hardware"
    figure.text(0.99, 0.02, mark, ha="right", color=ORANGE, weight="bold")
    figure.savefig(IMAGES / "overview.png", dpi=100)
    shrink("overview")


def main():
    from PyQt6.QtWidgets import QApplication

    from labcapture_gui.theme import apply_theme

    app = QApplication([])
    apply_theme(app, light=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "first-day").mkdir()  # the window shows its name
        with chdir(Path(folder, "first-day")), open_window() as window:
            for _ in ("connect", "calibrate"):
                act(window, window.next.click)
            capture(window)
            overview(compare(window))
            calibrate(window)  # last, since it turns the dials


if __name__ == "__main__":
    main()
