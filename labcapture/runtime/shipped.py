"""Finding the sequence, bench, design, study and campaign files that come with labcapture."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel

from labcapture_hardware.base.errors import InputError

Kind = Literal["sequence", "bench", "design", "study", "campaign"]
S = TypeVar("S", bound=BaseModel)

_PACKAGE = Path(__file__).parents[1]
# The folder is inside the package in a wheel, and next to it in a checkout.
SHIPPED = _PACKAGE / "sequences" if (_PACKAGE / "sequences").is_dir() else _PACKAGE.parent / "sequences"
_FOLDERS: dict[Kind, str] = {
    "sequence": ".",
    "bench": "benches",
    "design": "designs",
    "study": "studies",
    "campaign": "campaigns",
}


def shipped_files(kind: Kind) -> dict[str, Path]:
    return {path.stem: path for path in sorted((SHIPPED / _FOLDERS[kind]).glob("*.yaml"))}


def find_file(kind: Kind, path_or_name: str | Path) -> Path:
    """Return the user's file if it exists, or else the shipped file of that name."""
    if Path(path_or_name).is_file():
        return Path(path_or_name)
    shipped = shipped_files(kind)
    if str(path_or_name) in shipped:
        return shipped[str(path_or_name)]
    raise InputError(f"There is no {kind} file {path_or_name}.", f"Give a path, or one of: {', '.join(shipped)}.")


def resolve_paths(settings: S, folder: Path, *keys: str) -> S:
    """Text that names no file in `folder` is left unchanged: it may be the name of a shipped file."""
    changes: dict[str, Path | str] = {}
    for key in keys:
        value = getattr(settings, key)
        if isinstance(value, Path):
            changes[key] = (folder / value).resolve()
        elif value and (folder / value).is_file():
            changes[key] = str((folder / value).resolve())
    return settings.model_copy(update=changes)
