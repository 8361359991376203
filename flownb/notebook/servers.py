"""A cell that makes a flow and calls ``serve()`` replaces its server, as ``--serve`` does.

Run again, it binds the names to a new flow, and the old one would serve on with no way to stop it.
That one goes on until the new one is about to start, so a slip in the cell takes nothing down.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from flownb.flow import Flow
from flownb.triggers.server import BEFORE_SERVING, Server


class ServersByCell:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._cell_of: WeakKeyDictionary[Server, str | None] = WeakKeyDictionary()
        self._running_cell: str | None = None
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)
        BEFORE_SERVING.append(lambda: self.stop_those_of(self._running_cell))

    def stop_those_of(self, cell: str | None) -> None:
        for server, cell_id in list(self._cell_of.items()):
            if cell is not None and cell_id == cell:
                server.stop()

    def _before(self, info: ExecutionInfo) -> None:
        self._running_cell = _id_if_it_serves(info)

    def _after(self, _: ExecutionResult | None) -> None:
        for server in _servers_among(self._shell.user_ns):
            self._cell_of.setdefault(server, self._running_cell)
        self._running_cell = None


def _id_if_it_serves(info: ExecutionInfo | None) -> str | None:
    return info.cell_id if info and ".serve(" in (info.raw_cell or "") else None


def _servers_among(names: Mapping[str, Any]) -> Iterator[Server]:
    for value in list(names.values()):
        # Not isinstance, which would wake a lazy proxy.
        if type(value) is Server:
            yield value
        elif issubclass(type(value), Flow) and value.server is not None:
            yield value.server
