"""The keys of ``once=``, which last across the durable runs of a flow."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, MutableMapping
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from flownb.durable.database import Database, JournalError, file_name_for, home, sealed
from flownb.durable.digests import digest_of
from flownb.durable.pickling import Pickles
from flownb.engine import DROP, NOTHING, Emit
from flownb.errors import FlowError

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS once (step TEXT, key BLOB, data BLOB, PRIMARY KEY (step, key))",
)
_MARKERS = {marker.port: marker for marker in (DROP, NOTHING)}


def _path_for(flow_name: str) -> Path:
    return home() / "once" / f"{file_name_for(flow_name)}.sqlite"


def open_keys(flow_name: str) -> Database:
    return Database(_path_for(flow_name), _SCHEMA)


def forget_once(flow_name: str, step: str | None = None) -> int:
    """Forget the ``once=`` keys of a flow, or of one of its steps. Gives how many there were."""
    if not _path_for(flow_name).exists():
        return 0
    try:
        with open_keys(flow_name) as database:
            database.write("DELETE FROM once WHERE step = coalesce(?, step)", step)
            return int(database.rows("SELECT changes()")[0][0])
    except JournalError as error:
        raise FlowError(str(error)) from None


def _plain(key: Any) -> Any:
    """Keys that are equal, such as 1, 1.0 and NumPy's 1, are one key."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, tuple):
        return tuple(map(_plain, key))
    if isinstance(key, frozenset):
        return frozenset(map(_plain, key))
    if isinstance(key, datetime):  # as a list, which no other key can be
        return [(key.astimezone(UTC) if key.tzinfo else key).isoformat()]
    if isinstance(key, numbers.Integral):
        return int(key)
    if isinstance(key, numbers.Real | Decimal) and math.isfinite(number := float(key)):
        if number == key:
            return int(number) if number.is_integer() else number
        if isinstance(key, Decimal):
            return int(key) if key == int(key) else list(key.as_integer_ratio())
    return key


class StoredResults(MutableMapping[Any, tuple[list[Emit], Any]]):
    """One step's. Only a digest of each key is kept, so the keys cannot be listed."""

    def __init__(self, database: Database, pickles: Pickles, step: str) -> None:
        self._database, self._pickles, self._step = database, pickles, step

    def __getitem__(self, key: Any) -> tuple[list[Emit], Any]:
        rows = self._database.rows(
            "SELECT data FROM once WHERE step = ? AND key = ?", self._step, digest_of(_plain(key))
        )
        if not rows:
            raise KeyError(key)
        emitted, port, value = self._pickles.loads(self._database.unsealed(rows[0][0]))
        result = value if port is None else _MARKERS.get(port) or Emit(port, value)
        return [Emit(*entry) for entry in emitted], result

    def __setitem__(self, key: Any, outcome: tuple[list[Emit], Any]) -> None:
        emitted, result = outcome
        ending = (result.port, result.value) if type(result) is Emit else (None, result)
        data = self._pickles.dumps(([(entry.port, entry.value) for entry in emitted], *ending))
        self._database.write(
            "REPLACE INTO once VALUES (?, ?, ?)", self._step, digest_of(_plain(key)), sealed(data)
        )

    def __delitem__(self, key: Any) -> None:
        raise TypeError("forget_once forgets stored keys")

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("stored keys cannot be listed")

    def __len__(self) -> int:
        return int(
            self._database.rows("SELECT count(*) FROM once WHERE step = ?", self._step)[0][0]
        )
