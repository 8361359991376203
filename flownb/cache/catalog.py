"""Lists and clears a folder's cache."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

from flownb.errors import FlowError
from flownb.stores.database import StoreError
from flownb.stores.results import Results, path_for

COLUMNS = ("flow", "step", "entries", "bytes", "last_used")


def cached_steps(folder: Path) -> list[dict[str, Any]]:
    """A row for each step that has results, the latest first. Steps may share theirs."""
    try:
        rows = Results.of(folder).listing() if path_for(folder).exists() else []
    except StoreError as error:
        raise FlowError(f"Cannot list the cache: {error}") from None
    return [
        dict(zip(COLUMNS, (*row, datetime.fromtimestamp(int(used)).astimezone()), strict=True))
        for *row, used in rows
    ]


def clear_cache(folder: Path, flow: str, step: str | None, *, failed: bool) -> int:
    """Gives how many results were forgotten."""
    if not path_for(folder).exists():
        return 0
    try:
        return Results.of(folder).clear(flow, step, failed=failed)
    except StoreError as error:
        raise FlowError(f"Cannot clear the cache: {error}") from None
