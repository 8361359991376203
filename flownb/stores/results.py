"""The cache's file. Each folder has one, which any number of runs and processes share."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest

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
    mend="Its good results are still used. `%flow cache clear NAME` starts it afresh.",
)
OPEN_FILES = 4
AHEAD_BYTES = 1 << 18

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
    """Each method raises StoreError if the file cannot be used."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.path = folder, path_for(folder)
        self._database = Database(self.path, CACHE, creates=True)
        self._inode = self.path.stat().st_ino
        self.turns = Turns.of(self.path)
        if self._database.rows("SELECT path FROM folder") != [(os.fsencode(folder),)]:
            self._database.write("REPLACE INTO folder VALUES (1, ?)", os.fsencode(folder))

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
        rows = self._database.rows("SELECT rowid, data FROM results WHERE key = ?", short(key))
        return rows[0] if rows else None

    def after(self, row: int, count: int) -> list[tuple[int, tuple[int, bytes]]]:
        """The short keys of the small results that were stored next, each as ``find`` has it."""
        query = (
            "SELECT key, rowid, data FROM results WHERE rowid BETWEEN ? AND ? AND length(data) < ?"
        )
        rows = self._database.rows(query, row + 1, row + count, AHEAD_BYTES * 4 // count)
        return [(key, (row, data)) for key, row, data in rows]

    @staticmethod
    def unsealed(key: bytes, stored: Any) -> bytes | None:
        """None if it is damaged, or another key's."""
        data = stored[8:] if type(stored) is bytes else b""
        return data if data and xxh3_64_digest(key + data) == stored[:8] else None

    def store(self, key: bytes, version: int, data: bytes) -> None:
        sealed = xxh3_64_digest(key + data) + data
        self._database.write("REPLACE INTO results VALUES (?, ?, ?)", short(key), version, sealed)

    def note_use(self, flow: str, step: str, use: Use) -> None:
        row = flow, step, use.version, time.time(), json.dumps(use.about)
        self._database.write("REPLACE INTO uses VALUES (?, ?, ?, ?, ?)", *row)

    def uses(self, flow: str, step: str, version: int) -> list[Use]:
        """Those of that version or of a step of that name, the likeliest to be meant first."""
        query = (
            "SELECT version, about FROM uses WHERE step = ? OR version = ? "
            "ORDER BY version = ? DESC, flow = ? DESC, time DESC"
        )
        found = []
        for each, about in self._database.rows(query, step, version, version, flow):
            with contextlib.suppress(ValueError, TypeError):
                found.append(Use(each, dict(json.loads(about))))
        return found

    def note_failed(self, flow: str, keys: Iterable[tuple[str, bytes]]) -> None:
        """In place of those of the flow's run before."""
        rows = [(flow, step, short(key)) for step, key in keys]
        if rows or self._database.rows("SELECT 1 FROM failed WHERE flow = ? LIMIT 1", flow):
            with self._database.transaction():
                self._database.write("DELETE FROM failed WHERE flow = ?", flow)
                for row in rows:
                    self._database.write("INSERT INTO failed VALUES (?, ?, ?)", *row)

    def listing(self) -> list[tuple[str, str, int, int, float]]:
        """Each flow and step, with the number and the bytes of its results, and its last use."""
        return self._database.rows(
            "SELECT flow, step, sum(entries), sum(bytes), max(time) FROM uses JOIN "
            "(SELECT version, count(*) AS entries, sum(length(data)) AS bytes FROM results "
            "GROUP BY version) USING (version) GROUP BY flow, step ORDER BY 5 DESC"
        )

    def clear(self, flow: str, step: str | None, *, failed: bool) -> int:
        """Gives how many results it has forgotten."""
        database, own = self._database, "WHERE flow = ? AND step = coalesce(?, step)"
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


def set_aside(folder: Path) -> Path:
    """Move a damaged file out of the way, and give its new path."""
    path = path_for(folder)
    aside = path.with_name(f"{path.stem}-{time.time_ns()}.damaged")
    with _opening:
        _open.pop((path, os.getpid()), None)
        for end in ("-wal", "-shm", ""):
            with contextlib.suppress(OSError):
                Path(f"{path}{end}").rename(f"{aside}{end}")
    return aside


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
