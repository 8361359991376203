"""The keys of ``once=``, which last across the durable runs of a flow in a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import xxhash

from flownb.stores.database import Database, Kind, file_name_for, home, sealed
from flownb.stores.folders import is_gone

KEYS = Kind(
    "store of keys",
    2,
    [
        # Format 1 had only this table. Its keys have no folder, and so are those of any.
        "CREATE TABLE IF NOT EXISTS once (step TEXT, key BLOB, data BLOB, PRIMARY KEY (step, key))",
        "CREATE TABLE IF NOT EXISTS places (id INTEGER PRIMARY KEY, step TEXT, folder BLOB, "
        "UNIQUE (step, folder))",
        "CREATE TABLE IF NOT EXISTS keys (place INTEGER, key BLOB, script BLOB, made_by BLOB, "
        "data BLOB, PRIMARY KEY (place, key, script))",
    ],
    is_upgraded=True,
)
_OF_SCRIPT = "script = coalesce(?, script)"


class Found(NamedTuple):
    data: bytes
    made_by: bytes | None  # None for a key of format 1


def path_for(flow_name: str) -> Path:
    return home() / "once" / f"{file_name_for(flow_name)}.sqlite"


def open_keys(flow_name: str) -> Database:
    return Database(path_for(flow_name), KEYS, creates=True)


class StepKeys:
    """One step's. A flow with no name has those of its *script* alone; others give None."""

    def __init__(self, database: Database, step: str, folder: Path, script: str | None) -> None:
        self._database, self._step = database, step
        self._script = None if script is None else os.fsencode(script)
        if folder not in (places := _places(database, step)):
            query = "INSERT OR IGNORE INTO places (step, folder) VALUES (?, ?)"
            database.write(query, step, os.fsencode(folder))
            places = _places(database, step)
        self._place = places.pop(folder)
        self.taken_over = [each for each in places if is_gone(each) and self._take(places[each])]

    def _take(self, place: int) -> bool:
        with self._database.transaction():
            query = f"UPDATE OR IGNORE keys SET place = ? WHERE place = ? AND {_OF_SCRIPT}"
            self._database.write(query, self._place, place, self._script)
            return bool(self._database.rows("SELECT changes()")[0][0])

    def scoped(self, key: bytes) -> bytes:
        """Differs from that of the same key in any other step, folder or script of the store."""
        return xxhash.xxh3_128_digest(b"%d %b %b" % (self._place, self._script or b"", key))

    def find(self, key: bytes) -> Found | None:
        database = self._database
        rows = database.rows(
            f"SELECT data, made_by FROM keys WHERE place = ? AND key = ? AND {_OF_SCRIPT} "
            "UNION ALL SELECT data, NULL FROM once WHERE step = ? AND key = ? LIMIT 1",
            *(self._place, key, self._script, self._step, key),
        )
        return Found(database.unsealed(rows[0][0]), rows[0][1]) if rows else None

    def store(self, key: bytes, made_by: bytes, data: bytes) -> None:
        row = self._place, key, self._script or b"", made_by, sealed(data)
        self._database.write("REPLACE INTO keys VALUES (?, ?, ?, ?, ?)", *row)


def _places(database: Database, step: str | None) -> dict[Path, int]:
    rows = database.rows("SELECT folder, id FROM places WHERE step = ?", step)
    return {Path(os.fsdecode(folder)): place for folder, place in rows}


def forget(flow_name: str, folder: Path, step: str | None) -> int:
    """The keys that a flow of that name in *folder* would find. Gives how many there were."""
    if not path_for(flow_name).exists():
        return 0
    with open_keys(flow_name) as database, database.transaction():
        ((before,),) = database.rows("SELECT total_changes()")
        database.write("DELETE FROM once WHERE step = coalesce(?, step)", step)
        query = "SELECT id, folder FROM places WHERE step = coalesce(?, step)"
        for place, stored in database.rows(query, step):
            if (own := Path(os.fsdecode(stored))) == folder or is_gone(own):
                database.write("DELETE FROM keys WHERE place = ?", place)
        return int(database.rows("SELECT total_changes()")[0][0] - before)
