"""`results`: the table of every result in a folder."""

from collections.abc import Iterable
from pathlib import Path

from labcapture.results.find import find_folders
from labcapture.results.read import read_result
from labcapture.results.row import COLUMNS, SCORES, Result
from labcapture.runtime.results import refuse_existing_file
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress

HIGHEST_FIRST = ("date", "status", "findings", *SCORES)


def list_results(
    folder: Path | str = ".",
    *,
    sort: str = "date",
    reverse: bool = False,
    containing: str = "",
    csv: Path | str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[Result]:
    """Every result in `folder` and below it, also one that is damaged. `csv` is a file to write the table to.

    The column `sort` puts the newest, highest or worst first, and text from A to Z. A row is kept if it has each word
    of `containing`, in any letter case.
    """
    folder, sort = Path(folder), sort.casefold()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Give the folder that holds the results.")
    if sort not in COLUMNS:
        raise InputError(f"The table has no column {sort!r}.", f"Its columns are: {', '.join(COLUMNS)}.")
    if csv is not None:
        refuse_existing_file(Path(csv), overwrite)
    depth, own_name = len(folder.parts), folder.resolve().name
    found = (one for one in find_folders(folder, progress) if one.kind)
    results = [read_result(one, "/".join(one.path.parts[depth:]) or own_name) for one in found]
    results = arrange(results, sort, (sort in HIGHEST_FIRST) != reverse, containing)
    if csv is not None:
        write_results(Path(csv), results)
    return results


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
