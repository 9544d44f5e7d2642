"""The polarisation alignment against the ground truth of seeded simulated benches.

`accuracy` aligns each bench and swaps its handedness. `mistakes` makes one mistake at every request in turn.
`handedness` runs the polarisation and handedness steps as `labcapture calibrate` does.
"""

import argparse
import contextlib
import tempfile
from collections import Counter
from collections.abc import Iterator

import numpy as np

import labcapture.api as lc
from labcapture_calibration.polarisation.align import align_polarisation, swap_handedness
from labcapture_calibration.probing.probe import Probe
from labcapture_calibration.session import blank_calibration
from labcapture_hardware.base.operator import DIALS, Request
from labcapture_hardware.simulated.jones import beams
from labcapture_hardware.simulated.rig import Rig

MISTAKES = {
    "forgotten": lambda turn: None,
    "2° off": lambda turn: lc.TurnTo(turn.dial, turn.angle_deg + 2),
    "10° off": lambda turn: lc.TurnTo(turn.dial, turn.angle_deg - 10),
    "wrong dial": lambda turn: lc.TurnTo(DIALS[3 - DIALS.index(turn.dial)], turn.angle_deg),
}


class Person:
    """Sets each dial with a random error of `hand_deg`, and makes `mistake` at the turn with that number."""

    def __init__(self, hand_deg: float = 0.0, mistake: str = "", at_turn: int = 0) -> None:
        self.turns, self.doubts, self._rng = 0, 0, np.random.default_rng(0)
        self._hand_deg, self._mistake, self._at_turn = hand_deg, mistake, at_turn
        self.rig: Rig

    def ask(self, request: Request) -> None:
        self.doubts += bool(request.reason) and not request.reason.startswith("It should be there")
        if not isinstance(request, lc.TurnTo):
            self.rig.operator.ask(request)
            return
        self.turns += 1
        done = MISTAKES[self._mistake](request) if self.turns == self._at_turn else request
        if done:
            self.rig.operator.ask(done)
            self.rig.turn(done.dial, done.angle_deg + self._rng.normal(0, self._hand_deg))


@contextlib.contextmanager
def probe_of(options: argparse.Namespace, seed: int, person: Person) -> Iterator[Probe]:
    config = lc.load_bench(options.bench).with_simulated(seed=seed, aligned=False)
    config = config.model_copy(update={"metasurface_fixed": options.fixed, "image_px": options.image_px})
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        lc.connect(config, operator=person, rehearsal=True) as bench,
        Probe(bench, blank_calibration(bench), lc.Progress()) as probe,
    ):
        person.rig = bench.rig
        yield probe


def angle_errors_deg(rig: Rig, readings_deg: dict) -> np.ndarray:
    """Of QWP1 and QWP2 from a working pair, and of LP2 from crossed."""
    axes = {dial: rig.hidden.axis_deg(dial, reading) for dial, reading in readings_deg.items()}
    pair = np.array([axes["QWP1"] - axes["LP1"], axes["QWP2"] - axes["LP2"]])
    plates = min((np.abs((pair - working + 90) % 180 - 90) for working in (45, -45)), key=max)
    return np.append(plates, abs((axes["LP2"] - axes["LP1"]) % 180 - 90))


def true_leakage(rig: Rig) -> float:
    dark = rig.setup.model_copy(update={"inserted": DIALS})
    bright = dark.model_copy(update={"dials_deg": dark.dials_deg | {"LP2": dark.dials_deg["LP2"] + 90}})
    return beams(rig.hidden, dark).sharp / beams(rig.hidden, bright).sharp


def accuracy(options: argparse.Namespace) -> None:
    statuses, rows, sigmas = Counter(), [], {"angles": [], "retardances": []}
    for seed in range(options.count):
        person = Person(options.hand_deg)
        with probe_of(options, seed, person) as probe:
            rig, directions = person.rig, person.rig.hidden.dial_direction
            try:
                found, result = align_polarisation(probe)
                errors_deg, leakage = angle_errors_deg(rig, found.readings("obscured")), true_leakage(rig)
                swapped, after = swap_handedness(probe, found)
            except lc.BenchError as error:
                statuses[error.cause] += 1
                continue
            statuses.update([result.status, after.status])
            values = {value.name: value for value in result.values}
            sigmas["angles"] += [*errors_deg / [values[name].uncertainty for name in ("QWP1", "QWP2", "LP2 obscured")]]
            plates = [values[f"{name} retardance"] for name in ("QWP1", "QWP2")]
            retardances_deg = np.abs(np.subtract([plate.value for plate in plates], rig.hidden.retardance_deg))
            sigmas["retardances"] += [*retardances_deg / [plate.uncertainty for plate in plates]]
            true_directions = [directions[plate] * directions["LP2"] for plate in ("QWP1", "QWP2")]
            rows.append(
                [
                    max(*errors_deg, *angle_errors_deg(rig, swapped.readings("obscured"))),
                    max(leakage, true_leakage(rig)),
                    person.turns,
                    retardances_deg.max(),
                    [found.qwp1.direction, found.qwp2.direction] != true_directions,
                    person.doubts > 0,
                ]
            )
    error_deg, leakage, turns, retardance_deg = np.max(rows, axis=0)[:4]
    print(f"Verdicts of the alignments and swaps: {dict(statuses)}")
    print(f"Worst angle from a working pair: {error_deg:.2f}° (target: 0.3°)")
    print(f"Worst leakage: {leakage:.1e} (target: under 1e-3)")
    print(f"Most manual turns, with the swap: {turns:.0f} (target: 40 or fewer)")
    print(f"Worst error of the reported retardance: {retardance_deg:.2f}°")
    print("Benches with a wrong dial direction: {:.0f}, with a false outlier: {:.0f}".format(*np.sum(rows, axis=0)[4:]))
    for name, found in sigmas.items():
        covered, median = np.mean(np.array(found) <= 2), np.median(found)
        print(f"{name}: {covered:.0%} within 2 uncertainties (target: 90%), median {median:.2f} (target: over 0.3)")


def mistakes(options: argparse.Namespace) -> None:
    """Each turn and kind is tried on another bench."""
    for kind, name in enumerate(MISTAKES):
        turns, errors_deg, failures = [], [], []
        for at_turn in range(1 + kind % options.every, 38 if options.fixed else 34, options.every):
            person = Person(options.hand_deg, name, at_turn)
            with probe_of(options, 100 * kind + at_turn, person) as probe:
                try:
                    found, result = align_polarisation(probe)
                except lc.BenchError as error:
                    failures.append((at_turn, error.cause))
                    continue
                settings = (found.readings("obscured"), person.rig.setup.dials_deg)
                errors_deg.append(max(angle_errors_deg(person.rig, readings).max() for readings in settings))
                turns.append(person.turns)
                if not result.passed or errors_deg[-1] > 0.5:
                    failures.append((at_turn, result.status, f"{errors_deg[-1]:.2f}°"))
        print(f"{name}: {len(turns)} finished in {np.median(turns):.0f} turns (median), {max(turns)} at most;", end=" ")
        print(f"worst angle {max(errors_deg):.2f}°; failed or over 0.5°: {failures or 'none'}", flush=True)


def handedness(options: argparse.Namespace) -> None:
    for seed in range(options.count):
        person = Person(options.hand_deg)
        with probe_of(options, seed, person) as probe:
            try:
                results = [
                    r for step in ("polarisation", "handedness") for r in lc.calibrate(probe.bench, step).results
                ]
                verdicts = {
                    result.code: result.status for result in results if result.code in ("polarisation", "handedness")
                }
            except lc.BenchError as error:
                verdicts = {"error": error.cause}
            right = person.rig.beams.as_designed > person.rig.beams.opposite
            print(
                f"Seed {seed}: {verdicts}, {'right' if right else 'WRONG'} handedness, {person.turns} turns", flush=True
            )


def main() -> None:
    tasks = {task.__name__: task for task in (accuracy, mistakes, handedness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=tasks, default="accuracy")
    parser.add_argument("--bench", default="simulated-rough")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--fixed", action="store_true", help="the metasurface stays in the beam")
    parser.add_argument("--hand-deg", type=float, default=0.0, help="the operator's error at every turn")
    parser.add_argument("--every", type=int, default=1, help="mistakes: try only every so many turns")
    parser.add_argument("--image-px", type=int, default=256)
    options = parser.parse_args()
    tasks[options.task](options)


if __name__ == "__main__":
    main()
