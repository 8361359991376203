"""The files that a call may read by a name in a string. Its result stands while they do."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from typing import Any

from flownb.engine import fields_in
from flownb.identity.functions import Description

Files = dict[str, tuple[int, int]]  # the size and the time of change of each

_OPENERS = ("open", "read_", "load", "imread", "fromfile", "from_file", "genfromtxt")
LONGEST_NAME, MOST_FIELDS = 1024, 200


class NamedFiles:
    """Of one version of a step: those named in its code and data, and in each input."""

    def __init__(self, description: Description) -> None:
        self._texts = [*description.facts.strings, *description.texts]
        self._own: list[str] | None = None

    @classmethod
    def of(cls, description: Description) -> NamedFiles | None:
        """None if its code opens none."""
        names = description.facts.names - {"loads", "load_dotenv", "openai"}
        return cls(description) if any(name.startswith(_OPENERS) for name in names) else None

    def now(self, given: Any) -> Files:
        if self._own is None:
            self._own = list(_facts_of(self._texts))
        fields = fields_in(given)
        parts = (
            given if isinstance(given, list | tuple) else () if fields is None else fields.values()
        )
        return _facts_of(chain(self._own, [given], islice(parts, MOST_FIELDS)))


def _facts_of(names: Iterable[Any]) -> Files:
    found = {}
    for name in names:
        if isinstance(name, str) and len(name) <= LONGEST_NAME and "\n" not in name:
            try:
                status = os.stat(os.path.expanduser(name))  # noqa: PTH111, PTH116  # half the time
            except (OSError, ValueError):
                continue
            if stat.S_ISREG(status.st_mode):
                found[name] = status.st_size, status.st_mtime_ns
    return found


def changed_among(files: Mapping[str, Any]) -> list[str]:
    now = _facts_of(files)
    return [name for name, then in files.items() if now.get(name) != then]
