"""Messages as the rows of a DataFrame, with no value altered on the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import pandas as pd

from flownb.engine import fields_in
from flownb.files.writing.values import VALUE_COLUMN
from flownb.tables.columns import column, column_like, column_that_may_miss

PLAIN = frozenset({str, int, float, bool, list, tuple, bytes, type(None)})


def table_of(
    messages: Sequence[Any],
    index: Any = None,
    models: Mapping[Any, Any] = {},
    *,
    plain: str = VALUE_COLUMN,
    may_miss: bool = False,
) -> pd.DataFrame:
    """Fields of dicts and models are columns; anything else is the column *plain*.

    A column has the type of its Series among *models*, if that holds its values.
    """

    def typed(name: Any, values: Sequence[Any], kinds: set[type] | None = None) -> Any:
        if name in models and (made := column_like(values, models[name])) is not None:
            return made
        if may_miss and any(value is None for value in values):
            return column_that_may_miss(values)
        return column(values, kinds)

    def fields(message: Any) -> Mapping[Any, Any]:
        return {plain: message} if (own := fields_in(message)) is None else own

    kinds = set(map(type, messages))
    if not messages:
        columns = {}
    elif kinds <= PLAIN:
        columns = {plain: typed(plain, messages, kinds)}
    else:
        rows = messages if kinds == {dict} else list(map(fields, messages))
        columns = {name: typed(name, values) for name, values in _columns(rows, kinds == {dict})}
    table = pd.DataFrame(columns, index=pd.RangeIndex(len(messages)), copy=False)
    if index is not None:
        table.index = index
    return table


def _columns(rows: Sequence[Mapping[Any, Any]], plain: bool) -> list[tuple[Any, list[Any]]]:
    if plain and len(set(map(len, rows))) == 1:
        try:
            return [(name, list(map(itemgetter(name), rows))) for name in rows[0]]
        except KeyError:
            pass
    names = dict.fromkeys(chain.from_iterable(rows))
    return [(name, [row.get(name) for row in rows]) for name in names]
