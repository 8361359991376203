"""A run's newest results and failures. It takes the same short time for a run of any size."""

from __future__ import annotations

from itertools import islice
from typing import Any

from flownb.engine import OK, Group, LoopRecord, RunRecord, describe, output_scope
from flownb.masking import mask_text
from flownb.tables.messages import table_of

MOST = 5


def latest_results(run: RunRecord) -> Any:
    """Those furthest along in input order, by their items' labels."""
    name = output_scope(run.graph)
    if name is None or not (loops := run.runs_of(name)):
        return table_of(run.outputs[-MOST:])
    found = sorted(_of_items(loops[-1]), key=lambda each: each[0])[-MOST:]
    if not found:
        return table_of(_of_groups(loops[-1]))
    indexes, labels = [index for index, _ in found], loops[-1].source.labels
    return table_of([each for _, each in found], indexes if labels is None else labels[indexes])


def _of_items(loop: LoopRecord) -> list[tuple[int, Any]]:
    found: list[tuple[int, Any]] = []
    end = len(loop.status)
    while len(found) < MOST and (end := loop.status.rfind(OK, 0, end)) >= 0:
        found.append((end, loop.outputs[end]))
    split = list(islice(reversed(loop.several.items()), MOST))
    return found + [(index, part) for index, parts in split for part in parts[-MOST:]]


def _of_groups(loop: LoopRecord) -> list[Any]:
    found = []
    for table in loop.groups:
        for number in range(len(table.status))[-4 * MOST :]:
            found += Group(table, number).outputs.values[-MOST:]
    return found[-MOST:]


def latest_failures(run: RunRecord) -> Any:
    rows = [
        {
            "item": ".".join(map(str, (*each.parent, each.index)))
            if each.index is not None
            else "",
            "step": each.step,
            "type": type(each.error).__name__,
            "message": mask_text(describe(each.error)),
            "input": each.input,
        }
        for each in list(run.latest_failures)
    ]
    return table_of(rows)
