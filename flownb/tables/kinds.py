"""Takes rows from a table and puts columns in it, whichever library it is of."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd

from flownb.engine import cells_of, library_of
from flownb.files.writing.values import to_plain
from flownb.tables.columns import are_same, chosen_texts, column_like, column_that_may_miss


class PandasTable:
    def __init__(self, table: Any) -> None:
        self.table = table

    def take(self, places: Sequence[int]) -> None:
        self.table = self.table.take(places)

    def cells(self, name: Any) -> list[Any]:
        return cells_of(self._column(name))

    def _column(self, name: Any) -> Any:
        return self.table.iloc[:, list(self.table.columns).index(name)]

    def new(self, name: Any, values: Sequence[Any], kinds: set[type] | None = None) -> Any:
        return column_that_may_miss(values, kinds)

    def replacing(self, name: Any, values: Sequence[Any]) -> Any:
        """With the column's type, if that holds them."""
        model = self._column(name)
        if (made := column_like(values, model)) is not None:
            return made
        made = column_that_may_miss(values)
        return made.to_numpy(model.dtype) if _fits(made, model.dtype) else made

    def texts(self, choices: Sequence[str | None], codes: Any) -> Any:
        return chosen_texts(choices, codes)

    def spread(self, made: Any, has_value: Any) -> Any:
        """With a missing value in each of the other rows."""
        places = np.where(has_value, np.cumsum(has_value) - 1, -1)
        values = pd.Series(made, dtype=made.dtype, copy=False).array
        spread = pd.Series(values.take(places, allow_fill=True), dtype=made.dtype)
        return spread.where(has_value, None) if made.dtype.name == "object" else spread

    def with_columns(self, columns: Mapping[Any, Any], without: Sequence[Any]) -> Any:
        table = self.table.drop(columns=without) if without else self.table.copy(deep=False)
        if pd.__version__.startswith("2."):  # it has no copy on write
            table = table.copy()
        for name, made in columns.items():
            values = made.array if isinstance(made, pd.Series) else made
            table[name] = pd.Series(values, table.index, dtype=made.dtype, copy=False)
        return table


def _fits(made: Any, dtype: Any) -> bool:
    return getattr(made.dtype, "numpy_dtype", None) == dtype and not made.isna().any()


class OtherTable:
    """Of Polars or Arrow."""

    def __init__(self, table: Any) -> None:
        import narwhals

        self._narwhals, self._frame = narwhals, narwhals.from_native(table, eager_only=True)
        self._library = sys.modules[library_of(table)]
        self._is_polars = library_of(table) == "polars"

    def take(self, places: Sequence[int]) -> None:
        self._frame = self._frame[np.asarray(places, dtype=np.int64)]

    def cells(self, name: Any) -> list[Any]:
        return cells_of(self._frame[name].to_native())

    def replacing(self, name: Any, values: Sequence[Any]) -> Any:
        own = self._frame[name].to_native()
        with contextlib.suppress(Exception):  # each type has its own errors
            made = self._column(values, own.dtype if self._is_polars else own.type)
            if are_same(cells_of(made), values):
                return made
        return self.new(name, values)

    def new(self, name: Any, values: Sequence[Any], kinds: set[type] | None = None) -> Any:
        kinds = (kinds or set(map(type, values))) - {NoneType}
        if len(kinds) < 2 and kinds <= {int, float, bool, str}:
            with contextlib.suppress(Exception):  # such as an integer of over 64 bits
                return self._column(values)
        return self._of_any_values(name, values, kinds)

    def _of_any_values(self, name: Any, values: Sequence[Any], kinds: set[type]) -> Any:
        try:
            is_as_it_is = all(kind.__module__ in ("numpy", "datetime", "decimal") for kind in kinds)
            plain = values if is_as_it_is else [to_plain(each, _same) for each in values]
            if self._is_polars:
                rows = [{"cell": each} for each in plain]
                made = self._library.from_dicts(rows, infer_schema_length=None)["cell"]
            else:
                made = self._column(plain)
            if is_as_it_is or all(map(_holds, cells_of(made), plain)):
                return made
            why = "no one type holds all its values"
        except Exception as error:
            why = str(error)
        if self._is_polars:
            return self._column(values, self._library.Object)
        raise ValueError(
            f"an Arrow table cannot hold the results' field {name!r} ({why}). Give it one type "
            "in the step, or read the results from run.outputs()."
        )

    def _column(self, values: Sequence[Any], dtype: Any = None) -> Any:
        if self._is_polars:
            return self._library.Series(values=values, dtype=dtype)
        return self._library.chunked_array([self._library.array(values, dtype)])

    def texts(self, choices: Sequence[str | None], codes: Any) -> Any:
        own = self._column(choices, self._library.String if self._is_polars else "string")
        return own.gather(codes) if self._is_polars else own.take(codes)

    def spread(self, made: Any, has_value: Any) -> Any:
        places = np.cumsum(has_value) - 1
        if self._is_polars:
            return made.gather(
                self._library.Series(places).scatter(np.flatnonzero(~has_value), None)
            )
        return made.take(self._library.array(places, mask=~has_value))

    def with_columns(self, columns: Mapping[Any, Any], without: Sequence[Any]) -> Any:
        made = [
            self._narwhals.from_native(each, series_only=True).alias(str(name))
            for name, each in columns.items()
        ]
        return self._frame.drop(without).with_columns(made).to_native()


def _same(value: Any) -> Any:
    return value


def _holds(cell: Any, value: Any) -> bool:
    """A struct has None for each field that only other rows have."""
    if isinstance(value, dict):
        return isinstance(cell, dict) and all(_holds(cell.get(at), value[at]) for at in value)
    if isinstance(value, list):
        return isinstance(cell, list) and len(cell) == len(value) and all(map(_holds, cell, value))
    is_same_kind = isinstance(cell, bool) == isinstance(value, bool)
    return is_same_kind and bool(cell == value or (cell != cell and value != value))


def table_of_kind(table: Any) -> PandasTable | OtherTable:
    return PandasTable(table) if library_of(table) == "pandas" else OtherTable(table)


def columns_as_models(table: Any) -> dict[Any, pd.Series[Any]]:
    """For ``column_like``: a Series of pandas for each column that has a type worth keeping."""
    if library_of(table) == "pandas":
        return dict(table.items())
    import narwhals

    frame = narwhals.from_native(table, eager_only=True)
    models: dict[Any, pd.Series[Any]] = {}
    for name, dtype in frame.schema.items():
        kind = type(dtype).__name__
        if dtype.is_integer() or kind == "Boolean":
            nullable = "boolean" if kind == "Boolean" else kind.replace("128", "64")
            has_gaps = frame[name].null_count()
            plain = pd.api.types.pandas_dtype(nullable).numpy_dtype  # type: ignore[union-attr]
            models[name] = pd.Series([], dtype=nullable if has_gaps else plain)
        elif kind == "Float32":
            models[name] = pd.Series([], dtype="float32")
        elif isinstance(dtype, narwhals.Enum):
            models[name] = pd.Series([], dtype=pd.CategoricalDtype(list(dtype.categories), True))
        elif kind == "Categorical":
            categories = frame[name].drop_nulls().unique(maintain_order=True).to_list()
            models[name] = pd.Series([], dtype=pd.CategoricalDtype(categories))
    return models
