"""A message as it is now, for a sample: later edits do not show, and a large one costs little."""

from __future__ import annotations

import copy
import dataclasses
from itertools import islice
from typing import Any

from flownb.engine.values.containers import are_scalars
from flownb.engine.values.models import is_model_instance
from flownb.engine.values.tables import first_rows, library_of
from flownb.identity.values import IMMUTABLE

MOST_PARTS, MOST_IN_ALL, MOST_LEVELS = 100, 1000, 8


class More:
    def __init__(self, count: int) -> None:
        self._count = count

    def __repr__(self) -> str:
        return f"… {self._count:,} more"


def glimpse(message: Any) -> Any:
    if type(message) in IMMUTABLE:
        return message
    try:
        return _Glimpser().of(message, MOST_LEVELS)
    except Exception:  # another thread is editing it, or it runs the user's code
        return f"<a {type(message).__name__}>"


class _Glimpser:
    _room = MOST_IN_ALL

    def of(self, value: Any, levels: int) -> Any:
        if type(value) in IMMUTABLE:
            return value
        if isinstance(value, dict | list | set | tuple) and not hasattr(value, "_fields"):
            return self._container(value, levels - 1)
        if is_model_instance(value) or dataclasses.is_dataclass(type(value)):
            twin = copy.copy(value)
            for name, field in list(getattr(twin, "__dict__", {}).items()) if levels > 0 else ():
                vars(twin)[name] = self.of(field, levels - 1)
            return twin
        if library_of(value) == "pandas" and hasattr(value, "iloc"):
            return first_rows(value, MOST_PARTS).copy()
        is_array = type(value).__name__ == "ndarray" and value.size <= 100 * MOST_IN_ALL
        return value.copy() if is_array else value

    def _container(self, value: Any, levels: int) -> Any:
        count = max(0, min(MOST_PARTS, self._room, len(value))) * (levels >= 0)
        self._room -= count
        is_all_shown = count == len(value) and type(value) in (dict, list)
        if is_all_shown and are_scalars(value.values() if type(value) is dict else value):
            return value.copy()
        rest = [More(len(value) - count)] * (count < len(value))
        if isinstance(value, dict):
            fields = {key: self.of(each, levels) for key, each in islice(value.items(), count)}
            return fields | dict.fromkeys("…", *rest) if rest else fields
        parts = [self.of(each, levels) for each in islice(value, count)] + rest
        return next(kind for kind in (list, set, tuple) if isinstance(value, kind))(parts)
