"""Sorting, filtering and saving the rows of the results table."""

from collections.abc import Iterable
from pathlib import Path

from labcapture.results.row import COLUMNS, SCORES, Result

HIGHEST_FIRST = ("date", "status", "findings", *SCORES)


def arrange(results: Iterable[Result], column: str, descending: bool, containing: str = "") -> list[Result]:
    """Filter and sort. Empty cells come last in either direction."""
    words, kept = containing.casefold().split(), sorted(results, key=lambda result: result.name)
    if words:
        rows = ((result, " ".join(map(result.text, COLUMNS)).casefold()) for result in kept)
        kept = [result for result, text in rows if all(word in text for word in words)]
    ranked = [(result.rank(column), result) for result in kept]
    filled = sorted((pair for pair in ranked if pair[0] is not None), key=lambda pair: pair[0], reverse=descending)
    return [result for _, result in filled] + [result for rank, result in ranked if rank is None]


def filled_columns(results: list[Result]) -> list[str]:
    """The columns in which any of the results has a value."""
    return [column for column in COLUMNS if any(result.value(column) not in (None, "") for result in results)]


def write_results(path: Path, results: Iterable[Result]) -> None:
    from labcapture_hardware.base.tables import write_table  # it imports NumPy

    def cell(value: object) -> object:
        """A folder's name on Linux need not be UTF-8."""
        return value.encode(errors="replace").decode() if isinstance(value, str) else value

    write_table(path, COLUMNS, ([cell(result.value(column)) for column in COLUMNS] for result in results))
