"""A run in one line of text."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

from flownb.engine import Snapshot
from flownb.errors import counted
from flownb.progress import Progress

_WORDS = {
    "running": "Running",
    "ok": "Done",
    "partial": "Done, with failures",
    "failed": "Failed",
    "cancelled": "Stopped",
}


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} µs"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def status_line(snapshot: Snapshot, progress: Progress | None) -> str:
    """As HTML: the status, the items so far, and while it runs the rate and the time left."""
    facts = []
    if progress:
        if progress.total in (None, progress.finished):
            facts.append(counted(progress.finished, "item"))
        else:
            facts.append(f"{progress.finished:,} of {progress.total:,}")
        if progress.failed:
            facts.append(f"{progress.failed:,} failed")
    if snapshot.status != "running":
        facts.append(duration(snapshot.seconds))
    elif progress and progress.rate:
        facts.append(_rate(progress.rate))
        if progress.seconds_left is not None:
            facts.append(f"{duration(max(1, progress.seconds_left)).replace('.0', '')} left")
    facts += map(escape, progress.notes(snapshot) if progress else ())
    word = f'<b class="flow-is-{snapshot.status}">{_WORDS[snapshot.status]}</b>'
    return " · ".join([word, *facts])


def serving_line(url: str | None, counts: Mapping[str, int], last_run: str) -> str:
    """As HTML. The picture shows only the last run, so the counts tell of earlier failures."""
    facts = ['<b class="flow-is-running">Serving</b>']
    facts[0] += f" at <code>{escape(url)}</code>" if url else ""
    if counts:
        facts.append(counted(sum(counts.values()), "run"))
    for status in ("failed", "partial"):
        if counts.get(status):
            facts.append(f'<b class="flow-is-{status}">{counts[status]:,} {status}</b>')
    return " · ".join([*facts, f"last run: {last_run}"] if last_run else facts)


def _rate(per_second: float) -> str:
    if per_second < 1:
        return f"{duration(1 / per_second)} each"
    return f"{per_second:.1f}/s" if per_second < 10 else f"{per_second:,.0f}/s"
