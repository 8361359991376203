"""Lists and deletes the stored runs."""

from __future__ import annotations

import contextlib
import json
import time
from datetime import datetime
from typing import Any

from flownb.durable.files import RunFile, find, heading_of, run_files
from flownb.engine import DROPPED, FAILED, OK, PENDING
from flownb.errors import FlowError
from flownb.stores.database import Database, StoreError

DAY_SECONDS = 86_400
COUNTS = ("total", "ok", "dropped", "failed", "pending")


def stored_runs() -> list[dict[str, Any]]:
    """A row for each durable run, the latest first, with the counts of its outermost loops.

    ``status`` is a Run's, or ``killed`` if its process died, or ``unreadable``.
    """
    return [_row(file) for file in run_files()]


def _row(file: RunFile) -> dict[str, Any]:
    started = datetime.fromtimestamp(file.started_ns // 10**9).astimezone()
    row: dict[str, Any] = {"id": file.run_id, "flow": None, "status": "unreadable"}
    row |= {"started": started, **dict.fromkeys(COUNTS), "bytes": None}
    with contextlib.suppress(StoreError), file.open() as database:
        heading = heading_of(database)
        row |= {"flow": heading.flow, "status": file.status(heading), **counts_of(database)}
    with contextlib.suppress(OSError):
        row["bytes"] = sum(path.stat().st_size for path in file.parts())
    return row


def counts_of(database: Database) -> dict[str, int]:
    if summary := heading_of(database).counts:
        return json.loads(summary)  # type: ignore[no-any-return]
    sums = dict(
        database.rows(
            "SELECT status, sum(items) FROM fates "
            "WHERE attempt = (SELECT min(attempt) FROM fates) GROUP BY status"
        )
    )
    ended = [sums.get(status, 0) for status in (OK, DROPPED, FAILED)]
    total = max(sums.get(PENDING) or 0, sum(ended))
    return dict(zip(COUNTS, (total, *ended, total - sum(ended)), strict=True))


def delete_runs(run_id: str | None = None, older_than_days: float | None = None) -> int:
    """Delete the run whose id starts with *run_id*, or all that started that many days ago or more.

    Gives how many were deleted. A run that is still going is never deleted, and the keys of
    ``once=`` stay. Raises FlowError if *run_id* is not of one stored run that has stopped.
    """
    if (run_id is None) == (older_than_days is None):
        raise ValueError("give a run's id, or older_than_days=, which may be 0 for all of them")
    try:
        if older_than_days is None:
            files = [find(run_id or "")]
        elif older_than_days >= 0:
            latest_ns = (time.time() - older_than_days * DAY_SECONDS) * 1e9
            files = [f for f in run_files() if f.started_ns <= latest_ns and not f.is_locked()]
        else:
            raise ValueError(f"older_than_days is 0 or more, not {older_than_days!r}")
        for file in files:
            file.delete()
    except StoreError as error:
        raise FlowError(f"Cannot delete: {error}") from None
    return len(files)
