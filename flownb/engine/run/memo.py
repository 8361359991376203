"""Remembers the finished steps outside any loop, so that a resume does not repeat them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.signals import Emit
from flownb.engine.record.loops import LoopRecord
from flownb.engine.record.run import RunRecord
from flownb.engine.record.status import MAX_STEPS, Path
from flownb.engine.sources.base import source_in
from flownb.engine.sources.stream import has_ended
from flownb.engine.values.copies import private_copy
from flownb.engine.values.saved import Saved, copy_of_data
from flownb.identity.values import IMMUTABLE, is_same

Remembered = tuple[Any, Sequence[Emit], Any]  # the message, what was emitted, and the result


class Memo:
    __slots__ = ("_record", "calls", "edits", "fresh", "has_new_message")

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self.calls: dict[tuple[Path, int], Remembered] = {}
        self.edits: dict[tuple[Path, int], Saved] = {}  # the messages that calls have edited
        self.has_new_message = False
        self.fresh: set[str] = set()  # the steps and loops that have done new work

    def carry_over(self, old: Memo) -> None:
        self.calls.update(old.calls)
        self.edits.update(old.edits)

    def take_new_message(self) -> None:
        self.calls = {key: call for key, call in self.calls.items() if key[0]}
        self.has_new_message = True

    def forget(self, step: int) -> None:
        for path, visit in list(self.calls):
            if path and visit % MAX_STEPS == step:
                del self.calls[path, visit]

    def clear(self) -> None:
        self.calls.clear()
        self.edits.clear()

    def copy_for_chain(self, number: int) -> Any:
        """No chain sees another's edits to the run's message. A resume gets the same copy."""
        message = self._record.message
        if isinstance(message, Iterator):
            return message
        if ((), number) not in self.calls:
            self.calls[(), number] = None, (), private_copy(message)
        return self.calls[(), number][2]

    def call(
        self,
        step: str,
        path: Path,
        work: Call,
        emits: bool,
        edits: bool,
        message: Any,
        ctx: Context,
    ) -> Any:
        """If it *edits*, a call that fails or is made again leaves no edits in its message."""
        key = (path, ctx.visit)
        if earlier := self.calls.get(key):
            if self._record.is_resume and self._still_holds(earlier, message, step):
                ctx.tools.tally.reused[ctx.step] += 1
                ctx.replay(earlier[1])
                return earlier[2]
            del self.calls[key]
        self.fresh.add(step)
        if saved := self.edits.pop(key, None):
            saved.restore(message)
        sent: list[Emit] = []
        given, edits = message, edits and type(message) not in IMMUTABLE
        if edits and self._record.limit is not None:
            given, edits = copy_of_data(message), False
        saved = Saved([message]) if edits else None
        try:
            result = work(given, ctx.noting(sent) if emits else ctx)
        except BaseException:
            if saved and not sent:
                saved.restore(message)
            raise
        if not ctx.tools.stop.abandoned:
            self.calls[key] = message, sent, result
            if saved and not sent and not saved.is_unchanged():
                self.edits[key] = saved
        return result

    def _still_holds(self, earlier: Remembered, message: Any, step: str) -> bool:
        graph, (old_message, sent, result) = self._record.graph, earlier
        if any(
            isinstance(value, Iterator | AsyncIterator) and _is_dead(value, self._record.root)
            for value in (result, *(entry.value for entry in sent))
        ):
            return False
        redone = graph.upstream(step) & self.fresh
        if not redone.isdisjoint(graph.loops):
            return False  # the step may be there for the loop's effects, whatever message it gets
        return not (redone or self.has_new_message) or is_same(old_message, message)


def _is_dead(iterator: Any, root: LoopRecord) -> bool:
    """Whether a remembered iterator can no longer give a resume the items that it needs."""
    for inside in root.insides.values():
        for record in inside.loops.values():
            if (source := source_in(record)).origin is iterator:
                return not source.can_go_on(record)
    return has_ended(iterator)
