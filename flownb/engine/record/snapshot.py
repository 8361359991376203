"""A run at one moment, as plain numbers. Whoever draws a run samples these."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["running", "ok", "partial", "failed", "cancelled"]


@dataclass(frozen=True)
class StepState:
    received: int = 0
    sent: int = 0
    dropped: int = 0  # in earlier runs of a resume too
    failed: int = 0  # includes failures that an error block then handled
    retries: int = 0
    finished: int = 0  # messages that it is done with, in earlier runs of a resume too
    working: int = 0  # messages inside it now; 0 for steps too quick to watch
    seconds: float | None = None  # its own time, scaled up from a sample; None if not watched
    control: Any = None  # the last state it sent on _control
    reused: int = 0  # calls that the cache, `once` or a journal has answered
    held_back: str | None = None  # how its service slows it now


@dataclass(frozen=True)
class LoopState:
    """All the runs of one loop, added up."""

    runs: int = 0
    total: int = 0  # the items seen so far
    ok: int = 0
    dropped: int = 0
    failed: int = 0
    pending: int = 0
    total_is_known: bool = False  # no more items can come: true of an inner loop only at the end
    fraction: float | None = None  # of the file's bytes, while the total is unknown
    carried: int = 0  # finished before this resume began
    running: bool = False


@dataclass(frozen=True)
class Snapshot:
    status: Status
    seconds: float
    steps: Mapping[str, StepState]
    loops: Mapping[str, LoopState]
    failed_steps: frozenset[str]  # where an item or the run has failed
    counted: Mapping[str, float] = field(default_factory=dict)  # in the runs before a resume too
    pause: float = 0  # the seconds that are left of the longest wait for a service
    limit: int | None = None  # of a trial


@dataclass(frozen=True)
class Sample:
    """One of the first messages through a step, a wire or a ``map=``."""

    input: Any
    port: str | None = None  # None where nothing came out
    output: Any = None
