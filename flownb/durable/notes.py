"""A journal's small facts by name, and its values that are too large for one row."""

from __future__ import annotations

import pickle
from typing import Any

from flownb.stores.database import Database, sealed
from flownb.stores.pickling import PROTOCOL

PIECE_BYTES = 1 << 24
_IN_PIECES = b"pieces "  # no pickle starts so


class Notes:
    """A journal of format 1 keeps none."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str, default: Any = None) -> Any:
        database = self._database
        query = "SELECT data FROM notes WHERE name = ?"
        rows = database.rows(query, name) if database.version > 1 else []
        return pickle.loads(database.unsealed(rows[0][0])) if rows else default

    def __setitem__(self, name: str, value: Any) -> None:
        if self._database.version > 1:
            data = sealed(pickle.dumps(value, PROTOCOL))
            self._database.write("REPLACE INTO notes VALUES (?, ?)", name, data)


def of_any_size(database: Database, data: bytes, attempt: int | None = None) -> bytes:
    """What to put in a row for a pickle of many items. Its pieces go with that *attempt*'s rows."""
    if len(data) <= PIECE_BYTES or database.version == 1:
        return sealed(data)
    rows = [
        database.write(
            "INSERT INTO pieces VALUES (?, ?)", attempt, sealed(data[at : at + PIECE_BYTES])
        )
        for at in range(0, len(data), PIECE_BYTES)
    ]
    return sealed(_IN_PIECES + b" ".join(b"%d" % row for row in rows))


def whole(database: Database, stored: Any) -> bytes:
    if not (data := database.unsealed(stored)).startswith(_IN_PIECES):
        return data
    query = "SELECT data FROM pieces WHERE rowid = ?"
    pieces = (database.rows(query, int(row)) or [[None]] for row in data.split()[1:])
    return b"".join(database.unsealed(piece[0][0]) for piece in pieces)
