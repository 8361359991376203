"""Why a step that has stored results is called again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flownb.errors import listed
from flownb.identity.functions import changes_between


def what_changed(old: Mapping[str, Any], new: Mapping[str, Any], function: str) -> str:
    """Of the parts of two descriptions."""
    names = [name or function for name in changes_between(old, new)]
    return listed(list(dict.fromkeys(names)) or [function])


def reason(earlier: Mapping[str, Any], now: Mapping[str, Any], function: str) -> str | None:
    """Each is what a use of the cache is about: its ``parts``, and its input's ``fields``.

    None if the input is simply new.
    """
    parts = earlier.get("parts")
    if isinstance(parts, dict) and parts != now["parts"]:
        if earlier.get("python") != now["python"]:
            return "calling again, since the version of Python changed"
        return f"calling again, since {what_changed(parts, now['parts'], function)} changed"
    old, new = earlier.get("fields"), now["fields"]
    if isinstance(old, list) and new is not None and old != new:
        if added := [name for name in new if name not in old]:
            fields = "a new field" if len(added) == 1 else "new fields"
            return f"calling again, since the rows have {fields}, {listed(added)}"
        if gone := [str(name) for name in old if name not in new]:
            return f"calling again, since the rows no longer have {listed(gone)}"
        return "calling again, since the rows have their fields in another order"
    return None
