"""``run.outputs``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import pandas as pd

from flownb.engine import LoopRecord, RunRecord, output_scope
from flownb.errors import suggest
from flownb.tables.messages import table_of

Placed = tuple[LoopRecord, Sequence[int], Sequence[Any]]


def outputs_table(record: RunRecord, name: str | None) -> pd.DataFrame:
    if name is not None:
        return _of_port(record, name)
    loop = output_scope(record.graph)
    if loop is None:
        return table_of(record.results())
    return _table([(run, *run.placed_results()) for run in record.runs_of(loop)])


def _table(parts: Sequence[Placed]) -> pd.DataFrame:
    indexes = []
    for record, positions, _ in parts:
        labels = record.source.labels
        places = pd.Index(cast(Any, positions), dtype="int64")
        indexes.append(places if labels is None else labels.take(places))
    if len(parts) == 1:
        return table_of(parts[0][2], indexes[0])
    messages = [message for *_, values in parts for message in values]
    return table_of(messages, indexes[0].append(indexes[1:]) if indexes else None)


def _of_port(record: RunRecord, name: str) -> pd.DataFrame:
    steps = record.graph.steps
    step, _, port = name.partition(".")
    port = port or "out"
    if step not in steps:
        raise ValueError(f"the flow has no step {step!r}.{suggest(step, steps)}")
    ports = [each.name for each in steps[step].outputs if not each.is_system]
    if port not in ports:
        raise ValueError(f"{step} has no out-port {port!r}; it has {', '.join(ports)}.")
    binding = steps[step].binding
    if binding.options.get("keep"):
        return _kept(record, step, port)
    if steps[step].role == "loop":
        runs = record.runs_of(step)
        if port == "done":
            return table_of([binding.component.done(run) for run in runs if run.closed])
        if all(run.source.in_memory and type(run.inputs) is not dict for run in runs):
            return _table([_sent_by(binding.component, run) for run in runs])
    raise ValueError(
        f"the messages of {step}.{port} were not kept. Write: {steps[step].callee} with keep=True"
    )


def _sent_by(loop: Any, record: LoopRecord) -> Placed:
    positions = range(len(record.status.rstrip(b"\0")))
    items = record.inputs[: len(positions)]
    if loop.wraps_items:
        items = list(map(loop.envelope(record), positions, items))
    return record, positions, items


def _kept(record: RunRecord, step: str, port: str) -> pd.DataFrame:
    scope = record.graph.scope_of_port(step, port)
    parts: list[Placed] = []
    for run in [record.root] if scope is None else record.runs_of(scope):
        kept = [
            (index, message)
            for index, inside in run.ordered_insides()
            for sender, sent_on, message in inside.kept
            if sender == step and sent_on == port
        ]
        parts.append((run, [index for index, _ in kept], [message for _, message in kept]))
    return table_of(parts[0][2]) if scope is None else _table(parts)
