"""`results`: the table of every result in a folder."""

from pathlib import Path

from labcapture.results.arrange import HIGHEST_FIRST, arrange, write_results
from labcapture.results.find import find_folders
from labcapture.results.read import read_result
from labcapture.results.row import COLUMNS, Result
from labcapture.runtime.results import refuse_existing_file
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.progress import Progress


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
