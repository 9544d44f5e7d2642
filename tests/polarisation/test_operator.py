"""An operator who makes mistakes, goes back and stops, on the rough bench."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc
from labcapture_calibration.failures import failed_steps
from labcapture_calibration.polarisation.align import align_polarisation
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.session import blank_calibration
from labcapture_hardware.base.operator import DIALS, Undo
from labcapture_hardware.base.settings import write_settings
from rough_designs import cored_design

FAULTLESS_TURNS = 33


class Person:
    """`at[n]` is called with the nth request for a turn, and returns what is done instead."""

    def __init__(self, at=None):
        self.at, self.turns, self.requests, self.rig = at or {}, [], [], None

    def ask(self, request):
        self.requests.append(request)
        if isinstance(request, lc.TurnTo):
            self.turns.append(request)
            request = self.at.get(len(self.turns), lambda same: same)(request)
        if request:
            self.rig.operator.ask(request)


def rough(seed=1, **changes):
    config = lc.load_bench("simulated-rough").with_simulated(seed=seed, aligned=False)
    return config.model_copy(update={"image_px": 64} | changes)


@contextlib.contextmanager
def bench_of(person, config=None):
    with lc.connect(config or rough(), operator=person, rehearsal=True) as bench:
        person.rig = bench.rig
        yield bench


def align(person, config=None, within_deg=0.4):
    """Align, and check the stored readings and the dials against the truth."""
    with bench_of(person, config) as bench, Probe(bench, blank_calibration(bench), lc.Progress()) as probe:
        found, result = align_polarisation(probe)
    rig = person.rig
    assert result.status == "ok"
    assert found.readings("obscured") == rig.setup.dials_deg
    lp1, qwp1, qwp2, lp2 = (rig.hidden.axis_deg(dial, rig.setup.dials_deg[dial]) for dial in DIALS)
    angles = (np.array([qwp1 - lp1, qwp2 - lp2, lp2 - lp1 - 90]) + 90) % 180 - 90
    assert angles == pytest.approx([45 * np.sign(angles[0])] * 2 + [0], abs=within_deg)
    assert not failed_steps(bench.folder)
    return result


def off_by(error_deg):
    return lambda request: lc.TurnTo(request.dial, request.angle_deg + error_deg)


def raising(error):
    def act(request):
        raise error

    return act


def test_no_mistake_draws_no_second_request():
    align(person := Person())
    assert len(person.turns) == FAULTLESS_TURNS


@pytest.mark.parametrize(
    ("turn", "mistake", "extra_turns"),
    [
        (22, off_by(10), 5),
        (24, off_by(2), 5),
        (4, off_by(10), 10),  # at LP1's peak, where the light does not show it
        (13, lambda request: None, 5),
        (23, lambda request: lc.TurnTo("LP1", request.angle_deg), 15),
        (27, off_by(5), 5),
        (29, off_by(3), 10),  # LP2 in circular light
        (33, off_by(2), 5),
    ],
)
def test_one_mistake_costs_a_few_turns_and_no_accuracy(turn, mistake, extra_turns):
    align(person := Person({turn: mistake}))
    assert FAULTLESS_TURNS < len(person.turns) <= FAULTLESS_TURNS + extra_turns
    if turn in (22, 24):
        again = next(request for request in person.turns[turn:] if request.reason)
        assert (again, "does not fit" in again.reason) == (person.turns[turn - 1], True)


def test_undo_asks_for_the_previous_request_and_drops_its_reading():
    person = Person({22: off_by(10), 23: raising(Undo)})
    align(person)
    assert person.turns[23] == person.turns[21]
    assert not any("does not fit" in request.reason for request in person.turns)
    assert [request.can_undo for request in person.requests[:2]] == [False, True]


def test_undo_goes_back_through_finished_elements():
    class Regretful(Person):
        undos = 16

        def ask(self, request):
            if len(self.turns) >= 22 and self.undos:
                self.undos -= 1
                super().ask(request)
                raise Undo
            super().ask(request)

    align(Regretful())


@pytest.mark.parametrize(("stop", "lp1_remounted"), [(lc.Cancelled, False), (SystemExit, True)])
def test_finished_elements_are_kept_across_a_stop_unless_a_mount_has_changed(stop, lp1_remounted):
    with pytest.raises(stop):
        align(Person({22: raising(stop)}))
    assert failed_steps(lc.bench_folder(rough()))["polarisation"].status == "unclear"
    person = Person()
    if lp1_remounted:
        person.at[1] = lambda request: (person.rig.hidden.dial_zero_deg.update(LP1=17.0), request)[1]
    result = align(person)
    assert "finished LP1, LP2, QWP2" in person.requests[0].reason
    assert (len(person.turns) <= 19) != lp1_remounted
    assert len(result.plots) == 7
    assert not Path(lc.bench_folder(rough()), "unfinished-alignment.yaml").exists()


def test_a_bright_core_in_a_fixed_metasurface_is_not_taken_for_a_leak():
    design = str(cored_design(Path("cored.json")))
    config = rough(metasurface_fixed=True, design=design, image_px=128).with_simulated(design_error_rad=0.0)
    align(Person(), config, within_deg=1.0)


def test_a_failure_replaces_the_stored_pass_until_the_operator_is_guided_back(cli):
    write_settings(Path("bench.yaml"), rough())
    assert cli("calibrate", "dials")[0] == 1
    assert cli("calibrate", "polarisation")[0] == 0
    stored = lc.latest_calibration(lc.bench_folder(rough()))
    idle = Person(dict.fromkeys(range(5, 99), lambda request: None))
    with bench_of(idle) as bench, pytest.raises(lc.BenchError, match="hardly changes"):
        lc.calibrate(bench, "polarisation")
    assert failed_steps(bench.folder)["polarisation"].plots[0].title == "LP2 behind LP1"
    assert "Turning LP2 hardly changes" in lc.calibration_report(bench.folder).read_text(encoding="utf-8")

    with bench_of(person := Person({2: off_by(5)})) as bench:
        assert lc.calibrate(bench, "dials").passed
        assert bench.rig.setup.dials_deg == stored.polarisation.readings("obscured")
        assert set(bench.rig.setup.inserted) == {*DIALS, "metasurface"}
        assert not failed_steps(bench.folder)
        person.rig.hidden.dial_zero_deg["QWP1"] += 10
        assert not lc.calibrate(bench, "dials").passed


def test_the_terminal_names_its_undo_key_only_where_it_works(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("u\n\nU\n"))
    with lc.terminal() as terminal:
        terminal.ask(lc.TurnTo("LP2", 5))
        assert "type u" not in capsys.readouterr().err
        with pytest.raises(Undo):
            terminal.ask(lc.TurnTo("LP2", 5, reason="Again.", can_undo=True))
    assert capsys.readouterr().err.startswith("\nTurn LP2 to 5.00° on its dial. Again. Press Enter when done, type u")
