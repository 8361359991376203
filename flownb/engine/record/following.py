"""Reads a loop's results while it runs, so that they can be sent on before it ends."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from flownb.engine.record.groups import Group, GroupTable
from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import FAILED, HELD, OK, OK_OTHER, PENDING, Path


class Follower:
    """Gives each result of an outermost loop once, in input order. For one thread at a time."""

    def __init__(self, run: RunRecord, loop: str) -> None:
        self._run, self._loop = run, loop
        graph = run.graph
        body = graph.body(loop)
        self._has_holders = any(graph.steps[name].holds_messages for name in body)
        # A retry on a wire before the loop would take its results back.
        self._may_be_undone = any(
            "retry" in wire.options and wire.source not in body for wire in graph.wires
        )
        self._next_item = 0
        self._given = 0
        self._groups_seen: dict[GroupTable, int] = {}
        self._groups_unread: list[Group] = []
        self._from_groups: dict[int, dict[tuple[Path, int], Any]] = defaultdict(dict)

    def settled(self) -> list[Any]:
        """The new results that no earlier one can still come before."""
        records = self._run.runs_of(self._loop)
        if not records or self._may_be_undone:
            return []
        record = records[0]
        status = record.status[self._next_item :]
        # A failed item may have a part that a batch still holds.
        unsettled = (PENDING, HELD, FAILED) if self._has_holders else (PENDING, HELD)
        edge = min((at for code in unsettled if (at := status.find(code)) >= 0), default=None)
        self._read_groups(record)
        results = []
        for index, code in enumerate(status[:edge], self._next_item):
            if code == OK:
                results.append(record.outputs[index])
            elif code == OK_OTHER:
                results += record.several.get(index, ())
            if parts := self._from_groups.pop(index, None):
                results += [parts[place] for place in sorted(parts)]
        self._next_item += len(status) if edge is None else edge
        self._given += len(results)
        return results

    def rest(self) -> list[Any]:
        """What has not been given, once the run has ended."""
        records = self._run.runs_of(self._loop)
        return [result for record in records for result in record.results()][self._given :]

    def _read_groups(self, record: LoopRecord) -> None:
        groups, self._groups_unread = self._groups_unread, []
        for table in record.groups:
            seen, self._groups_seen[table] = self._groups_seen.get(table, 0), len(table.status)
            groups += [Group(table, number) for number in range(seen, self._groups_seen[table])]
        for group in groups:
            if not group.is_finished:
                self._groups_unread.append(group)
                continue
            path, (outputs, indexes, _) = group.path, group.outputs
            for number, output in enumerate(outputs):
                index = indexes[number] if indexes else path[len(record.path)]
                self._from_groups[index][path, number] = output
