"""A run in one line of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from html import escape

from flownb.engine import Snapshot
from flownb.errors import counted
from flownb.progress import Progress

WORDS = {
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
    trial = ['<b class="flow-is-partial">Trial</b>'] * (snapshot.limit is not None)
    word = f'<b class="flow-is-{snapshot.status}">{WORDS[snapshot.status]}</b>'
    return " · ".join([*trial, word, *facts])


def serving_line(url: str | None, by_trigger: Mapping[str, Counter[str]], *, is_over: bool) -> str:
    """As HTML."""
    state = ("cancelled", "Stopped serving") if is_over else ("running", "Serving")
    facts = ['<b class="flow-is-{}">{}</b>'.format(*state)]
    facts[0] += f" at <code>{escape(url)}</code>" if url and not is_over else ""
    for trigger, counts in sorted(by_trigger.items()):
        own = [f"{escape(trigger)}: {counted(counts.total(), 'run')}"]
        for status, ink in (("failed", "failed"), ("partial", "partial"), ("cut", "partial")):
            own += [f'<b class="flow-is-{ink}">{counts[status]:,} {status}</b>'] * bool(
                counts[status]
            )
        facts.append(", ".join(own))
    return " · ".join(facts)


def _rate(per_second: float) -> str:
    if per_second < 1:
        return f"{duration(1 / per_second)} each"
    return f"{per_second:.1f}/s" if per_second < 10 else f"{per_second:,.0f}/s"
