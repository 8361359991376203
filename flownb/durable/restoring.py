"""Makes the record of a stored run again, without any of the user's functions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from flownb.durable.notes import whole
from flownb.engine import (
    FAILED,
    OK,
    Failure,
    Group,
    GroupTable,
    Inside,
    LoopRecord,
    Outputs,
    Path,
    RunRecord,
    SourceFacts,
    Usage,
    library_of,
)
from flownb.stores.database import Database
from flownb.stores.pickling import Pickles, Unloadable

ROWS_AT_A_TIME = 5000


class StandIn(dict[str, Any]):
    """The fields of an object whose class is not defined here."""

    def __new__(cls, *arguments: Any, **_: Any) -> StandIn:
        made = super().__new__(cls)
        if arguments:
            made["value"] = arguments[0] if len(arguments) == 1 else arguments
        return made

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:
            if not isinstance(part, dict):
                self.update({} if part is None else {"state": state})
            elif "__dict__" in part:  # a pydantic model's
                self.update(part["__dict__"], **(part.get("__pydantic_extra__") or {}))
            else:
                self.update(part)

    def extend(self, items: Any) -> None:
        self.setdefault("value", []).extend(items)


class _Tolerant(Pickles):
    """With *trusts_classes* off, none of the user's classes is used, for one that has changed."""

    def __init__(self, names: Mapping[str, Any], *, trusts_classes: bool) -> None:
        super().__init__(names)
        self._trusts_classes = trusts_classes

    def resolve(self, reference: str) -> Any:
        if not self._trusts_classes and reference.startswith("__main__:"):
            return StandIn
        try:
            return super().resolve(reference)
        except LookupError:
            return StandIn


class Restorer:
    """Fills a new record."""

    def __init__(self, run: RunRecord, names: Mapping[str, Any]) -> None:
        self._run = run
        self._pickles = _Tolerant(names, trusts_classes=True)
        self._without_classes = _Tolerant(names, trusts_classes=False)
        self._records: dict[Path, LoopRecord] = {(): run.root}
        self._groups: dict[tuple[Path, Path], Group] = {}

    def restore(self, database: Database) -> None:
        readers = {
            "loop": self._loop,
            "closed": self._closed,
            "item": self._item,
            "group": self._group,
            "tallies": self._tallies,
        }
        for kind, *fields in self._entries(database):
            readers[kind](*fields)  # type: ignore[operator]
        for record in self._run.root.walk():
            if record.name is not None:
                # A loop's end is stored only when the steps after it have returned.
                record.closed |= (
                    record.counts().pending == 0
                    and record.source.total is not None
                    and not record.failures
                )
                self._run.totals[record.name].open(record)

    def _entries(self, database: Database) -> Iterator[Any]:
        database.write("BEGIN")  # the run may still be going
        ((attempt,),) = database.rows("SELECT min(attempt) FROM fates")
        query = "SELECT rowid, data FROM fates WHERE attempt = ? AND rowid > ? ORDER BY 1 LIMIT ?"
        last = 0
        while rows := database.rows(query, attempt, last, ROWS_AT_A_TIME):
            last = rows[-1][0]
            for _, data in rows:
                try:
                    yield self._pickles.loads(whole(database, data))
                except Unloadable:
                    yield self._without_classes.loads(whole(database, data))

    def _loop(
        self,
        path: Path,
        name: str,
        parent: tuple[int, ...],
        owner: Path,
        slot: int | Path,
        total: int | None,
        keeps_inputs: bool,
        inputs: Any,
        labels: Any,
        context: Any,
        whole_source: bytes | None = None,
    ) -> None:
        record = self._records[path] = LoopRecord(name, path, parent)
        source = record.source = SourceFacts()
        source.total, source.in_memory, source.keeps_inputs = (
            total,
            inputs is not None,
            keeps_inputs,
        )
        source.labels = labels if hasattr(labels, "take") else None
        if whole_source is not None:
            with contextlib.suppress(Unloadable):  # the rows still say what it held
                table, source.beyond, source.added = self._pickles.loads(whole_source)
                source.table = table if library_of(table) else None
        record.status, record.outputs, record.context = bytearray(), [], context
        record.inputs = list(inputs or ())
        _grow(record, total or 0)
        _inside(self._records[owner], slot).loops[path[-1]] = record

    def _closed(
        self,
        path: Path,
        size: int,
        total: int | None,
        closed: bool,
        seconds: float,
        unreadable: dict[int, Any],
    ) -> None:
        record = self._records[path]
        _grow(record, size)
        record.source.total, record.closed, record.seconds = total, closed, seconds
        for index, failure in unreadable.items():
            self._fail(record, index, *failure)

    def _item(
        self, path: Path, index: int, status: int, item: Any, outputs: Any, failure: Any, kept: Any
    ) -> None:
        record = self._records[path]
        _grow(record, index + 1)
        record.status[index] = status
        if not path:
            self._run.outputs = outputs or []
        elif status == OK:
            record.outputs[index] = outputs[0]
        elif outputs:
            record.several[index] = outputs
        if path and not record.source.in_memory:
            record.inputs[index] = item
        if failure:
            self._fail(record, index, *failure)
        if kept:
            _inside(record, index).kept = kept

    def _fail(self, record: LoopRecord, index: int, step: str, error: Any, *fields: Any) -> None:
        given, position, parent, attempts, from_inner_loop, shared, item = fields
        failure = Failure(
            step, self._pickles.unpack_error(error), given, position, parent, attempts
        )
        failure.from_inner_loop, failure.shared = from_inner_loop, shared
        record.failures[index], record.status[index] = (failure, item), FAILED
        self._run.failed_steps.add(step)
        if record.name is None:
            self._run.failure = failure

    def _group(
        self,
        host: Path,
        path: Path,
        step: str,
        port: str,
        index: int,
        indexes: list[int] | None,
        ranks: list[Path] | None,
        outputs: list[Any],
        kept: Any,
        items: list[int] | None = None,
    ) -> None:
        record = self._records[host]
        _grow(record, max(indexes or [index]) + 1)
        if not record.groups:  # the tables do not ask which step sent one
            record.groups = (GroupTable(step, port, 0, [host]),)
        table = record.groups[0]
        if (host, path) in self._groups:  # a wire's retry has sent it again
            self._groups[host, path].remove()
        if items is None:  # an older journal has only the first, and a batch may have more
            items = [index, index + 1][: 1 + (self._run.graph.steps[step].role == "holder")]
        group = self._groups[host, path] = Group(table, table.add(items))
        table.paths[group.number] = path
        table.finish(group.number, Outputs(outputs, indexes, ranks))
        if kept:
            _inside(record, path).kept = kept

    def _tallies(
        self, tallies: dict[str, list[int]], seconds: float, written: Any, usage: Any = None
    ) -> None:
        self._run.stored_usage = usage and {step: Usage(*each) for step, each in usage.items()}
        self._run.bare_steps = set(tallies)  # format 1 has no usage
        self._run.seconds, self._run.written = seconds, written
        for step, counts in tallies.items():
            self._run.tally.restore(self._run.graph.numbers[step], counts)


def _grow(record: LoopRecord, size: int) -> None:
    if (more := size - len(record.status)) > 0:
        record.status += bytes(more)
        record.outputs += [None] * more
        record.inputs += [None] * (size - len(record.inputs))


def _inside(record: LoopRecord, slot: int | Path) -> Inside:
    return record.insides.setdefault(slot, Inside())
