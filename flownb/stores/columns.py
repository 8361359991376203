"""Which columns a flow's ``table()`` has added, so that it knows them when the table comes back."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from flownb.errors import say
from flownb.graph.model import Graph
from flownb.stores.database import Database, Kind, StoreError, home

_KIND = Kind(
    "list of added columns",
    1,
    [
        "CREATE TABLE added (folder TEXT, flow TEXT, steps TEXT, name TEXT, "
        "PRIMARY KEY (folder, flow, steps, name))"
    ],
    mend="Delete it.",
)


class AddedColumns:
    """They stay a flow's own while it has the steps that made them, and perhaps more.

    A flow with no *name* is known by its steps' arguments too.
    """

    def __init__(self, name: str | None, folder: Path, graph: Graph) -> None:
        self._owner = ascii(str(folder)), ascii(name)
        self._steps = {
            step.callee if name else f"{step.callee}({step.arguments})"
            for step in graph.steps.values()
            if step.role == "step" and step.callee not in ("where", "debug")
        }
        self._path = home() / "columns.sqlite"

    def known(self) -> list[str]:
        if not self._path.exists():
            return []
        query = "SELECT steps, name FROM added WHERE folder = ? AND flow = ?"
        try:
            with Database(self._path, _KIND, creates=True) as database:
                rows = database.rows(query, *self._owner)
        except StoreError as error:
            say(f"The columns that table() has added count as the rows' own: {error}")
            return []
        return [json.loads(name) for steps, name in rows if self._steps >= {*json.loads(steps)}]

    def note(self, names: Iterable[object]) -> None:
        steps = json.dumps(sorted(self._steps))
        try:
            with Database(self._path, _KIND, creates=True) as database, database.transaction():
                for name in names:
                    if isinstance(name, str):
                        statement = "INSERT OR IGNORE INTO added VALUES (?, ?, ?, ?)"
                        database.write(statement, *self._owner, steps, json.dumps(name))
        except StoreError as error:
            say(f"The columns that table() adds will not be known for its own: {error}")
