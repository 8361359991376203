"""A served flow as one picture. Its last run alone would hide every other trigger's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from flownb.canvas.widget.protocols import RunLike
from flownb.engine import Snapshot, StepState
from flownb.errors import counted
from flownb.graph.model import Graph


def snapshot_of(server: Any, graph: Graph) -> Snapshot:
    """Each step as its trigger's last run left it, and marked if it failed in an earlier one."""
    merged = Snapshot("ok", 0.0, {}, {}, frozenset())
    for run in server.latest_runs:
        own = run.snapshot()
        merged = replace(
            merged,
            steps={**merged.steps, **{name: at for name, at in own.steps.items() if at.received}},
            loops={**merged.loops, **{name: at for name, at in own.loops.items() if at.runs}},
            failed_steps=merged.failed_steps | own.failed_steps,
        )
    triggers = {
        name: StepState(
            received=counts.total(),
            failed=counts["failed"] + counts["partial"],
            control=counted(counts.total(), "run"),
        )
        for name, counts in server.counts_by_trigger.items()
        if name in graph.steps and graph.steps[name].role == "trigger"
    }
    return replace(merged, steps={**merged.steps, **triggers})


def run_to_show(server: Any, name: str) -> RunLike | None:
    """For a step or a wire: the latest in which it failed, or else the latest that came to it."""
    runs = [(run, run.snapshot()) for run in reversed(server.latest_runs)]
    step = name.partition(".")[0]
    failed = (run for run, own in runs if name in own.failed_steps)
    reached = (run for run, own in runs if step in own.steps and own.steps[step].received)
    return next(failed, None) or next(reached, None)
