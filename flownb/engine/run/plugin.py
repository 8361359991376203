"""How durable runs, remote steps and tracing take part in a run that knows nothing of them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from flownb.engine.calls.context import Call
from flownb.engine.concurrency.waiting import Stop
from flownb.engine.define.component import Lazy
from flownb.engine.options.remember import Memory
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import Path
from flownb.engine.run.arrivals import Claim
from flownb.engine.run.groups import GroupRun, Hold
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.sources.base import Source
from flownb.engine.sources.contents import Feed
from flownb.graph.model import Step


class Plugin:
    """Made for one run. What takes a step is asked as that starts, once for each."""

    watches_hops = False  # it must see each message, so steps are not fused

    def around_run(self, record: RunRecord, stop: Stop) -> contextlib.AbstractContextManager[Any]:
        """Entered before any other hook, and left when the run has its status."""
        return contextlib.nullcontext()

    def place(self, step: Step, port: str) -> Call | None:
        """One try of a step that runs elsewhere."""
        return None

    def memory(self, option: str, step: Step, port: str) -> Memory | None:
        """For a step that has ``cache=`` or ``once=``."""
        return None

    def wrap_hop(self, step: Step, receive: Send) -> Send:
        """Wraps a message's delivery to a step, with all that follows downstream."""
        return receive

    def group_formed(self, group: GroupRun) -> None:
        """A batch or a match is about to be sent."""

    def event(self, name: str, step: str, at: ItemRun | None, details: dict[str, Any]) -> None:
        """Told of each ``retry``, ``drop``, ``duplicate`` and ``error``."""


class Journal(Plugin):
    """Stores a run as it goes. A resume runs the flow from the start, against what is stored."""

    watches_hops = True
    run_id: str
    message: Any
    limit: int | None
    entry: tuple[str, str] | None = None

    def begin(self, top: ItemRun) -> None:
        """The first message is about to be sent."""
        raise NotImplementedError

    def wrap_work(self, step: Step, call: Call, emits: bool) -> Call:
        """Wraps the work of each in-port: inside validation, outside ``once`` and ``retry``."""
        raise NotImplementedError

    def delivered(self, at: ItemRun) -> None:
        """An item's or a group's delivery has ended, and the record says how."""
        raise NotImplementedError

    def released(self, at: ItemRun) -> None:
        """Likewise for an item that has gone on from a step that held it."""
        raise NotImplementedError

    def meet(self, loop: str, path: Path, source: Source) -> None:
        """A loop's run has its source, and has not started. Raises CannotResume."""
        raise NotImplementedError

    def feed(self, feed: Feed, loop: LoopRun, may_reorder: bool) -> Feed:
        """The items that the loop's workers take."""
        raise NotImplementedError

    def claim(self, hold: Hold, message: Any) -> Claim | None:
        """Which earlier group a held message must go into again, if any."""
        raise NotImplementedError

    def source(
        self, path: Path, lazy: Lazy | None, unpack: Callable[[], tuple[Any, Any]]
    ) -> tuple[Any, Any]:
        """The source and context of the loop's run at *path*."""
        raise NotImplementedError
