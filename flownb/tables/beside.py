"""``run.table()``: the source, with its results beside it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, compress
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flownb.engine import (
    ITEM_COLUMN,
    OK,
    ONLY_OK,
    PENDING,
    STATUS_COLUMNS,
    STATUS_NAMES,
    UNPAIRED,
    LoopRecord,
    RunRecord,
    describe,
    fields_in,
    library_of,
    names_of,
    output_scope,
)
from flownb.errors import listed, say
from flownb.files.writing.values import VALUE_COLUMN
from flownb.masking import mask_text
from flownb.tables.columns import are_same
from flownb.tables.kinds import OtherTable, PandasTable, table_of_kind
from flownb.tables.messages import PLAIN, table_of

_ABSENT = object()


class _Rows(NamedTuple):
    """Of the table to be."""

    places: Sequence[int] | None  # each one's item, unless that is its own number
    codes: Any  # each one's status
    has_result: bytes | None  # None if all have
    results: list[Any]


def table_beside(run: RunRecord, note_added: Callable[[list[Any]], None]) -> Any:
    loops = _loops_of(run)
    parts = [_one_table(run, loop, note_added) for loop in loops]
    if len(parts) == 1:
        return parts[0]
    if {library_of(part) for part in parts} == {"pandas"}:
        is_labelled = any(loop.source.labels is not None for loop in loops)
        whole = pd.concat(parts, ignore_index=not is_labelled)
        return whole[[*whole.columns.drop(list(STATUS_COLUMNS)), *STATUS_COLUMNS]]
    import narwhals

    frames = [narwhals.from_native(part, eager_only=True) for part in parts]
    return narwhals.concat(frames, how="diagonal").to_native()


def _loops_of(run: RunRecord) -> list[LoopRecord]:
    if (name := output_scope(run.graph)) is None:
        why = "its items lead out of their loop" if run.graph.loops else "this flow has no loop"
        raise ValueError(f"table() puts results beside a loop's items, and {why}. Use outputs().")
    if not (loops := run.runs_of(name)):
        raise ValueError(f"there is no table, as the run has not come to the loop {name}.")
    for loop in loops:
        if loop.source.table is None and (type(loop.inputs) is dict or _were_not_stored(loop)):
            raise ValueError(
                f"there is no table, as {name} has not kept its items: it read a file, or its "
                "results went to write. Loop over list(read(...)) or a DataFrame, or use outputs()."
            )
    return loops


def _were_not_stored(loop: LoopRecord) -> bool:
    return not (loop.source.keeps_inputs or loop.source.in_memory)


def _source_of(loop: LoopRecord, size: int) -> Any:
    source = loop.source
    if source.table is not None:
        return source.table
    items = [*loop.inputs[:size], *source.beyond]
    labels = source.labels if source.labels is not None and not source.beyond else None
    return table_of(items, labels, plain=ITEM_COLUMN, may_miss=True)


def _rows_of(loop: LoopRecord, status: bytes, size: int) -> _Rows:
    status += bytes([PENDING]) * (size - len(status))
    codes = np.frombuffer(status, dtype=np.uint8)
    if not (loop.several or loop.groups or type(loop.outputs) is dict):
        if status.count(OK) == size:
            return _Rows(None, codes, None, loop.outputs[:size])
        has_result = status.translate(ONLY_OK)
        return _Rows(None, codes, has_result, list(compress(loop.outputs, has_result)))
    indexes, results = loop.placed_results()
    if UNPAIRED in indexes:
        raise ValueError(
            "there is no table, as some results were made of several items, and cannot be paired "
            "with one. Give one result for each input, best by `with batch=`, or use outputs()."
        )
    # A part of an item that has since failed is no result of that row.
    is_ok = np.array([name == "ok" for name in STATUS_NAMES])[codes]
    owners = np.array(indexes, dtype=np.int64)
    stands = (owners < size) & is_ok[np.minimum(owners, size - 1)]
    results = list(compress(results, stands.tolist()))
    order = np.argsort(owners := owners[stands], kind="stable")
    counts = np.bincount(owners, minlength=size)
    places = np.repeat(np.arange(size), np.maximum(counts, 1))
    has_result = (counts > 0)[places].tobytes()
    in_order = list(map(results.__getitem__, order.tolist()))
    return _Rows(
        None if len(places) == size else places.tolist(), codes[places], has_result, in_order
    )


def _one_table(run: RunRecord, loop: LoopRecord, note_added: Callable[[list[Any]], None]) -> Any:
    status = bytes(loop.status)  # a live run goes on changing its own
    source = _source_of(loop, len(status))
    table, rows = table_of_kind(source), _rows_of(loop, status, len(source))
    if rows.places is not None:
        table.take(rows.places)
    names, stale = names_of(source), [*loop.source.added, *STATUS_COLUMNS]
    own = [name for name in names if name not in stale]
    fields = _Fields(rows.results, run.tally.fields_put if run.only_adds_fields else None)
    columns: dict[Any, Any] = {}
    for name in fields.names:
        if name in own:
            if (values := _over_source(name, fields, rows, table)) is not None:
                columns[name] = table.replacing(name, values)
        elif name not in STATUS_COLUMNS:
            columns[name] = made = table.new(name, fields.values(name), fields.plain_kinds)
            if rows.has_result is not None:
                columns[name] = table.spread(made, np.frombuffer(rows.has_result, dtype=bool))
    unmade = [name for name in loop.source.added if name not in (*columns, *STATUS_COLUMNS)]
    if unmade and rows.results:
        say(f"The table leaves out {listed(unmade)}, which this run's results do not have.")
    elif unmade:
        nothing = [None] * len(rows.codes)
        columns |= {name: table.replacing(name, nothing) for name in unmade}
    note_added([*(name for name in columns if name not in own), *STATUS_COLUMNS])
    columns |= zip(STATUS_COLUMNS, _status_and_error(loop, rows, table), strict=True)
    return table.with_columns(columns, [name for name in names if name in stale])


def _status_and_error(loop: LoopRecord, rows: _Rows, table: PandasTable | OtherTable) -> list[Any]:
    failures = dict(loop.failures)
    texts: dict[tuple[type, str], int] = {}
    errors = np.zeros(max(len(rows.codes), len(loop.status)), dtype=np.int64)
    errors[list(failures)] = [
        texts.setdefault((type(failure.error), describe(failure.error)), len(texts) + 1)
        for failure, _ in failures.values()
    ]
    errors = errors[: len(rows.codes)] if rows.places is None else errors[rows.places]
    shown = [None, *(mask_text(f"{kind.__name__}: {text}") for kind, text in texts)]
    return [table.texts(STATUS_NAMES, rows.codes.astype(np.int64)), table.texts(shown, errors)]


class _Fields:
    """Of the results. *put* has the only ones that can differ from the source's, if it is known."""

    def __init__(self, results: list[Any], put: Mapping[Any, None] | None) -> None:
        self._results = results
        self.plain_kinds: set[type] | None = None  # of the results, if none has fields
        self._values: dict[Any, list[Any]] = {}
        if put is not None:
            self.names = [name for name in list(put) if any(name in each for each in results)]
        elif PLAIN.issuperset(kinds := set(map(type, results))):
            self.names, self.plain_kinds = [VALUE_COLUMN] * bool(results), kinds
        else:
            if kinds != {dict}:
                self._results = list(map(_fields_or_value, results))
            self.names = list(self._results[0])
            if not self._are_alike():
                self.names = list(dict.fromkeys(chain.from_iterable(self._results)))

    def _are_alike(self) -> bool:
        if sum(map(len, self._results)) != len(self._results) * len(self.names):
            return False
        try:
            self._values = {name: list(map(itemgetter(name), self._results)) for name in self.names}
        except KeyError:
            return False
        return True

    def values(self, name: Any, missing: Any = None) -> list[Any]:
        if self.plain_kinds:
            return self._results
        if name in self._values:
            return self._values[name]
        with contextlib.suppress(KeyError):
            return list(map(itemgetter(name), self._results))
        return list(map(methodcaller("get", name, missing), self._results))


def _fields_or_value(result: Any) -> Mapping[Any, Any]:
    fields = fields_in(result)
    return {VALUE_COLUMN: result} if fields is None else dict(fields)


def _over_source(
    name: Any, fields: _Fields, rows: _Rows, table: PandasTable | OtherTable
) -> list[Any] | None:
    """None if the results have left the column alone."""
    cells = table.cells(name)
    values = fields.values(name, _ABSENT)
    if rows.has_result is not None:
        take = iter(values).__next__
        values = [take() if has else cell for has, cell in zip(rows.has_result, cells, strict=True)]
    if are_same(values, cells):
        return None
    values = [
        cell if value is _ABSENT else value for value, cell in zip(values, cells, strict=True)
    ]
    return None if are_same(values, cells) else values
