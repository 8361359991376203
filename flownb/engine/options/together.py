"""Lets several inputs go through a step's memories, and have their misses answered by one call.

A memory wraps one call from start to end. So each input that misses waits in a greenlet, inside its
memories and holding its keys, until the call that they share has returned.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from greenlet import getcurrent, greenlet

from flownb.engine.calls.context import Call, Context
from flownb.engine.concurrency.waiting import Cancelled

UNANSWERED = object()


@dataclass(slots=True)
class Raised:
    error: Exception


class _NotYet(BaseException):
    """No memory has the answer, or another call is working on it."""


class Member(Context):
    """One input of a batch."""

    given: Any = None
    outcome: Any = UNANSWERED
    _may_wait = False
    _caller: greenlet | None = None

    def wait_for_others(self, seconds: float) -> None:
        """Not while its batch holds keys, which they may be waiting for."""
        if not self._may_wait:
            raise _NotYet
        super().wait_for_others(seconds)

    def look_up(self, remembered: Call, *, waits: bool = False) -> None:
        self._may_wait, self._caller = waits, None
        self._go_through(remembered)
        self._may_wait = False

    def _go_through(self, remembered: Call) -> None:
        try:
            self.outcome = remembered(self.given, self)
        except _NotYet:
            pass
        except Exception as error:
            self.outcome = Raised(error)

    def _begin(self, remembered: Call) -> greenlet:
        self._caller = getcurrent()
        own = greenlet(self._go_through)
        own.gr_context = self._caller.gr_context
        own.switch(remembered)
        return own


def from_its_batch(given: Any, member: Any) -> Any:
    """The innermost call of a step's memories."""
    if member._caller is None:
        raise _NotYet
    outcome = member._caller.switch()
    if type(outcome) is Raised:
        raise outcome.error
    return outcome


def answer_together(
    members: list[Member], remembered: Call, outcomes_of: Callable[[list[Member]], Iterable[Any]]
) -> None:
    """Give each its outcome. One whose key is taken, as by an equal input, waits for that first."""
    while members := [member for member in members if member.outcome is UNANSWERED]:
        begun: list[tuple[Member, greenlet]] = []
        try:
            for member in members:
                begun.append((member, member._begin(remembered)))
            missed = [(member, own) for member, own in begun if not own.dead]
            outcomes = outcomes_of([member for member, _ in missed]) if missed else ()
            for (_, own), outcome in zip(missed, outcomes, strict=True):
                own.switch(outcome)
        finally:
            for _, own in begun:
                _give_up(own)
        for member in members:
            if member.outcome is UNANSWERED:
                member.look_up(remembered, waits=True)


def _give_up(own: greenlet) -> None:
    if not own.dead:
        with contextlib.suppress(Cancelled):
            own.throw(Cancelled)
