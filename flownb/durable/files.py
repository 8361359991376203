"""Where each run's journal is, what tables it has, and who may write to it."""

from __future__ import annotations

import contextlib
import os
import re
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flownb.stores.database import (
    Database,
    Kind,
    StoreError,
    code_of,
    connect,
    create_private,
    explained,
    file_name_for,
    home,
)

_SCHEMA = (
    """CREATE TABLE run (
        flow TEXT, status TEXT, attempt INTEGER, item_limit INTEGER, counts TEXT, text TEXT,
        shape BLOB, message BLOB, entry TEXT, folder BLOB)""",
    # Only a resume looks anything up, so the first one makes the index of keys.
    "CREATE TABLE steps (key BLOB, data BLOB)",
    "CREATE TABLE groups (port TEXT, members BLOB)",
    "CREATE TABLE states (step TEXT PRIMARY KEY, data BLOB)",
    # The last four are for the items of outermost loops: which run of a loop, where, and what.
    """CREATE TABLE fates (
        attempt INTEGER, status INTEGER, items INTEGER, data BLOB,
        loop INTEGER, place INTEGER, name BLOB, print INTEGER)""",
    "CREATE TABLE edits (name BLOB PRIMARY KEY, left_as INTEGER, came BLOB)",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, data BLOB)",
    "CREATE TABLE pieces (attempt INTEGER, data BLOB)",
)
JOURNAL = Kind("journal", 2, _SCHEMA)
# A process that only looks at the lock holds it for a moment.
LOCK_WAIT_SECONDS = 0.25
_NAME = re.compile(r"(\d+)-([0-9a-f]+)\.sqlite")


class Heading(NamedTuple):
    flow: str
    status: str
    attempt: int
    limit: int | None
    counts: str | None
    text: str


def heading_of(database: Database) -> Heading:
    rows = database.rows("SELECT flow, status, attempt, item_limit, counts, text FROM run")
    if not rows:
        raise database.damaged("it names no run")
    return Heading(*rows[0])


def belongs_to(database: Database, folder: Path) -> bool:
    """A journal of format 1 has no folder, and matches any."""
    return database.version < 2 or database.rows("SELECT folder FROM run") == [
        (os.fsencode(folder),)
    ]


@dataclass(frozen=True, order=True)
class RunFile:
    """Its name says when it started and which run it is, so even a damaged one can be found."""

    started_ns: int
    run_id: str
    path: Path

    @classmethod
    def new(cls, flow_name: str) -> RunFile:
        started, run_id = time.time_ns(), os.urandom(8).hex()
        folder = home() / "runs" / file_name_for(flow_name)
        return cls(started, run_id, folder / f"{started}-{run_id}.sqlite")

    def open(self) -> Database:
        return Database(self.path, JOURNAL)

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    def lock(self) -> sqlite3.Connection:
        """Held until it is closed, or its process dies. A forked child does not inherit it."""
        try:
            create_private(self.lock_path)
            with contextlib.ExitStack() as on_failure:
                lock = connect(self.lock_path, LOCK_WAIT_SECONDS)
                on_failure.callback(lock.close)
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
                on_failure.pop_all()
        except (OSError, sqlite3.Error) as error:
            if _is_busy(error):
                raise StoreError(
                    f"the run {self.run_id} is still going, in this process or another. Wait for "
                    "it to end, or stop it."
                ) from None
            raise explained(error, self.path, JOURNAL) from None
        return lock

    def is_locked(self) -> bool:
        try:
            with contextlib.closing(connect(self.lock_path, 0)) as probe:
                probe.execute("PRAGMA user_version")
        except sqlite3.Error as error:
            return _is_busy(error)
        return False

    def status(self, heading: Heading) -> str:
        return "killed" if heading.status == "running" and not self.is_locked() else heading.status

    def parts(self) -> list[Path]:
        """The journal, with the files that SQLite keeps beside it."""
        paths = (self.path.with_name(self.path.name + end) for end in ("", "-wal", "-shm"))
        return [path for path in paths if path.exists()]

    def delete(self) -> None:
        with contextlib.closing(self.lock()):
            for path in self.parts():
                path.unlink(missing_ok=True)
        self.lock_path.unlink(missing_ok=True)


def _is_busy(error: Exception) -> bool:
    return code_of(error) == sqlite3.SQLITE_BUSY


def run_files(flow_name: str | None = None) -> list[RunFile]:
    """The latest first."""
    folder = "*" if flow_name is None else file_name_for(flow_name)
    found = ((_NAME.fullmatch(path.name), path) for path in home().glob(f"runs/{folder}/*.sqlite"))
    return sorted((RunFile(int(m[1]), m[2], path) for m, path in found if m), reverse=True)


def find(prefix: str) -> RunFile:
    matches = [file for file in run_files() if prefix and file.run_id.startswith(prefix)]
    if not matches:
        raise StoreError(
            f"there is no stored run {prefix!r} in {home()}. `%flow runs` or `flownb runs` lists "
            "those that there are."
        )
    if len(matches) > 1:
        listed = ", ".join(file.run_id for file in matches[:5])
        raise StoreError(f"{prefix!r} starts more than one run's id ({listed}). Give more of it.")
    return matches[0]
