"""Hides credentials in a copy of a value that is made for display."""

import dataclasses
import sys
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

from flownb.masking.looks import may_be_a_credential
from flownb.masking.names import is_credential, is_surely_credential
from flownb.masking.text import HIDDEN, mask_text

CUT = "… (not shown)"

MAX_VALUES = 100_000  # looked at in one call of mask
MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 50
MOST_LEVELS, MOST_PARTS = 2, 200  # of a value under a name such as `auth`


def mask(value: Any, *, copy: bool = False) -> Any:
    """A copy of *value* for display with its credentials hidden, or *value* if it has none.

    A model or dataclass that has some becomes a dict, and any other object its masked repr. What
    lies beyond the limits of size and depth, or inside itself, is cut, and the copy says so.
    With *copy*, dicts and lists are always copied, so that later edits to *value* do not show.
    """
    return _Masker(copy).visit(value)


class _Masker:
    def __init__(self, always_copies: bool) -> None:
        self.always_copies = always_copies
        self.values_left = MAX_VALUES
        self.characters_left = MAX_CHARACTERS
        self.inside: set[int] = set()

    def visit(self, value: Any) -> Any:
        self.values_left -= 1
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, bytes | bytearray):
            text = value[: MAX_CHARACTERS + 1].decode("latin-1")
            masked = self._text(text)
            return value if masked is text else masked.encode("latin-1", "replace")
        if id(value) in self.inside or len(self.inside) >= MAX_DEPTH:
            return CUT
        self.inside.add(id(value))
        try:
            return self._compound(value)
        except Exception:  # a user's own repr or iterator; what cannot be checked is not shown
            return f"<{type(value).__name__}>"
        finally:
            self.inside.remove(id(value))

    def _text(self, text: str) -> str:
        room = max(self.characters_left, 256)
        self.characters_left -= len(text)
        return mask_text(text) if len(text) <= room else mask_text(text[:room]) + CUT

    def _compound(self, value: Any) -> Any:
        if (fields := _fields_of(value)) is not None:
            masked = self._fields(fields)
            return value if masked is fields else masked
        if isinstance(value, tuple) and len(value) == 2 and _is_hidden(*value):
            return value[0], HIDDEN
        if isinstance(value, list | tuple | set | frozenset | deque):
            return self._items(value)
        if type(value).__name__ == "DataFrame" and hasattr(value, "assign"):
            columns = [name for name in value.columns if is_credential(name)]
            for name in columns:
                hidden = [  # its repr shows only the ends
                    MOST_PARTS <= place < len(value) - MOST_PARTS or _is_hidden(name, cell)
                    for place, cell in enumerate(value[name].tolist())
                ]
                value = value.assign(**{name: value[name].astype(object).mask(hidden, HIDDEN)})
            self.values_left -= 1000  # its repr is slow
        text = repr(value)
        shown = self._text(text)
        return value if shown is text else shown

    def _fields(self, fields: Mapping[Any, Any]) -> Mapping[Any, Any]:
        copy: dict[Any, Any] = {}
        changed = self.always_copies
        for name, value in fields.items():
            if self.values_left <= 0:
                return {**copy, CUT: len(fields) - len(copy)}
            # Headers are often listed as {"name": ..., "value": ...}.
            label = fields.get("name", fields.get("key")) if name == "value" else name
            shown_name = self._text(name) if isinstance(name, str) else name
            copy[shown_name] = shown = HIDDEN if _is_hidden(label, value) else self.visit(value)
            changed = changed or shown is not value or shown_name is not name
        return copy if changed else fields

    def _items(self, items: Any) -> Any:
        copy: list[Any] = []
        changed = self.always_copies
        for item in items:
            if self.values_left <= 0:
                return [*copy, CUT]
            copy.append(self.visit(item))
            changed = changed or copy[-1] is not item
        if not changed:
            return items
        return tuple(copy) if isinstance(items, tuple) else copy


def _is_hidden(name: Any, value: Any) -> bool:
    if not is_credential(name) or value is None or isinstance(value, bool | float):
        return False
    if is_surely_credential(name):
        return not isinstance(value, str) or value != ""
    is_login = isinstance(value, tuple) and len(value) == 2 and name.lower().endswith("auth")
    return is_login or _holds_an_odd_text(value, MOST_LEVELS)


def _holds_an_odd_text(value: Any, levels: int) -> bool:
    """What is too large to look through is taken to."""
    if isinstance(value, str | bytes):
        return may_be_a_credential(value if isinstance(value, str) else value.decode("latin-1"))
    if value is None or isinstance(value, int | float):
        return False
    fields = _fields_of(value)
    parts = value if fields is None else fields.values()
    if fields is None and not isinstance(value, list | tuple | set | frozenset):
        return not hasattr(value, "dtype")
    looked_at = list(islice(parts, MOST_PARTS + 1))
    is_too_large = not levels or len(looked_at) > MOST_PARTS
    return is_too_large or any(_holds_an_odd_text(part, levels - 1) for part in looked_at)


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    model: Any = getattr(sys.modules.get("pydantic.main"), "BaseModel", ())  # slow to import
    if isinstance(value, model):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        return {field.name: getattr(value, field.name) for field in fields if field.repr}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if type(value).__name__ == "Series" and hasattr(value, "to_dict") and len(value) <= 1000:
        return dict(value.to_dict())
    return None
