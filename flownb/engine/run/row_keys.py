"""A named index is part of its rows. Steps do not get it, and a file must not lose it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from flownb.engine.record.groups import UNPAIRED
from flownb.engine.record.loops import LoopRecord
from flownb.engine.run.groups import GroupRun
from flownb.engine.run.item import ItemRun
from flownb.engine.values.tables import fields_in
from flownb.files.writing.values import VALUE_COLUMN, simplify

# The fields of a row's index; None if it has no named one; UNPAIRED if the row is not known.
Key = Mapping[Any, Any] | int | None


def key_at(at: ItemRun | None) -> Key:
    """Of the row that a message belongs to, or of the nearest one around it."""
    while at is not None:
        if isinstance(at, GroupRun):
            keys = [key_at(at.grouper.hold_of(member).at) for member in at.members]
            keys = [key for key in keys if key is not None]
            is_one = all(key is keys[0] for key in keys)
            return None if not keys else keys[0] if is_one else UNPAIRED
        if own := at.loop.record.source.index_fields:
            return own[at.index]
        at = at.loop.outer
    return None


def keys_in(records: Any, at: ItemRun) -> Iterable[Key]:
    """For the list that a batch or a collect has sent."""
    if isinstance(at, GroupRun) and len(at.members) == len(records):
        return [key_at(at.grouper.hold_of(member).at) for member in at.members]
    inside = at.loop.record.insides.get(at.slot)
    for loop in list(inside.loops.values()) if inside else ():
        if keys := _of_results(loop, records):
            return keys
    return repeat(key_at(at))


def _of_results(loop: LoopRecord, records: Any) -> list[Key] | None:
    if not (own := loop.source.index_fields):
        return None
    indexes, results = loop.placed_results()
    if len(results) != len(records) or not all(map(operator.is_, results, records)):
        return None
    return [index if index == UNPAIRED else own[index] for index in indexes]


def with_key(record: Any, key: Mapping[Any, Any]) -> dict[Any, Any]:
    if type(record) is not dict:
        fields = fields_in(record)
        is_plain = fields is None or isinstance(record, tuple)
        record = {VALUE_COLUMN: record} if is_plain else simplify(record)
    return {**key, **record}
