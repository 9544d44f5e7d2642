"""A set's record without the folders of the lab's computer, whose names often include a user's."""

import re
from pathlib import Path, PureWindowsPath
from typing import Any

from labcapture.data.provenance import Provenance

_ROOT = r"/(?=[^\s/]+/|[^\s/][^/\n]*(?<!\s)(?!(?<=\d)/\d)/)"  # its first folder may have spaces; 5/10 is a fraction
_START = rf"(?<![\w/\\:.)%°])(?:[A-Za-z]:[\\/]|\\\\|(?:~|\.\.)[\\/]|{_ROOT})"  # a drive, a server or the root
_END = r" /|[,;] |\.\w{0,4} | \d+/\d"  # a folder's name may have spaces, but here the sentence continues
_FOLDERS = re.compile(rf"{_START}(?:[^\\/\s](?:(?!{_END})[^\\/\n:*?\"<>|])*[\\/]+)*")
_PATH_KEYS = ("run", "dataset", "source", "obscured", "like", "twin", "from")


def public_provenance(provenance: Provenance) -> Provenance:
    return Provenance.model_validate(_cleaned(provenance.model_dump()))


def without_folders(text: str) -> str:
    """Each path keeps only its last name."""
    home = str(Path.home())
    return _FOLDERS.sub("", re.sub(rf"{re.escape(home)}(?![\w-])", "~", text) if len(home) > 1 else text)


def _cleaned(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(one, name) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(one) for one in value]
    if isinstance(value, str):
        return PureWindowsPath(without_folders(value)).name if key in _PATH_KEYS else without_folders(value)
    return value
