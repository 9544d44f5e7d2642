"""The run's SQLite index. A frame belongs to the run only if the index lists it."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from labcapture_hardware.base.errors import LabError


class Block(NamedTuple):
    number: int
    file_bytes: int
    sha256: str  # of its pages' pixels


class Capture(NamedTuple):
    """One proved frame."""

    image: int  # its row in the source set when the run began
    id: str
    block: int
    page: int
    frames_summed: int
    retakes: int
    frame_id: int
    time_s: float  # since the run began, without the breaks between capture sessions
    residual: float  # RMS difference from its prediction, as a fraction of white
    blend: float  # largest fraction of a neighbouring image
    light: float = 1.0  # relative to the start of the run
    black_dn: float = 0.0  # above the dark frame
    shift_x_px: float = 0.0
    shift_y_px: float = 0.0
    evidence: str = ""  # "content", "markers", "repeat" or "order"; version 1 does not record it


class Missing(NamedTuple):
    image: int
    reason: str


class Check(NamedTuple):
    """The measurements from one group of black, white and test frames."""

    time_s: float
    light: float
    black_dn: float
    shift_x_px: float
    shift_y_px: float


class Repeat(NamedTuple):
    """Two captures of one image, compared."""

    image: int
    ssim: float
    rmse: float


class Event(NamedTuple):
    time_s: float
    when: str  # local date and time
    kind: str
    text: str

    @classmethod
    def now(cls, time_s: float, kind: str, text: str) -> "Event":
        return cls(time_s, datetime.now().astimezone().isoformat(" ", "seconds"), kind, text)


_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE blocks (number INTEGER PRIMARY KEY, file_bytes INTEGER, sha256 TEXT);
CREATE TABLE captures (
    image INTEGER PRIMARY KEY, id TEXT, block INTEGER, page INTEGER, frames_summed INTEGER, retakes INTEGER,
    frame_id INTEGER, time_s REAL, residual REAL, blend REAL, light REAL, black_dn REAL,
    shift_x_px REAL, shift_y_px REAL, evidence TEXT);
CREATE INDEX captures_by_block ON captures (block, page);
CREATE TABLE missing (image INTEGER PRIMARY KEY, reason TEXT);
CREATE TABLE checks (time_s REAL, light REAL, black_dn REAL, shift_x_px REAL, shift_y_px REAL);
CREATE TABLE repeats (image INTEGER, ssim REAL, rmse REAL);
CREATE TABLE events (time_s REAL, "when" TEXT, kind TEXT, text TEXT);
"""
Row = Block | Capture | Missing | Check | Repeat | Event
_TABLES = {
    Block: "blocks",
    Capture: "captures",
    Missing: "missing",
    Check: "checks",
    Repeat: "repeats",
    Event: "events",
}


class DamagedRun(LabError):
    def __init__(self, cause: str, run: Path) -> None:
        super().__init__(cause, f"To keep all intact blocks, run `labcapture recover {run}` in a terminal.")


class Index:
    """Safe to share between threads."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self._path = path
        self._lock = threading.RLock()
        if not create and not path.is_file():
            raise DamagedRun(f"The index {path} is missing.", path.parent)
        try:
            self._connection = _connect(path, create)
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error
        try:
            with self._transaction() as connection:
                connection.execute("PRAGMA synchronous = FULL")
                if create:
                    connection.executescript(_SCHEMA)
                elif self.value("PRAGMA quick_check") != "ok" or self.value("SELECT count(*) FROM sqlite_master") < 6:
                    raise sqlite3.DatabaseError("its tables are incomplete")
        except LabError:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def add(self, rows: Iterable[Row]) -> None:
        """Add all of the rows, or none."""
        with self._transaction() as connection:
            for row in rows:
                verb = "REPLACE" if isinstance(row, Missing) else "INSERT"
                connection.execute(f"{verb} INTO {_TABLES[type(row)]} VALUES ({','.join('?' * len(row))})", row)
            # With IN, SQLite would scan all captures at every block.
            connection.execute("DELETE FROM missing WHERE EXISTS (SELECT 1 FROM captures WHERE image = missing.image)")

    def upgrade(self) -> None:
        """Add the column that version 1 lacks."""
        if not self._has_evidence():
            self._rows("ALTER TABLE captures ADD COLUMN evidence TEXT DEFAULT ''")

    def evidence(self) -> dict[str, int]:
        """The number of proved images with each kind of evidence."""
        column = "evidence" if self._has_evidence() else "''"
        return dict(self._rows(f"SELECT {column} AS kind, count(*) FROM captures GROUP BY kind"))

    def blocks(self) -> list[Block]:
        return [Block(*row) for row in self._rows("SELECT * FROM blocks ORDER BY number")]

    def captures(self, block: int) -> list[Capture]:
        return [Capture(*row) for row in self._rows("SELECT * FROM captures WHERE block = ? ORDER BY page", block)]

    def worst_captures(self, count: int) -> list[Capture]:
        return [Capture(*row) for row in self._rows("SELECT * FROM captures ORDER BY residual DESC LIMIT ?", count)]

    def proved_images(self) -> list[int]:
        return [image for (image,) in self._rows("SELECT image FROM captures ORDER BY image")]

    def proved_ids(self) -> dict[int, str]:
        return dict(self._rows("SELECT image, id FROM captures ORDER BY image"))

    def missing(self) -> list[Missing]:
        return [Missing(*row) for row in self._rows("SELECT * FROM missing ORDER BY image")]

    def checks(self) -> list[Check]:
        return [Check(*row) for row in self._rows("SELECT * FROM checks ORDER BY time_s")]

    def repeats(self) -> list[Repeat]:
        return [Repeat(*row) for row in self._rows("SELECT * FROM repeats")]

    def events(self) -> list[Event]:
        return [Event(*row) for row in self._rows("SELECT * FROM events ORDER BY rowid")]

    def value(self, query: str) -> Any:
        return self._rows(query)[0][0]

    def _has_evidence(self) -> bool:
        return bool(self._rows("SELECT 1 FROM pragma_table_info('captures') WHERE name = 'evidence'"))

    def _rows(self, query: str, *parameters: int) -> list[Any]:
        with self._transaction() as connection:
            return connection.execute(query, parameters).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._connection:
                yield self._connection
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.DatabaseError) -> LabError:
        if _is_no_access(error) or getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            cause = f"Cannot use the index {self._path}: {error}."
            return LabError(cause, "Check the disk's free space and the folder's permissions.")
        return DamagedRun(f"The index {self._path} is damaged: {error}.", self._path.parent)


def _connect(path: Path, create: bool) -> sqlite3.Connection:
    """Even to read in WAL mode, SQLite writes a `-shm` file. Where it cannot, return a read-only copy in memory."""
    try:
        with ExitStack() as stack:
            connection = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False, timeout=30)))
            connection.execute("PRAGMA schema_version")
            stack.pop_all()
            return connection
    except sqlite3.OperationalError as error:
        if create or not _is_no_access(error):
            raise
    # A killed capture leaves committed rows in the `-wal` file, which `immutable` would ignore. In exclusive mode
    # SQLite reads them without a `-shm` file. The lock itself needs write access, so locking is turned off.
    log = path.with_name(f"{path.name}-wal")
    unlocked = "vfs=win32-none" if os.name == "nt" else "vfs=unix-none"
    how = unlocked if log.is_file() and log.stat().st_size else "immutable=1"
    copy = sqlite3.connect(":memory:", check_same_thread=False)
    with closing(sqlite3.connect(f"file:{quote(os.fsencode(path.resolve()))}?mode=ro&{how}", uri=True)) as stored:
        stored.execute("PRAGMA locking_mode = EXCLUSIVE")
        stored.backup(copy)
    copy.execute("PRAGMA query_only = ON")
    return copy


def _is_no_access(error: sqlite3.DatabaseError) -> bool:
    names = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")
    return getattr(error, "sqlite_errorname", "").startswith(names)
