"""Takes back the edits of the items that have not finished, and notes how the rest were left."""

from __future__ import annotations

from itertools import compress

from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.status import FAILED, UNFINISHED
from flownb.engine.sources.base import source_in
from flownb.engine.values.saved import copy_of_data

_ONLY_FAILED = bytes(code == FAILED for code in range(256))


def after_loop(record: LoopRecord, *, feeds_groups: bool) -> None:
    """A group may hold parts of an item. It may be at work too, so that item waits for the end."""
    contents = source_in(record).contents
    if not contents.has_edits and contents.are_as_left():
        contents.is_noted = True
        return
    if record.failures:
        failed = compress(range(len(record.status)), record.status.translate(_ONLY_FAILED))
        for index in contents.edited_among(failed):
            if not (feeds_groups and _has_parts(record, index)):
                record.detach(index)
                contents.undo(index)
    contents.note_left(record.status, by_its_loop=True)


def after_unfinished_run(root: LoopRecord, most_workers: int) -> None:
    records, are_groups_detached = list(root.walk()), False
    for record in reversed(records[1:]):
        source = source_in(record)
        if not (source.reading.may_edit and source.contents.can_change):
            continue
        begun = record.status[: len(record.status.rstrip(b"\0")) + most_workers]
        unfinished = list(compress(range(len(begun)), begun.translate(UNFINISHED)))
        for index in source.contents.edited_among(unfinished) if unfinished else ():
            if not are_groups_detached and _has_parts(record, index):
                are_groups_detached = True
                for table in (table for each in records for table in each.groups):
                    table.change_outputs(copy_of_data)
            record.detach(index)
            source.contents.undo(index)
        if not source.contents.is_noted:
            source.contents.note_left(record.status, by_its_loop=True)


def _has_parts(record: LoopRecord, index: int) -> bool:
    return index in record.spent or index in record.insides
