"""Aligning LP1, LP2, QWP2 and QWP1 in turn, so that a mistake or a stop costs at most one of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from labcapture_calibration.failures import set_failure
from labcapture_calibration.polarisation import elements
from labcapture_calibration.polarisation.dials import Dials
from labcapture_calibration.polarisation.evaluate import evaluate_alignment
from labcapture_calibration.polarisation.record import Estimate, Polarisation
from labcapture_calibration.polarisation.retake import Mistake, attempted
from labcapture_calibration.polarisation.unfinished import UNFINISHED_FILE, Unfinished, load_unfinished
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.results import StepResult
from labcapture_hardware.base.errors import Cancelled
from labcapture_hardware.base.operator import DIALS, Dial, Undo
from labcapture_hardware.base.settings import write_settings

_TURNS_LEFT = (33, 30, 27, 19, 10)  # by the number of finished elements; a fixed metasurface needs a few more


def align_polarisation(probe: Probe) -> tuple[Polarisation, StepResult]:
    """Align all four from any start. It ends with them in the beam, in the obscured setting.

    The metasurface ends out of the beam, unless the bench file says that it is fixed. Each sweep goes to
    `progress.show` as a `Plot`. The handedness may be either: see `swap_handedness`.
    """
    dials = Dials(probe)
    earlier = load_unfinished(probe.bench.folder, dials.fixed)
    with _moving_dials(probe, "Run the polarisation step again: it keeps the elements that are finished."):
        while True:
            probe.progress.start("Aligning the polarisation", _TURNS_LEFT[len(earlier.plots)] + 4 * dials.fixed)
            try:
                found = dials.run(partial(_align, probe, dials, earlier), has_earlier_work=bool(earlier.plots))
                break
            except Undo:
                earlier = earlier.first(-1)
    (probe.bench.folder / UNFINISHED_FILE).unlink(missing_ok=True)
    return found


def swap_handedness(probe: Probe, polarisation: Polarisation) -> tuple[Polarisation, StepResult]:
    """Turn both plates by 90° and trim QWP2 again. It starts from the obscured state and ends as the alignment does."""
    dials, qwp2_deg = Dials(probe), polarisation.qwp2.reading_deg
    probe.progress.start("Swapping the handedness", 2 if dials.fixed else 4)

    def swap(last: bool) -> tuple[Estimate | None, elements.Plots]:
        if not (last or dials.readings_deg):
            dials.assume(polarisation.readings("obscured"))
        dials.turn("QWP1", polarisation.qwp1.reading_deg + 90)
        if dials.fixed:
            dials.turn("QWP2", qwp2_deg + 90)
            return None, ()
        dials.arrange(*DIALS)
        for dial in ("LP1", "QWP2", "LP2"):
            dials.turn(dial, polarisation.readings("obscured")[dial])
        sweep = elements.null_sweep("QWP2 after the swap", polarisation.qwp1, polarisation.qwp2)
        dials.find_beam()  # with only one plate turned, this is the bright state
        dials.measure(sweep, qwp2_deg)
        return elements.trim_qwp2(dials, sweep, qwp2_deg + 90)

    with _moving_dials(probe, "Go back to the stored dial settings before you run the handedness step again."):
        leakage, plots = dials.run(lambda: attempted(dials, swap))
    swapped = polarisation.model_copy(
        update={
            "qwp1": polarisation.qwp1.model_copy(update={"reading_deg": dials.readings_deg["QWP1"]}),
            "qwp2": polarisation.qwp2.model_copy(update={"reading_deg": dials.readings_deg["QWP2"]}),
            "leakage": leakage,
            "turns": polarisation.turns + dials.turns,
            "handedness_swapped": not polarisation.handedness_swapped,
        }
    )
    earlier = probe.calibration.results.get("polarisation")
    result = evaluate_alignment(swapped, plots, probe.limits)
    return swapped, replace(result, plots=(*(earlier.plots if earlier else ()), *plots))


@contextmanager
def _moving_dials(probe: Probe, to_continue: str) -> Iterator[None]:
    """Until the work is done the stored result does not describe the bench, even if this process is killed."""
    folder, command = probe.bench.folder, "labcapture calibrate polarisation"
    if probe.calibration.polarisation:
        command = "labcapture calibrate dials"
        to_continue += " Or be guided back to the stored dial settings." * ("stored" not in to_continue)
    detail = "The dials were being turned when the work stopped, so they may be at any setting."
    set_failure(folder, "polarisation", StepResult("polarisation", "unclear", "", detail, to_continue, command=command))
    try:
        yield
    except Cancelled as stop:
        raise Cancelled(stop.cause, to_continue, command) from stop
    set_failure(folder, "polarisation", None)


def _align(probe: Probe, dials: Dials, earlier: Unfinished) -> tuple[Polarisation, StepResult]:
    def keep(done: Unfinished) -> Unfinished:
        counted = done.model_copy(update={"turns": earlier.turns + dials.turns})
        write_settings(probe.bench.folder / UNFINISHED_FILE, counted)
        return done

    done = keep(_still_valid(dials, keep(earlier)))
    if "LP1" not in done.plots:
        lp1_deg, plots = attempted(dials, lambda _: elements.brighten_lp1(dials))
        done = keep(done.adding("LP1", plots, lp1_deg=lp1_deg))
    if "LP2" not in done.plots:
        found, plots = attempted(dials, lambda _: elements.cross_polarisers(dials, done.lp1_deg))
        done = keep(done.adding("LP2", plots, crossed=found))
    crossed = done.crossed
    assert crossed is not None
    for dial in ("QWP2", "QWP1"):
        if dial not in done.plots:
            plate, plots = attempted(dials, partial(elements.set_plate, dials, dial, crossed))
            done = keep(done.adding(dial, plots, plates=done.plates | {dial: plate}))
    qwp1, qwp2 = done.plates["QWP1"], done.plates["QWP2"]

    def darken(_: bool) -> tuple[Estimate | None, elements.Plots]:
        dials.arrange(*DIALS)
        settings: dict[Dial, float] = {"LP1": crossed.lp1_deg, "QWP1": qwp1.reading_deg, "LP2": crossed.lp2_deg}
        for dial, reading_deg in settings.items():
            dials.turn(dial, reading_deg)
        return elements.darken_qwp2(dials, qwp1, qwp2)

    try:
        leakage, plots = attempted(dials, darken)
    except Mistake:
        keep(done.first(2))  # what was measured of the plates is in doubt
        raise
    polarisation = Polarisation(
        lp1_deg=crossed.lp1_deg,
        qwp1=qwp1,
        qwp2=qwp2.model_copy(update={"reading_deg": dials.readings_deg["QWP2"]}),
        lp2_deg=crossed.lp2_deg,
        lp2_null_deg=crossed.null_deg,
        polariser_leakage=crossed.leakage,
        leakage=leakage,
        turns=earlier.turns + dials.turns,
    )
    plots = (*(plot for of_element in done.plots.values() for plot in of_element), *plots)
    return polarisation, evaluate_alignment(polarisation, plots, probe.limits)


def _still_valid(dials: Dials, earlier: Unfinished) -> Unfinished:
    """A mount may have been changed since the stop. A plate that was shows in the last step, the null."""
    if not earlier.plots:
        return earlier
    *_, latest = earlier.plots
    dials.explain(
        f"Continuing an alignment that has finished {', '.join(earlier.plots)}. Undo measures {latest} again."
    )
    crossed = earlier.crossed
    try:
        if crossed and "LP2" in earlier.plots:
            attempted(dials, lambda _: elements.check_crossed(dials, crossed))
    except Mistake as change:
        dials.explain(f"{change.cause} The alignment starts again.")
        return earlier.first(0)
    return earlier
