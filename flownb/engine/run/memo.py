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
from flownb.engine.values import private_copy
from flownb.identity.values import is_same

Remembered = tuple[Any, Sequence[Emit], Any]  # the message, what was emitted, and the result


class Memo:
    __slots__ = ("_record", "calls", "fresh")

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self.calls: dict[tuple[Path, int], Remembered] = {}
        self.fresh: set[str] = set()  # the steps and loops that have done new work

    def carry_over(self, old: Memo) -> None:
        self.calls.update(old.calls)

    def forget(self, step: int) -> None:
        for path, visit in list(self.calls):
            if path and visit % MAX_STEPS == step:
                del self.calls[path, visit]

    def clear(self) -> None:
        self.calls.clear()

    def copy_for_chain(self, number: int) -> Any:
        """No chain sees another's edits to the run's message. A resume gets the same copy."""
        message = self._record.message
        if isinstance(message, Iterator):
            return message
        if ((), number) not in self.calls:
            self.calls[(), number] = None, (), private_copy(message)
        return self.calls[(), number][2]

    def call(
        self, step: str, path: Path, work: Call, emits: bool, message: Any, ctx: Context
    ) -> Any:
        key = (path, ctx.visit)
        if earlier := self.calls.get(key):
            if self._record.is_resume and self._still_holds(earlier, message, step):
                ctx.replay(earlier[1])
                return earlier[2]
            del self.calls[key]
        self.fresh.add(step)
        sent: list[Emit] = []
        result = work(message, ctx.noting(sent) if emits else ctx)
        if not ctx.tools.stop.abandoned:
            self.calls[key] = message, sent, result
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
        return not redone or is_same(old_message, message)


def _is_dead(iterator: Any, root: LoopRecord) -> bool:
    """Whether a remembered iterator can no longer give a resume the items that it needs."""
    for inside in root.insides.values():
        for record in inside.loops.values():
            if (source := source_in(record)).origin is iterator:
                return not source.can_go_on(record)
    return has_ended(iterator)
