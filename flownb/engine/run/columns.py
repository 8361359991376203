"""Keeps a flow's earlier results out of its rows, when its own table comes back as its source."""

from __future__ import annotations

from flownb.engine.run.making import Making
from flownb.engine.run.state import RunState
from flownb.engine.sources.base import Source
from flownb.engine.values.tables import STATUS_COLUMNS


def leave_out_own_columns(source: Source, loop: str, run: RunState) -> None:
    """Those that this flow's ``table()`` has added hold old results, unless code asks for them."""
    columns, record = source.columns or (), run.record
    if any(name in columns for name in STATUS_COLUMNS) and (own := record.own_columns()):
        source.added = [name for name in columns if name in own]
        making, graph = Making(record.graph), record.graph
        source.leave_out(making.unnamed(loop, source.added))
        for name in graph.body(loop):  # one step's asking must not change another's cached calls
            if graph.steps[name].binding.options.keys() >= {"cache", "into"}:
                run.tools.hidden[graph.numbers[name]] = making.unnamed_by(name, source.added)
