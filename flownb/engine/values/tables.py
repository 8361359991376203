"""Tables as rows, and records as fields. No library is imported until one of its tables comes."""

from __future__ import annotations

import dataclasses
import operator
import sys
from collections.abc import Collection, Mapping
from importlib import import_module
from importlib.util import find_spec
from itertools import repeat
from typing import Any

from flownb.engine.values.models import is_model_instance

ITEM_COLUMN = "item"  # of the items that have no fields
STATUS_COLUMNS = ("flow_status", "flow_error")
_ROWS_AT_ONCE = 500
_NARROW = {"float32": "float32", "float": "float32", "float16": "float16", "halffloat": "float16"}


def library_of(value: Any) -> str:
    """Of its class, or of the one that this is made from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), "")


def snapshot_of_table(value: Any) -> Any:
    """A table of pandas, Polars or Arrow that later edits leave alone. None if it is no table."""
    if (library := library_of(value)) == "pandas":
        pandas = sys.modules["pandas"]
        if not isinstance(value, pandas.DataFrame):
            return None
        return _with_unique_names(value.copy(deep=pandas.__version__.startswith("2.")))
    if not any(hasattr(type(value), name) for name in ("columns", "schema")):
        return None
    if library == "pyarrow" and not hasattr(value, "columns"):  # a reader, or a dataset
        value = value.read_all() if hasattr(value, "read_all") else value.to_table()
    if library == "pyarrow":
        return _with_unique_names(sys.modules["pyarrow"].table(value))
    import narwhals

    frame = narwhals.from_native(value, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        return None
    if library == "polars":
        return frame.lazy().collect().to_native().clone()
    if find_spec("pyarrow") is None:
        raise ImportError(
            f'a loop over a {type(value).__name__} needs pyarrow: pip install "flownb[parquet]"'
        )
    collected = frame.lazy().collect().to_native()
    if library_of(collected) == "pyarrow":  # NumPy's types would make floats of whole numbers
        collected = collected.to_pandas(types_mapper=import_module("pandas").ArrowDtype)
    return snapshot_of_table(collected)


def _with_unique_names(table: Any) -> Any:
    seen = set()
    for name in names_of(table):
        if name in seen:
            raise ValueError(
                f"the table has more than one column named {name!r}, and a row can hold only one. "
                "Rename them first."
            )
        seen.add(name)
    return table


def names_of(table: Any) -> list[Any]:
    return list(table.column_names if library_of(table) == "pyarrow" else table.columns)


def first_rows(table: Any, count: int | None) -> Any:
    return table.iloc[:count] if library_of(table) == "pandas" else table[:count]


def cells_of(column: Any) -> list[Any]:
    """A missing value is None, except NaN in a column of NumPy's floats."""
    if (library := library_of(column)) != "pandas":
        return column.to_pylist() if library == "pyarrow" else column.to_list()  # type: ignore[no-any-return]
    cells: list[Any] = column.tolist()
    if not (hasattr(column.dtype, "char") and column.dtype.kind in "biufc") and column.hasnans:
        for index in column.isna().to_numpy().nonzero()[0].tolist():
            cells[index] = None
    return cells


def rows_of(table: Any, names: list[Any]) -> list[dict[Any, Any]]:
    """Reading by column keeps each column's own type."""
    empty, count, rows = dict.fromkeys(names), len(table), list[dict[Any, Any]]()
    if library_of(table) == "pandas":  # which would take a tuple or True for another kind of key
        table = dict(table.items())
    columns = [cells_of(table[name]) for name in names]
    for start in range(0, count, _ROWS_AT_ONCE):  # filling copies is quicker than dict(zip())
        some = list(map(dict.copy, repeat(empty, min(_ROWS_AT_ONCE, count - start))))
        for name, cells in zip(names, columns, strict=True):
            any(map(operator.setitem, some, repeat(name), cells[start : start + _ROWS_AT_ONCE]))
        rows += some
    return rows


def index_fields_of(labels: Any, columns: Collection[Any]) -> list[dict[Any, Any]] | None:
    """Each row's named levels, but for those that are columns too."""
    levels = [
        at for at, name in enumerate(labels.names) if name is not None and name not in columns
    ]
    if not levels:
        return None
    cells = [cells_of(labels.get_level_values(level).to_series()) for level in levels]
    names = [labels.names[level] for level in levels]
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def narrow_columns_of(table: Any) -> dict[Any, str]:
    """Those of floats under 64 bits, whose cells have come as Python's."""
    types = table.schema.types if library_of(table) == "pyarrow" else table.dtypes
    spelled = (str(each).lower().removesuffix("[pyarrow]") for each in types)
    return {
        name: _NARROW[kind]
        for name, kind in zip(names_of(table), spelled, strict=True)
        if kind in _NARROW
    }


def is_column(value: Any) -> bool:
    """A Series or an array of pandas, Polars or Arrow."""
    kinds = {kind.__name__ for kind in type(value).__mro__}
    return bool(library_of(value)) and not kinds.isdisjoint(("Series", "Array", "ChunkedArray"))


def table_of_column(column: Any) -> Any:
    name = getattr(column, "name", None)
    name = ITEM_COLUMN if name in (None, "") else name
    if library_of(column) == "pyarrow":
        return sys.modules["pyarrow"].table({name: column})
    return snapshot_of_table(column.to_frame(name))


def fields_in(message: Any) -> Mapping[Any, Any] | None:
    """Those of a dict, a model, a dataclass, a named tuple or a Series. None if it has none."""
    if isinstance(message, dict | Mapping):
        return message
    if is_model_instance(message):
        return dict(message) if message.model_extra else vars(message)
    if dataclasses.is_dataclass(message) and not isinstance(message, type):
        return {field.name: getattr(message, field.name) for field in dataclasses.fields(message)}
    if isinstance(message, tuple) and hasattr(message, "_asdict"):
        return dict(message._asdict())
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(message, pandas.Series) and message.index.is_unique:
        return message.to_dict()  # type: ignore[no-any-return]
    return None
