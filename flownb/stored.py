"""A stored durable run, opened as a Run."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, cast

from flownb.durable.files import find, heading_of
from flownb.durable.restoring import Restorer
from flownb.durable.shape import unpack_graph
from flownb.engine import RunRecord, Status
from flownb.errors import DefinitionError, FlowError
from flownb.flow import Flow
from flownb.graph.model import Graph
from flownb.run import Run
from flownb.stores.database import StoreError
from flownb.stores.folders import folder_of, script_of
from flownb.stores.pickling import Unloadable


def open_run(run_id: str, names: Mapping[str, Any] | None = None) -> Run:
    """The durable run whose id starts with *run_id*, with its tables. No step is called.

    *names* is where its classes, and for a resume its flow, are looked up: by default the
    notebook's. An object whose class is not defined is shown as a dict of its fields. A run
    whose process died is ``cancelled``. Raises FlowError if there is no such run to read.
    """
    names = vars(sys.modules["__main__"]) if names is None else names
    try:
        file = find(run_id)
        with file.open() as database:
            heading = heading_of(database)
            graph = unpack_graph(database.unsealed(database.rows("SELECT shape FROM run")[0][0]))
            record = RunRecord(graph, limit=heading.limit)
            record.id, record.is_durable = file.run_id, True
            Restorer(record, names).restore(database)
    except (StoreError, Unloadable) as error:
        raise FlowError(f"Cannot open the run: {error}") from None
    status = file.status(heading)
    record.status = "cancelled" if status == "killed" else cast(Status, status)
    flow = _StoredFlow(heading.flow, heading.text, graph, names)
    flow.last = Run(flow, record)
    return flow.last


class _StoredFlow(Flow):
    """A flow whose functions need not be defined. To run it, its text is parsed after all."""

    def __init__(self, name: str, text: str, graph: Graph, names: Mapping[str, Any]) -> None:
        self.name, self.names, self._text, self._graph = name, names, text, graph
        self.watchers, self.listeners = [], []
        self.folder = folder_of(script_of(names))

    @property
    def graph(self) -> Graph:
        return self._graph

    def to_text(self) -> str:
        return self._text

    def _defined(self) -> Flow:
        flow = self.names.get(self.name)
        if isinstance(flow, Flow) and flow.name == self.name and flow is not self:
            return flow
        try:
            return Flow(self._text, self.names, self.name)
        except DefinitionError as error:
            raise FlowError(
                f"{self.name} cannot run yet: {error.reason} Run the cells that define its "
                "functions and data, then try again. Its text is in run.flow.to_text()."
            ) from None

    def prepare(self, *arguments: Any, **keywords: Any) -> Run:
        return self._defined().prepare(*arguments, **keywords)

    def resume(self, run: Run | None = None, *, force: bool = False) -> Run:
        run = run or self.last
        return run if run and run.status == "ok" else self._defined().resume(run, force=force)

    def resume_hint(self, run: Run) -> str:
        return f'flownb.open_run("{run.id}").resume()'
