"""How far each step has come, as the badge says it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from flownb.engine import LoopState, Snapshot
from flownb.graph.model import Graph, Step


class Progress(NamedTuple):
    text: str
    fraction: float | None = None  # None where there is nothing to count toward


def loops_counted_in(graph: Graph) -> dict[str, str | None]:
    """For each body step, the loop whose items it counts; None after a split or a batch."""
    counted = {name: scope for name, scope in graph.scopes.items() if scope is not None}
    regrouped: set[str] = set()
    waiting = [
        name
        for name, step in graph.steps.items()
        if name in counted and step.role != "loop" and (step.splits or _regroups(step))
    ]
    while waiting:
        source = waiting.pop()
        for name in graph.followers[source]:
            if name not in regrouped and counted.get(name) == counted[source]:
                regrouped.add(name)
                waiting.append(name)
    return {name: None if name in regrouped else loop for name, loop in counted.items()}


def _regroups(step: Step) -> bool:
    return step.role == "holder" and step.callee.removeprefix("flownb.") != "unique"


def progress(counted_in: Mapping[str, str | None], snapshot: Snapshot) -> dict[str, Progress]:
    """The progress of each body step, and of each loop that is reading through a file."""
    finished = {
        name: snapshot.steps[name].finished for name in counted_in if name in snapshot.steps
    }
    furthest: dict[str | None, int] = {}
    for name, count in finished.items():
        furthest[counted_in[name]] = max(count, furthest.get(counted_in[name], 0))
    found = {}
    for name, count in finished.items():
        loop = counted_in[name]
        found[name] = _count(count, snapshot.loops.get(loop) if loop else None, furthest[loop])
    for name, state in snapshot.loops.items():
        if state.fraction is not None and not state.total_is_known:
            fraction = min(1, state.fraction)
            found[name] = Progress(f"{int(fraction * 100)}% read", fraction)
    return found


def _count(finished: int, loop: LoopState | None, furthest: int) -> Progress:
    if loop is None or not loop.total_is_known:
        return Progress(f"{finished:,}")
    finished = min(finished, loop.total)
    ended = loop.ok + loop.dropped + loop.failed
    if loop.pending:  # a quick loop's counts run ahead of its steps'
        ended = min(ended, furthest)
    # An item that has ended without this step was dropped, routed away or failed before it.
    due = loop.total - max(0, ended - finished)
    return Progress(f"{finished:,}/{due:,}", finished / due if due else None)


def badges(graph: Graph, snapshot: Snapshot | None) -> dict[str, str]:
    """Each badge's text by step: "N/M", or "N" where there is no total. Empty before a run.

    M is the loop's total, less the items that have ended without coming to the step.
    """
    found = progress(loops_counted_in(graph), snapshot) if snapshot else {}
    return {name: found[name].text for name in graph.steps if name in found}
