"""Users' ids and labels as names of files and folders."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # device names on Windows
_MAX_NAME_BYTES = 120


def file_names(texts: Iterable[str], reserved: Iterable[str] = (), max_bytes: int = _MAX_NAME_BYTES) -> Iterator[str]:
    """Each text, or a substitute if it is not a valid and unique file name on every file system."""
    taken = set(reserved)
    for name in texts:
        safe = _UNSAFE.sub("_", name).encode()[:max_bytes].decode(errors="ignore")
        if safe != name or _RESERVED.fullmatch(safe) or _folded(safe) in taken:
            safe = f"{safe.replace('.', '_')}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        taken.add(_folded(safe))
        yield safe


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
