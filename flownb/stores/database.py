"""SQLite files that only their owner can read, and what to say when one cannot be used."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import platformdirs
import xxhash

BUSY_SECONDS = 30
_CHECKSUM_BYTES = 8
Fill = Callable[["Database"], None] | None


class Kind(NamedTuple):
    """A kind of file. One of an older format stays that, unless it *is_upgraded* by the schema."""

    noun: str
    format: int
    schema: Sequence[str]
    is_upgraded: bool = False
    page_bytes: int = 4096
    checkpoint_pages: int = 1000
    mend: str = "It is left as it is: put a good copy back, or delete it and run the flow afresh."


class StoreError(BaseException):
    """A file cannot be read or written. It is no Exception, so no step takes it for its own."""

    is_damage = False


def home() -> Path:
    chosen = os.environ.get("FLOWNB_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("flownb")


def file_name_for(flow_name: str) -> str:
    """A flow's name may be any text, and some disks ignore case."""
    return xxhash.xxh3_64_hexdigest(flow_name.encode(errors="replace"))


def code_of(error: Exception) -> int:
    """SQLite's primary result code, which is the low byte of the extended one that Python gives."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def explained(error: Exception, path: Path, kind: Kind) -> StoreError:
    code = code_of(error)
    if code == sqlite3.SQLITE_TOOBIG or isinstance(error, OverflowError):
        return StoreError(f"a value is too large for the {kind.noun} {path}: the limit is 1 GB.")
    is_garbled = isinstance(error, UnicodeDecodeError) or "decode to UTF-8" in str(error)
    if is_garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
        return damaged(path, kind, str(error)[:200])
    return StoreError(
        f"the {kind.noun} {path} cannot be used ({getattr(error, 'strerror', None) or error}). If "
        "its disk is full, make room; nothing that was stored is lost. FLOWNB_HOME chooses the "
        "folder."
    )


def damaged(path: Path, kind: Kind, detail: str) -> StoreError:
    error = StoreError(f"the {kind.noun} {path} is damaged ({detail}). {kind.mend}")
    error.is_damage = True
    return error


def create_private(path: Path) -> None:
    """Make an empty file, if there is none, and the folders for it."""
    for folder in reversed(path.parents[: len(path.relative_to(home()).parts)]):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    # Never open one that exists: closing it would drop this process's locks on it.
    with contextlib.suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def connect(path: Path, busy_seconds: float) -> sqlite3.Connection:
    address = f"{path.as_uri()}?mode=rw"
    return sqlite3.connect(
        address, timeout=busy_seconds, isolation_level=None, check_same_thread=False, uri=True
    )


def sealed(data: bytes) -> bytes:
    """*data* with a checksum, since SQLite does not notice a changed byte inside a value."""
    return xxhash.xxh3_64_digest(data) + data


class Database:
    """One connection, for any thread. A write has reached the system when its call returns."""

    def __init__(self, path: Path, kind: Kind, *, creates: bool = False, fill: Fill = None) -> None:
        """If it *creates* the tables, it calls *fill* in the same transaction."""
        self.path, self._kind = path, kind
        self._lock = threading.RLock()
        try:
            if creates:
                create_private(path)
            self._check_owner()
            self._connection = connect(path, BUSY_SECONDS)
        except (OSError, sqlite3.Error) as error:
            raise explained(error, path, kind) from None
        self._execute = self._connection.cursor().execute
        try:
            self._set_up(creates, fill)
        except BaseException:
            self.close()
            raise

    def _check_owner(self) -> None:
        # Loading a pickle runs code, so it must be the user's own.
        if os.name == "posix" and self.path.stat().st_uid != os.geteuid():
            raise StoreError(f"the {self._kind.noun} {self.path} belongs to another user.")

    def _set_up(self, creates: bool, fill: Fill) -> None:
        kind = self._kind
        ((self.version,),) = self.rows("PRAGMA user_version")
        if self.version > kind.format:
            raise StoreError(
                f"the {kind.noun} {self.path} has format {self.version}, and this flownb reads up "
                f"to format {kind.format}. Upgrade flownb."
            )
        if creates and not self.version:
            self.rows("PRAGMA synchronous = OFF")  # there is nothing to lose yet
            self.rows(f"PRAGMA page_size = {kind.page_bytes}")
            self._use_a_log()
        if creates and self.version < (kind.format if kind.is_upgraded else 1):
            with self.transaction():
                for statement in (*kind.schema, f"PRAGMA user_version = {kind.format}"):
                    self.write(statement)
                if fill is not None:
                    fill(self)
            self.version = kind.format
        self.rows("PRAGMA synchronous = NORMAL")
        self.rows(f"PRAGMA wal_autocheckpoint = {kind.checkpoint_pages}")

    def _use_a_log(self) -> None:
        """SQLite does not wait here for another process that is making the same file."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.Error as error:
                if code_of(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise explained(error, self.path, self._kind) from None
                time.sleep(0.005)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def rows(self, query: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._execute(query, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise explained(error, self.path, self._kind) from None

    def write(self, statement: str, *values: Any) -> int:
        """Gives the id of the row that an INSERT made."""
        try:
            with self._lock:
                return self._execute(statement, values).lastrowid or 0
        except (sqlite3.Error, OverflowError, UnicodeDecodeError) as error:  # a value over 2 GiB
            raise explained(error, self.path, self._kind) from None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            self.write("BEGIN IMMEDIATE")
            try:
                yield
                self.write("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.write("ROLLBACK")

    def unsealed(self, value: Any) -> bytes:
        data = value[_CHECKSUM_BYTES:] if isinstance(value, bytes) else b""
        if not data or xxhash.xxh3_64_digest(data) != value[:_CHECKSUM_BYTES]:
            raise self.damaged("a stored value does not match its checksum")
        return data

    def damaged(self, detail: str) -> StoreError:
        return damaged(self.path, self._kind, detail)

    def copy_to(self, path: Path) -> None:
        """The copy appears whole, and never in the place of a file that is there."""
        draft = path.with_suffix(f".{os.getpid()}.draft")
        create_private(draft)
        try:
            self.write("VACUUM INTO ?", str(draft))
            with Database(draft, self._kind) as copy:
                copy._use_a_log()
            os.link(draft, path)
        finally:
            draft.unlink()

    def close(self) -> None:
        with self._lock:
            self._connection.close()
