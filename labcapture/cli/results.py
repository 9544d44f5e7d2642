"""`labcapture results`."""

from pathlib import Path
from typing import Annotated

import typer

import labcapture.api as lc
from labcapture.cli.options import Overwrite
from labcapture_hardware.base.progress import Progress

_CUT_TO = {"note": 30, "design": 24, "findings": 60}  # characters; the CSV has them whole


class _Notes(Progress):
    """A progress bar would take longer to import than the table takes to read."""

    def note(self, text: str) -> None:
        typer.echo(text, err=True)


def results(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="[FOLDER]", help="Where to search. Default: the working folder.")
    ] = None,
    sort: Annotated[str, typer.Option(metavar="COLUMN", help="Newest, highest or worst first; text A to Z.")] = "date",
    reverse: Annotated[bool, typer.Option("--reverse", help="Sort the other way.")] = False,
    containing: Annotated[str, typer.Option(metavar="WORDS", help="Only the rows with all of these words.")] = "",
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table to this file.")] = None,
    overlay: Annotated[
        list[Path] | None,
        typer.Option(metavar="RESULT ...", help="Overlay these results' distributions and PSFs, in a report."),
    ] = None,
    out: Annotated[Path | None, typer.Option("--out", help="Where to write the overlay.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """List every result in a folder with its scores and findings, or overlay several."""
    folders = folders or []
    if bool(overlay) != bool(out):
        raise lc.InputError("--overlay and --out go together.", "Give the results, and a folder for the report.")
    if overlay and out:
        if csv:
            raise lc.InputError("--csv does not go with --overlay.", "The overlay's folder gets results.csv.")
        with lc.terminal() as progress:
            made = lc.overlay_results(_overlaid(overlay, folders), out, overwrite=overwrite, progress=progress)
        _print_table([layer.result for layer in made.layers])
        print(*made.findings, f"Report: {made.report}", sep="\n")
        return
    if len(folders) > 1:
        raise lc.InputError("Only one folder can be listed.", "Give the folder that holds them all.")
    folder = folders[0] if folders else Path()
    found = lc.list_results(
        folder, sort=sort, reverse=reverse, containing=containing, csv=csv, overwrite=overwrite, progress=_Notes()
    )
    _print_table(found)
    print(f"{len(found):,} result{'s' * (len(found) != 1)} in {folder.resolve()}.{f' Wrote {csv}.' if csv else ''}")


def _overlaid(named: list[Path], others: list[Path]) -> list[Path]:
    """`--overlay a b c` arrives as one option and two arguments. One that holds all the others is FOLDER."""
    from labcapture.results.find import look_at

    if others and look_at(others[0]).kind in (None, "campaign", "study"):
        folder, paths = others[0], [*named, *others[1:]]
        inside = [folder / path if (folder / path).is_dir() else path for path in paths]
        if all(path.resolve().is_relative_to(folder.resolve()) for path in inside):
            return inside
    return [*named, *others]


def _print_table(found: "list[lc.Result]") -> None:
    from labcapture.results.arrange import filled_columns
    from labcapture.results.row import SCORES

    columns = []
    for name in filled_columns(found):
        most = _CUT_TO.get(name, 1000)
        texts = [name, *(result.text(name) for result in found)]
        texts = [text if len(text) <= most else f"{text[: most - 3]}..." for text in texts]
        width = max(map(len, texts))
        columns.append([text.rjust(width) if name in SCORES else text.ljust(width) for text in texts])
    print("".join(f"{'  '.join(cells).rstrip()}\n" for cells in zip(*columns, strict=True)), end="")
