"""``run.done``, ``run.items``, ``run.errors`` and ``run.nodes``."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, count, groupby, islice, repeat
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from flownb.engine import (
    OK,
    OWN_COLUMNS,
    STATUS_NAMES,
    UNPAIRED,
    GroupOutputs,
    LoopRecord,
    RunRecord,
    describe,
)
from flownb.masking import mask_text
from flownb.tables.columns import column, objects

_DONE = ("loop", "parent", "total", "ok", "dropped", "failed", "pending", "seconds")
_ERRORS = ("loop", "parent", "index", "step", "type", "message", "attempts", "input", "exception")
_NODES = ("step", "received", "sent", "dropped", "failed", "retries")


def _loop_runs(run: RunRecord) -> list[LoopRecord]:
    """Loop by loop in text order, and each loop's runs in input order."""
    order = {name: number for number, name in enumerate(run.graph.loops)}
    runs = [record for record in run.root.with_all_inside() if record.name is not None]
    return sorted(runs, key=lambda record: order[record.name or ""])


def _as_they_are(values: Sequence[Any] | Any) -> pd.Series[Any]:
    held = values if isinstance(values, np.ndarray) else objects(values)
    return pd.Series(held, dtype=object, copy=False)


class _Labels:
    """An item's label is its row's, or else that of the row around it, or else its position."""

    def __init__(self, run: RunRecord) -> None:
        self._by_path = {record.path: record for record in run.root.walk()}

    def of(self, record: LoopRecord, indexes: Any) -> Any:
        """For an array of indexes."""
        if record.name is None:
            return np.full(len(indexes), None, dtype=object)
        if record.source.labels is not None:
            return record.source.labels.take(indexes).to_flat_index()
        if not record.parent:
            return indexes
        path = record.path
        ends = (end for end in reversed(range(1, len(path))) if path[:end] in self._by_path)
        depth = next(ends, 0)
        around = self._by_path[path[:depth]]
        return self.of(around, np.full(len(indexes), path[depth]))


def _in_one_column(labels: list[Any]) -> Any:
    if len(labels) == 1:
        return np.asarray(labels[0]) if type(labels[0]) is np.ndarray else labels[0].array
    return column([label for each in labels for label in each.tolist()])


def done_table(run: RunRecord) -> pd.DataFrame:
    rows = []
    for record in _loop_runs(run):
        counts = record.folded or record.counts()
        rows.append((record.name, record.parent, sum(counts), *counts, record.seconds))
    return pd.DataFrame(rows, columns=_DONE)


def nodes_table(run: RunRecord) -> pd.DataFrame:
    rows = [
        (name, tally.received, tally.sent, tally.dropped, tally.failed, tally.retries)
        for name, tally in run.counts().items()
    ]
    return pd.DataFrame(rows, columns=_NODES)


def usage_table(run: RunRecord) -> pd.DataFrame:
    usage = run.usage()
    names = list(dict.fromkeys(name for each in usage.values() for name in each.counted))
    rows = [(*each[:4], *(each.counted.get(name, 0) for name in names)) for each in usage.values()]
    return pd.DataFrame(rows, pd.Index(list(usage), name="step"), [*OWN_COLUMNS, *names])


def errors_table(run: RunRecord) -> pd.DataFrame:
    failures = [
        (record, sorted(at for at in list(record.failures.items()) if not at[1][0].from_inner_loop))
        for record in (*_loop_runs(run), run.root)
    ]
    return _of_failures(run, failures)


def handled_table(run: RunRecord) -> pd.DataFrame:
    in_order = sorted(run.handled, key=lambda at: (at[0].name is None, at[0].path, at[1]))
    failures = [
        (record, [(index, (failure, failure.input)) for _, index, failure in own])
        for record, own in groupby(in_order, itemgetter(0))
    ]
    return _of_failures(run, failures)


def failures_of(run: RunRecord, step: str) -> pd.DataFrame:
    """With the column ``handled``."""
    tables = [errors_table(run).assign(handled=False), handled_table(run).assign(handled=True)]
    own = [table[table["step"] == step] for table in tables]
    return pd.concat([table for table in own if len(table)] or own[:1], ignore_index=True)


def _of_failures(run: RunRecord, failures: list[tuple[LoopRecord, list[Any]]]) -> pd.DataFrame:
    by_loop = [(record, [index for index, _ in own]) for record, own in failures]
    rows = [
        (
            record.name,
            record.parent,
            None if record.name is None else index,
            failure.step,
            type(failure.error).__name__,
            mask_text(describe(failure.error)),
            failure.attempts,
            item if failure.shared and record.name else failure.input,
            failure.error,
        )
        for record, own in failures
        for index, (failure, item) in own
    ]
    table = pd.DataFrame([row[:7] for row in rows], columns=_ERRORS[:7])
    if rows and rows[-1][2] is None:
        table["index"] = _as_they_are([row[2] for row in rows])
        table["loop"] = _as_they_are([row[0] for row in rows])
    labels = _Labels(run)
    failed = [(record, np.array(indexes)) for record, indexes in by_loop if indexes]
    table.insert(3, "label", _in_one_column([labels.of(*each) for each in failed]))
    table["input"] = _as_they_are([row[7] for row in rows])
    table["exception"] = _as_they_are([row[8] for row in rows])
    return table


def items_table(run: RunRecord) -> pd.DataFrame:
    runs = _loop_runs(run)
    statuses = [bytes(record.status) for record in runs]  # a live run goes on changing its own
    sizes = np.array(list(map(len, statuses)), dtype=np.int64)
    starts = np.cumsum(sizes) - sizes
    codes = np.frombuffer(b"".join(statuses), dtype=np.uint8)
    inputs = _joined([_inputs(record) for record in runs], sizes)
    outputs = _joined([_outputs(record) for record in runs], sizes)
    outputs[codes != OK] = None
    errors = np.full(len(codes), None, dtype=object)
    for record, start in zip(runs, starts.tolist(), strict=True):
        for index, values in _other_outputs(record).items():
            outputs[start + index] = values[0] if len(values) == 1 else values
        for index, (failure, item) in list(record.failures.items()):
            inputs[start + index] = item
            errors[start + index] = mask_text(
                f"{type(failure.error).__name__}: {describe(failure.error)}"
            )
    owner, labels = np.repeat(np.arange(len(runs)), sizes), _Labels(run)
    columns = {
        "loop": pd.array([record.name for record in runs], dtype="str").take(owner),
        "parent": _as_they_are(objects([record.parent for record in runs])[owner]),
        "index": np.arange(len(codes)) - starts[owner],
        "label": _in_one_column(
            [labels.of(record, np.arange(size)) for record, size in zip(runs, sizes, strict=True)]
        ),
        "status": pd.array(STATUS_NAMES, dtype="str").take(codes.astype(np.intp)),
        "input": _as_they_are(inputs),
        "output": _as_they_are(outputs),
        "error": _as_they_are(errors),
    }
    return pd.DataFrame(columns, copy=False)


def _joined(parts: list[Any], sizes: Any) -> Any:
    cut = (islice(part, size) for part, size in zip(parts, sizes.tolist(), strict=True))
    return np.fromiter(chain.from_iterable(cut), dtype=object, count=int(sizes.sum()))


def _inputs(record: LoopRecord) -> Any:
    return record.inputs if record.source.keeps_inputs else repeat(None)


def _outputs(record: LoopRecord) -> Any:
    outputs = record.outputs
    return map(outputs.get, count()) if type(outputs) is dict else outputs


def _other_outputs(record: LoopRecord) -> dict[int, list[Any]]:
    """The outputs of the items that were split, or have their own from a group."""
    found = {index: list(values) for index, values in record.several.items()}
    if record.groups:
        outputs = GroupOutputs(record.groups)
        for index, value in zip(outputs.owners(len(record.path)), outputs.values(), strict=True):
            if index == UNPAIRED:
                continue
            if index not in found and record.status[index] == OK:
                found[index] = [record.outputs[index]]
            found.setdefault(index, []).append(value)
    return found
