"""What the browser's tab says of a long run."""

from __future__ import annotations

from collections.abc import Iterable
from time import monotonic
from weakref import WeakSet

from flownb.canvas.widget.status import WORDS
from flownb.flow import Flow
from flownb.notebook.browser import tell
from flownb.progress import Pace
from flownb.run import Run

LONG_SECONDS, EVERY_SECONDS = 2.0, 1.0


class Title:
    def __init__(self) -> None:
        self._long_runs: WeakSet[Run] = WeakSet()
        self._told_at = 0.0

    def follow(self, flows: Iterable[Flow]) -> None:
        for run in [run for run in self._long_runs if run.status != "running"]:
            self._long_runs.discard(run)
            self._tell(f"{WORDS[run.status]}: {run.flow.name}", has_ended=True)
        if monotonic() - self._told_at < EVERY_SECONDS:
            return
        runs = (flow.last for flow in flows if flow.server is None)
        for run in (run for run in runs if run and run.status == "running"):
            if (snapshot := run.snapshot()).seconds >= LONG_SECONDS:
                self._long_runs.add(run)
                now = Pace(run.graph).measure(snapshot)
                done = "" if now is None else f"{now.finished:,} "
                if now and now.expected:
                    done = f"{int(100 * now.finished / now.expected)}% "
                self._tell(f"{done or 'Running '}{run.flow.name}", has_ended=False)
                return

    def _tell(self, text: str, *, has_ended: bool) -> None:
        self._told_at = monotonic()
        tell("title", {"text": text, "ended": has_ended})
