"""Which of a flow's runs a resume goes on with, and what a fresh start would throw away."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from flownb.engine import COSTLY_SECONDS, Making, Progress, changed_names, seconds_at_stake
from flownb.errors import counted, listed, rough_time, say
from flownb.graph.model import Graph
from flownb.run import Run

if TYPE_CHECKING:
    from flownb.durable.latest import Stored


class FlowLike(Protocol):
    name: str
    names: Mapping[str, Any]
    folder: Path

    @property
    def graph(self) -> Graph: ...


class Standing(NamedTuple):
    """How far a run has come, in this process or in a journal, as a flow now sees it."""

    progress: Progress
    graph: Graph
    seconds: float  # that its finished calls would take again
    changed: list[str]  # the names of code and data, since it ran
    open: Callable[[], Run]

    @classmethod
    def of(cls, progress: Progress, graph: Graph, now: Graph, open: Callable[[], Run]) -> Standing:
        making = Making(now)
        seconds = sum(seconds_at_stake(progress, making).values())
        last = progress.made_with[-1][0] if seconds and progress.made_with else None
        changed = changed_names(last, making.code) if last else []
        return cls(progress, graph, seconds, changed, open)

    @property
    def is_costly(self) -> bool:
        return self.seconds >= COSTLY_SECONDS

    @property
    def has_mended_nothing(self) -> bool:
        """It is a resume that tried all that was left, in vain, and would only do so again."""
        before, counts = self.progress.failed_before, self.progress.counts
        return (
            bool(before)
            and counts.failed >= (before or 0)
            and not counts.pending
            and not self.changed
        )

    @property
    def done(self) -> str:
        counts, time = self.progress.counts, rough_time(self.progress.elapsed)
        if not sum(counts):
            return f"{time} of work done"
        took = f" ({time})" if self.is_costly else ""
        return f"{counts.ok + counts.dropped:,} of {counted(sum(counts), 'item')} done{took}"

    def question(self, name: str) -> str:
        verb = "has" if len(self.changed) == 1 else "have"
        since = f" Since then, {listed(self.changed)} {verb} changed." if self.changed else ""
        return f"The last run of {name} has {self.done}.{since}\nResume, and keep those results?"


class History:
    """It outlasts a new text of its flow."""

    whole: Run | None = None  # the latest that is no trial, and no message sent by hand
    aside: Run | None = None  # the latest of any other kind, if it came after that
    previous: Standing | None = None

    def __init__(self) -> None:
        self.of_cells: set[str] = set()  # the ids of the runs whose input a cell gave

    def note(self, run: Run) -> None:
        if run.record.limit is None and run.record.entry is None:
            self.whole, self.aside = run, None
        else:
            self.aside = run

    @property
    def may_be_costly(self) -> bool:
        """Of the whole run. It is quick."""
        if self.whole is None:
            return False
        record = self.whole.record
        return sum(record.tally.seconds) >= COSTLY_SECONDS or bool(record.earlier_seconds)

    def to_resume(self, flow: FlowLike) -> Run | None:
        """None if that is a stored one, or there is none."""
        whole, aside = self.whole, self.aside
        if whole is None and aside is not None and (stored := stored_whole_run(flow)):
            return aside if has_work_left(aside) and stored.status == "ok" else None
        return aside if has_work_left(aside) and not has_work_left(whole) else whole or aside

    def standing(self, flow: FlowLike) -> Standing | None:
        """Of the last whole run, in this process or stored."""
        if (run := self.whole) is not None:
            return Standing.of(
                run.execution.handover.progress(), run.graph, flow.graph, lambda: run
            )
        if (stored := stored_whole_run(flow)) is None or (found := stored.read()) is None:
            return None
        open_run = pkgutil.resolve_name("flownb:open_run")  # it makes a flow, so it lies above
        return Standing.of(
            *found, flow.graph, functools.partial(open_run, stored.file.run_id, flow.names)
        )

    def set_aside(self, flow: FlowLike) -> None:
        """Before a fresh start: keep the last whole run, if it is costly and the best so far."""
        if (last := self.standing(flow)) is None or not last.is_costly:
            return
        is_finished = last.progress.status in ("ok", "partial")
        if self.previous is None or is_finished or last.seconds > self.previous.seconds:
            self.previous = last._replace(open=functools.cache(last.open))
            say(f"Starting fresh. The run before, with {last.done}, is {flow.name}.previous.")


def stored_whole_run(flow: FlowLike) -> Stored | None:
    from flownb.durable import latest_whole_run

    return latest_whole_run(flow.name, flow.folder)


def has_work_left(run: Any) -> bool:
    return run is not None and run.status in ("partial", "failed", "cancelled", "killed")
