import itertools
import runpy
from pathlib import Path

FUZZ = Path(__file__).parents[2] / "benchmarks/fuzz.py"


def test_mutated_files_give_a_result_or_an_input_error(tmp_path):
    trials = runpy.run_path(str(FUZZ))["trials"](tmp_path, seed=1)
    outcomes = {(name, outcome) for name, _, outcome, _ in itertools.islice(trials, 330)}
    assert {outcome for _, outcome in outcomes} == {"read", "refused"}, outcomes
