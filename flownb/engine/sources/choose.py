"""Which kind of source a value is, or why it is none."""

from __future__ import annotations

import contextlib
import functools
import numbers
import re
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, MappingView, Set, Sized
from os import PathLike
from typing import Any

from flownb.engine.sources.base import Reading, Source
from flownb.engine.sources.files import FileSource
from flownb.engine.sources.memory import MemorySource, TableSource
from flownb.engine.sources.stream import StreamSource
from flownb.engine.values.models import is_model_instance
from flownb.engine.values.tables import (
    cells_of,
    is_column,
    library_of,
    snapshot_of_table,
    table_of_column,
)
from flownb.files.reading import BadRecord, Records

PUTS_OFF_INTERRUPTS = True
LONGEST_RANGE_IN_MEMORY = 20_000_000
_NUMBER = re.compile(r"-?\d{1,18}(\.\d+)?")


def source_of(value: Any, reading: Reading, *, was_made_earlier: bool) -> Source:
    """An iterator that *was_made_earlier* than the run may have been used up since."""
    kind = type(value)
    if kind is list or kind is tuple:
        return MemorySource(value, tuple(value), reading)  # the collector skips a tuple of scalars
    if kind is range and not value[LONGEST_RANGE_IN_MEMORY:]:
        return MemorySource(value, value, reading)
    if isinstance(value, Records):
        if value.rereadable:
            return FileSource(value, reading)
        one_pass = reading._replace(keeps_inputs=False)
        return StreamSource(value, lambda: _records_of(value), one_pass)
    if (table := snapshot_of_table(value)) is not None:
        return TableSource(value, table, reading)
    if is_column(value):
        source = MemorySource(value, cells_of(value), reading)
        source.table = table_of_column(value)
        if library_of(value) == "pandas":
            source.labels = value.index[: reading.limit]
        return source
    if isinstance(value, Mapping):
        return MemorySource(value, _values_by_number(value), reading)
    if isinstance(value, set | frozenset):
        with contextlib.suppress(TypeError):  # a set's own order differs from process to process
            return MemorySource(value, sorted(value), reading)
    if isinstance(value, list | tuple | Set | MappingView) or kind.__name__ == "ndarray":
        return MemorySource(value, list(value), reading)
    if (
        isinstance(value, str | bytes | bytearray)
        or is_model_instance(value)
        or not _is_iterable(value)
    ):
        raise TypeError(f"a loop needs items, but it got {_what_came(value, reading.text)}")
    asynchronous = isinstance(value, AsyncIterable) and not isinstance(value, Iterable)
    iterate = functools.partial(aiter if asynchronous else iter, value)
    length = len(value) if isinstance(value, Sized) and kind is not range else None
    return StreamSource(value, iterate, reading, length, was_made_earlier)


def _is_iterable(value: Any) -> bool:
    return isinstance(value, Iterable | AsyncIterable) or (
        isinstance(value, Sized) and hasattr(value, "__getitem__")
    )


def _records_of(records: Records) -> Iterator[Any]:
    with records.open() as reading:
        for chunk in reading.chunks():
            yield from [chunk] if isinstance(chunk, BadRecord) else chunk


def _values_by_number(mapping: Mapping[Any, Any]) -> list[Any]:
    def is_number(key: Any) -> bool:
        if isinstance(key, str):
            return _NUMBER.fullmatch(key) is not None
        return isinstance(key, numbers.Real) and not isinstance(key, bool)

    def number(key: Any) -> Any:
        return key if not isinstance(key, str) else float(key) if "." in key else int(key)

    if all(map(is_number, mapping)):
        return [mapping[key] for key in sorted(mapping, key=number)]
    lists = [key for key, value in mapping.items() if isinstance(value, list | tuple)]
    mend = f'each("{{{{$.{lists[0]}}}}}") for that field, or ' if lists else ""
    raise TypeError(
        f"a loop needs items, but it got a dict with the keys {list(mapping)[:8]}. "
        f"Write {mend}a loop over its .values() or .items()."
    )


def _what_came(value: Any, text: str) -> str:
    if value is None:
        return "None. Give the loop a source, as in each(rows), or give the flow an input."
    if isinstance(value, str | PathLike):
        kind = "string" if isinstance(value, str) else "path"
        came = f"the {kind} {str(value)[:60]!r}."
        if isinstance(value, str) and value.isidentifier() and not text:
            came += f" For a variable of that name, write each({value[:60]})."
        return f"{came} For a file's records, write each(read(...))."
    if isinstance(value, numbers.Number):
        return f"the number {value} ({type(value).__name__}). To count, write each(range({value}))."
    kind = type(value).__name__
    if kind in ("Flow", "Run"):
        outputs = f"{text or 'flow'}{'.last' if kind == 'Flow' else ''}.outputs()"
        return f"a {kind}. For its results, write each({outputs})."
    if callable(value):
        if (name := getattr(value, "__name__", "function")) == "<lambda>":
            return 'a lambda. Put map(lambda ...) before a bare each, or write each("{{$.field}}").'
        return f"a function. Call it: each({text or name}())."
    return f"a {kind}."
