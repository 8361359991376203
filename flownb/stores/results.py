"""The cache's file. Each folder has one, which any number of runs and processes share."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_64_digest

from flownb.errors import counted, say
from flownb.stores.database import Database, Kind, StoreError, file_name_for, home
from flownb.stores.folders import is_gone
from flownb.stores.turns import Turns

CACHE = Kind(
    "cache",
    1,
    [
        "CREATE TABLE IF NOT EXISTS folder (id INTEGER PRIMARY KEY, path BLOB)",
        # A result's row has half its key. The checksum that starts its data is of all of it.
        "CREATE TABLE IF NOT EXISTS results (key INTEGER UNIQUE, version INTEGER, data BLOB)",
        "CREATE TABLE IF NOT EXISTS uses (flow TEXT, step TEXT, version INTEGER, time REAL, "
        "about TEXT, PRIMARY KEY (flow, step, version))",
        "CREATE TABLE IF NOT EXISTS failed (flow TEXT, step TEXT, key INTEGER)",
    ],
    # Each result is a commit, which writes whole pages, and each checkpoint waits for the disk.
    page_bytes=1024,
    checkpoint_pages=16_000,
    mend="Delete it, and the next run starts a new one.",
)
OPEN_FILES = 4
AHEAD_BYTES = 1 << 18
MOST_ERRORS_IN_A_ROW = 2000

T = TypeVar("T")
_open: dict[tuple[Path, int], Results] = {}
_opening = threading.Lock()


class Use(NamedTuple):
    """A step's last use of the results of one version of its function."""

    version: int
    about: Mapping[str, Any]


def short(key: bytes) -> int:
    return int.from_bytes(key[:8], signed=True)


def path_for(folder: Path) -> Path:
    return home() / "cache" / f"{file_name_for(str(folder))}.sqlite"


class Results:
    """Each method raises StoreError if the file cannot be used. Damage is mended when it shows."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.path = folder, path_for(folder)
        self._mending = threading.Lock()
        self._database: Database = None  # type: ignore[assignment]
        try:
            self._database = self._opened()
        except StoreError as error:
            self._mend(self._database, error)
        self.turns = Turns.of(self.path)
        self._mended(self._note_folder)

    def _opened(self) -> Database:
        database = Database(self.path, CACHE, creates=True)
        self._inode = self.path.stat().st_ino
        return database

    def _note_folder(self, database: Database) -> None:
        if database.rows("SELECT path FROM folder") != [(path := os.fsencode(self._folder),)]:
            database.write("REPLACE INTO folder VALUES (1, ?)", path)

    def _mended(self, action: Callable[..., T], *arguments: Any) -> T:
        try:
            return action(database := self._database, *arguments)
        except StoreError as error:
            self._mend(database, error)
        return action(self._database, *arguments)

    def _mend(self, old: Database | None, error: StoreError) -> None:
        """Move a damaged file aside, and go on with a new one that has all that can be read."""
        with self._mending:
            if old is not self._database:  # another thread has
                return
            if not error.is_damage:
                raise error
            if old is not None and not self._is_there():  # another process has
                self._database = self._opened()
                old.close()
                return
            aside = self.path.with_name(f"{self.path.stem}-{time.time_ns()}.damaged")
            for end in ("-wal", "-shm", ""):
                with contextlib.suppress(OSError):
                    Path(f"{self.path}{end}").rename(f"{aside}{end}")
            with (new := self._opened()).transaction():
                self._note_folder(new)
                for table in ("results", "uses", "failed"):
                    for row in _readable_rows(old, table) if old else ():
                        marks = ", ".join("?" * len(row))
                        new.write(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", *row)
            self._database = new
            ((count,),) = new.rows("SELECT count(*) FROM results")
            say(f"The damaged cache is now {aside}. A new one keeps {counted(count, 'result')}.")
            if old is not None:
                old.close()

    @classmethod
    def of(cls, folder: Path) -> Results:
        """It stays open for later runs, as opening it takes as long as a hundred hits."""
        with _opening:
            results = _open.pop(name := (path_for(folder), os.getpid()), None)
            _open[name] = results = results if results and results._is_there() else cls(folder)
            for oldest in list(_open)[:-OPEN_FILES]:
                del _open[oldest]
            return results

    def _is_there(self) -> bool:
        try:
            return self.path.stat().st_ino == self._inode
        except OSError:
            return False

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError):  # it was never opened
            self._database.close()

    def find(self, key: bytes) -> tuple[int, bytes] | None:
        """The row, and what ``unsealed`` takes."""
        rows = self._mended(
            Database.rows, "SELECT rowid, data FROM results WHERE key = ?", short(key)
        )
        return rows[0] if rows else None

    def after(self, row: int, count: int) -> dict[bytes, tuple[int, bytes]]:
        """The small results that were stored next, as ``find`` has them, by half their keys."""
        query = (
            "SELECT key, rowid, data FROM results WHERE rowid BETWEEN ? AND ? AND length(data) < ? "
            "AND typeof(key) = 'integer'"
        )
        rows = self._mended(Database.rows, query, row + 1, row + count, AHEAD_BYTES * 4 // count)
        return {key.to_bytes(8, signed=True): (row, data) for key, row, data in rows}

    @staticmethod
    def unsealed(key: bytes, stored: Any) -> bytes | None:
        """None if it is damaged, or another key's."""
        data = stored[8:] if type(stored) is bytes else b""
        return data if data and xxh3_64_digest(key + data) == stored[:8] else None

    def store(self, key: bytes, version: int, data: bytes) -> None:
        sealed = xxh3_64_digest(key + data) + data
        self._mended(
            Database.write, "REPLACE INTO results VALUES (?, ?, ?)", short(key), version, sealed
        )

    def note_use(self, flow: str, step: str, use: Use) -> None:
        row = flow, step, use.version, time.time(), json.dumps(use.about)
        self._mended(Database.write, "REPLACE INTO uses VALUES (?, ?, ?, ?, ?)", *row)

    def uses(self, flow: str, step: str, version: int) -> list[Use]:
        """Those of that version or of a step of that name, the likeliest to be meant first."""
        query = (
            "SELECT version, about FROM uses WHERE step = ? OR version = ? "
            "ORDER BY version = ? DESC, flow = ? DESC, time DESC"
        )
        found = []
        for each, about in self._mended(Database.rows, query, step, version, version, flow):
            with contextlib.suppress(ValueError, TypeError):
                found.append(Use(each, dict(json.loads(about))))
        return found

    def note_failed(self, flow: str, keys: Iterable[tuple[str, bytes]]) -> None:
        """In place of those of the flow's run before."""
        self._mended(_note_failed, flow, [(step, short(key)) for step, key in keys])

    def listing(self) -> list[tuple[str, str, int, int, float]]:
        """Each flow and step, with the number and the bytes of its results, and its last use."""
        return self._mended(
            Database.rows,
            "SELECT flow, step, sum(entries), sum(bytes), max(time) FROM uses JOIN "
            "(SELECT version, count(*) AS entries, sum(length(data)) AS bytes FROM results "
            "GROUP BY version) USING (version) GROUP BY flow, step ORDER BY 5 DESC",
        )

    def clear(self, flow: str, step: str | None, *, failed: bool) -> int:
        """Gives how many results it has forgotten."""
        return self._mended(_clear, flow, step, failed)


def _note_failed(database: Database, flow: str, keys: list[tuple[str, int]]) -> None:
    if keys or database.rows("SELECT 1 FROM failed WHERE flow = ? LIMIT 1", flow):
        with database.transaction():
            database.write("DELETE FROM failed WHERE flow = ?", flow)
            for row in keys:
                database.write("INSERT INTO failed VALUES (?, ?, ?)", flow, *row)


def _clear(database: Database, flow: str, step: str | None, failed: bool) -> int:
    own = "WHERE flow = ? AND step = coalesce(?, step)"
    versions = f"version IN (SELECT version FROM uses {own})"
    with database.transaction():
        which = f"key IN (SELECT key FROM failed {own})" if failed else versions
        database.write(f"DELETE FROM results WHERE {which}", flow, step)
        ((count,),) = database.rows("SELECT changes()")
        database.write(f"DELETE FROM failed {own}", flow, step)
        if not failed:
            database.write(f"DELETE FROM uses WHERE {versions}", flow, step)
    if count and not failed:
        with contextlib.suppress(StoreError):  # there is no room for it, or a run is going on
            database.write("VACUUM")
            database.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    return int(count)


def _readable_rows(database: Database, table: str) -> Iterator[list[Any]]:
    last = errors = 0
    while errors < MOST_ERRORS_IN_A_ROW:
        try:
            rows = database.rows(f"SELECT rowid, * FROM {table} WHERE rowid > ? LIMIT 1", last)
        except StoreError:
            errors += 1
            last += 1 + errors // 16
            continue
        if not rows:
            return
        row, *values = rows[0]
        last, errors = max(last + 1, row), 0
        yield values


def take_over(folder: Path, flow: str, steps: Iterable[str]) -> Path | None:
    """Give a folder that has no cache a copy of that of one that is gone, if it had these steps."""
    target = path_for(folder)
    for path in [] if target.exists() else sorted(target.parent.glob("*.sqlite")):
        with contextlib.suppress(StoreError, OSError), Database(path, CACHE) as old:
            folders = [Path(os.fsdecode(each)) for (each,) in old.rows("SELECT path FROM folder")]
            used = {step for (step,) in old.rows("SELECT step FROM uses WHERE flow = ?", flow)}
            if folders and is_gone(folders[0]) and not used.isdisjoint(steps):
                old.copy_to(target)
                return folders[0]
    return None
