"""What the items of one run share while it lasts. The plan is shared by runs, so it has none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from flownb.engine.calls.context import Call, Tools
from flownb.engine.record.run import RunRecord
from flownb.engine.run.memo import Memo
from flownb.engine.run.resume import Resume
from flownb.engine.run.watch import Watch

InPort = tuple[str, str]  # a step's name, and the port's


@dataclass(slots=True)
class Hooks:
    """What a run's plugins do at the places that its plan leaves open. See Plugin for each."""

    hops: dict[InPort, Callable[[Any, Any], Any]] = field(default_factory=dict)
    placed: dict[InPort, Call] = field(default_factory=dict)
    stored: dict[InPort, Call] = field(default_factory=dict)
    see_each_hop: bool = False  # so no step is fused
    group_formed: list[Callable[..., None]] = field(default_factory=list)
    delivered: Callable[[Any], None] | None = None
    released: Callable[[Any], None] | None = None
    claim: Callable[[Any, Any], Any] | None = None
    source: Callable[..., tuple[Any, Any]] | None = None
    meet: Callable[..., None] | None = None
    feed: Callable[..., Any] | None = None


_NO_HOOKS = Hooks()


class RunState:
    __slots__ = (
        "denied",
        "files",
        "hooks",
        "memo",
        "record",
        "resume",
        "running",
        "stop",
        "tally",
        "tools",
        "trial_left",
        "watch",
        "with_frames",
    )

    def __init__(self, record: RunRecord, tools: Tools, memo: Memo) -> None:
        self.record, self.tools, self.memo = record, tools, memo
        self.stop, self.tally = tools.stop, tools.tally  # each hop needs these
        self.running: set[Any] = set()  # the runs of loops
        self.files: dict[int, Any] = {}  # of each step that writes
        self.trial_left: dict[str, int] = {}  # the items that each outermost loop may still take
        self.denied: dict[int, tuple[int, float]] = {}  # each step's calls in a row, and since when
        self.with_frames: set[int] = set()  # the ids of the errors that keep their variables
        self.hooks = _NO_HOOKS
        self.resume: Resume | None = None
        self.watch: Watch | None = None

    def has_called_steps(self) -> bool:
        return any(self.tally.seconds) or any(self.tally.wasted)
