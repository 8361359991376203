"""Notices, for a few look-ups, that something which a function reads has been rebound."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from flownb.identity.libraries import is_users_class
from flownb.identity.values import IMMUTABLE, is_namespace

MOST_INSIDE = 48  # elements of containers and attributes of objects, besides the variables
_SIZED = (list, dict, set, deque)


class Watched:
    def __init__(self) -> None:
        self._places: set[tuple[int, Any]] = set()
        self._items: list[tuple[Any, Any, Any]] = []  # each an owner, a name and the value
        self._attributes: list[tuple[Any, str, Any]] = []
        self._equals: list[tuple[Callable[[Any], Any], Any, Any]] = []
        self._room = MOST_INSIDE

    def has_changed(self) -> bool:
        try:
            for owner, name, value in self._items:
                if owner[name] is not value:
                    return True
            for owner, name, value in self._attributes:
                if getattr(owner, name) is not value:
                    return True
            for read, owner, value in self._equals:
                if read(owner) != value:
                    return True
        except (LookupError, AttributeError, ValueError):
            return True
        return False

    def _is_new(self, owner: Any, name: Any) -> bool:
        before = len(self._places)
        self._places.add((id(owner), name))
        return len(self._places) > before

    def item(self, owner: Mapping[Any, Any] | list[Any], key: Any) -> None:
        if self._is_new(owner, key):
            self._items.append((owner, key, owner[key]))

    def attributes(self, owner: Any, *names: str) -> None:
        for name in names:
            if self._is_new(owner, name):
                self._attributes.append((owner, name, getattr(owner, name)))

    def equal(self, owner: Mapping[str, str], key: str) -> None:
        self._equals.append((operator.itemgetter(key), owner, owner[key]))

    def inside(self, value: Any, counts: Callable[[str, Any], bool], depth: int = 3) -> None:
        """The length of a container, and the elements of a small one or of the user's object."""
        if type(value) in IMMUTABLE or (callable(value) and not hasattr(value, "__dict__")):
            return
        keys: list[Any] = []
        if (is_users_class(type(value)) or is_namespace(value)) and hasattr(value, "__dict__"):
            value = vars(value)
            keys = [name for name, each in value.items() if counts(str(name), each)]
        elif type(value) in _SIZED:
            self._equals.append((len, value, len(value)))
            if type(value) in (list, dict) and len(value) <= self._room:
                keys = list(value if type(value) is dict else range(len(value)))
        for key in keys[: max(0, self._room)]:
            self._room -= 1
            self.item(value, key)
        for key in keys if depth > 1 and self._room > 0 else ():
            self.inside(value[key], counts, depth - 1)
