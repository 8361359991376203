"""``run.outputs``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import pandas as pd

from flownb.engine import UNPAIRED, LoopRecord, RunRecord, output_scope
from flownb.errors import suggest
from flownb.tables.kinds import columns_as_models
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
    indexes = [_labels(record, positions) for record, positions, _ in parts]
    table = parts[0][0].source.table if parts else None
    models = {} if table is None else columns_as_models(table)
    if len(parts) == 1:
        return table_of(parts[0][2], indexes[0], models)
    messages = [message for *_, values in parts for message in values]
    return table_of(messages, indexes[0].append(indexes[1:]) if indexes else None, models)


def _labels(record: LoopRecord, positions: Sequence[int]) -> pd.Index[Any]:
    """A result that several items have made together has a missing one."""
    labels, places = record.source.labels, pd.Index(cast(Any, positions), dtype="int64")
    if not record.groups or UNPAIRED not in positions:
        return places if labels is None else labels.take(places)  # type: ignore[no-any-return]
    labels = pd.RangeIndex(len(record.status)) if labels is None else labels
    if labels.dtype.kind in "iub":
        labels = pd.Index(pd.array(labels.to_numpy()), name=labels.name)
    return labels.take(places, allow_fill=True, fill_value=float("nan"))  # type: ignore[no-any-return]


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
        kept = run.kept(step, port)
        parts.append((run, [index for index, _ in kept], [message for _, message in kept]))
    return table_of(parts[0][2]) if scope is None else _table(parts)
