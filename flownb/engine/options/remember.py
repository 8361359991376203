"""``cache=``, ``once=`` and the journal: one wrapper, which answers a call that was made before.

Each has a Memory, which says what makes two calls the same and where their outcomes are kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.signals import DROP, NOTHING, Emit
from flownb.engine.concurrency.waiting import Promise
from flownb.engine.record.failure import Failed

# How a call ended. These numbers, and the tuples below, are part of each store's format.
RETURNED, PASSED_ON, DISCARDED, ENDED, RAISED = range(5)
# The port, the value, how many parts of a batch's split had ended, and if it failed downstream.
Entry = tuple[str, Any, int, bool]
# What stands for the entries that were put away, those since, and the parts of its split in all.
Emitted = tuple[list[Any], list[Entry], int]
# What it emitted, its edit to what it was given, how it ended, on which port, and with what.
Outcome = tuple[Emitted | None, Any, int, str | None, Any]

# The keys of the calls that are now emitting, and so cannot end before this one does.
_EMITTING: ContextVar[tuple[Any, ...]] = ContextVar("flownb_emitting", default=())


class Memory:
    """Each method's *asked* is what ``ask`` gave for that call."""

    # The keys being worked on, each with those who wait for it. None if equal calls do not wait.
    running: dict[Any, list[Promise]] | None = None
    passes_on = False  # a result that is the message itself is the next call's own message
    may_repeat = True  # an equal call, rather than wait for ever

    def ask(self, message: Any, ctx: Context) -> tuple[Any, Any]:
        """The call's key, or None to remember nothing of it; and whatever else it needs later."""
        raise NotImplementedError

    def peek(self, key: Any, asked: Any) -> Outcome | None:
        """``find``, if that is quick. It may miss."""
        return None

    def find(self, key: Any, asked: Any) -> Outcome | None:
        """A copy of its own for each caller."""
        raise NotImplementedError

    def lock(self, key: Any, sleep: Callable[[float], None]) -> bool:
        """Wait for other processes that work on *key*, and keep them from it. True if it did."""
        return False

    def unlock(self, key: Any) -> None:
        pass

    def store(self, key: Any, asked: Any, emitted: Emitted | None, *ending: Any) -> None:
        """*ending* is the last three of an Outcome."""
        raise NotImplementedError

    def failed(self, key: Any, asked: Any, emitted: Emitted | None, error: Exception) -> None:
        pass

    def reused(self, asked: Any, outcome: Outcome, message: Any, ctx: Context) -> Any:
        """What it emitted has been sent again. Make its edit, and give the message after that."""
        return message

    def freeze(self, value: Any) -> Any:
        """An emitted value, before anything downstream can edit it."""
        raise NotImplementedError

    def put_away(self, entries: list[Entry]) -> Any:
        """After each new entry: store them now, and give what stands for them; or None."""
        return None

    def entries(self, emitted: Emitted) -> Iterable[Entry]:
        """With their values as they were sent."""
        raise NotImplementedError


def remembering(call: Call, memory_of: Callable[[Context], Memory], *, emits: bool) -> Call:
    def remembered(message: Any, ctx: Context) -> Any:
        memory = memory_of(ctx)
        key, asked = memory.ask(message, ctx)
        if key is None:
            return call(message, ctx)
        outcome = memory.peek(key, asked)
        if outcome is None:
            running, is_locked = memory.running, False
            mine: list[Promise] = []
            if running is not None and running.setdefault(key, mine) is not mine:
                running = _wait_for_turn(memory, running, key, mine, ctx, emits)
            try:
                outcome = memory.find(key, asked)
                if outcome is None and running is not None:
                    is_locked = memory.lock(key, ctx.wait_for_others)
                    outcome = memory.find(key, asked) if is_locked else None
                if outcome is None:
                    return work(memory, key, asked, message, ctx)
            finally:
                if is_locked:
                    memory.unlock(key)
                if running is not None:
                    del running[key]
                    for waiter in mine:
                        waiter.keep()
        emitted, _, how, port, value = outcome
        ctx.tools.tally.reused[ctx.step] += 1
        if emitted is not None:
            _send_again(memory, emitted, ctx)
        message = memory.reused(asked, outcome, message, ctx)
        if how > PASSED_ON:
            return DROP if how == DISCARDED else NOTHING
        value = message if how else value
        return value if port is None else Emit(port, value)

    def work(memory: Memory, key: Any, asked: Any, message: Any, ctx: Context) -> Any:
        noting = _Noting(memory, ctx) if emits else None
        try:
            result = value = noting.call(call, key, message) if noting else call(message, ctx)
        except Exception as error:
            memory.failed(key, asked, noting.emitted() if noting else None, error)
            raise
        how, port = RETURNED, None
        if type(result) is Emit:
            if result is DROP or result is NOTHING:
                how, value = DISCARDED if result is DROP else ENDED, None
            else:
                port, value = result.port, result.value
        if value is message and memory.passes_on and how == RETURNED:
            how, value = PASSED_ON, None
        memory.store(key, asked, noting.emitted() if noting else None, how, port, value)
        return result

    return remembered


def _wait_for_turn(
    memory: Memory,
    running: dict[Any, list[Promise]],
    key: Any,
    mine: list[Promise],
    ctx: Context,
    emits: bool,
) -> dict[Any, list[Promise]] | None:
    """Gives *running* once it has *mine* for the key, or None to go on without a turn."""
    if emits and (upstream := _EMITTING.get()):
        if memory.may_repeat:
            return None
        if (memory, key) in upstream:
            raise RecursionError("a cycle brought the step a key that it is working on")
    while (waiters := running.setdefault(key, mine)) is not mine:
        ctx.wait_for_others(0)
        waiters.append(ended := Promise())
        if running.get(key) is waiters:
            ctx.tools.stop.wait(ended, patient=True)
            ctx.tools.stop.check()
    return running


class _Noting:
    """Notes what one call emits."""

    def __init__(self, memory: Memory, ctx: Context) -> None:
        self._memory, self._ctx = memory, ctx
        self._put_away: list[Any] = []
        self._entries: list[Entry] = []
        # The first step to split a batch says which item each output belongs to.
        self._splits_batch = getattr(ctx.at, "part_ends", ()) is None

    def call(self, call: Call, key: Any, message: Any) -> Any:
        token = _EMITTING.set((*_EMITTING.get(), (self._memory, key)))
        try:
            return call(message, self._ctx.through(self._send))
        finally:
            _EMITTING.reset(token)

    def _parts_ended(self) -> int:
        return len(getattr(self._ctx.at, "part_ends", None) or ()) if self._splits_batch else 0

    def _send(self, port: str, value: Any) -> Any:
        if not self._entries and not self._put_away:
            self._splits_batch &= getattr(self._ctx.at, "part_ends", None) is not None
        frozen, parts, failed = self._memory.freeze(value), self._parts_ended(), False
        try:
            return self._ctx.send(port, value)
        except Failed:
            failed = True
            raise
        finally:
            self._entries.append((port, frozen, parts, failed))
            if (stretch := self._memory.put_away(self._entries)) is not None:
                self._put_away.append(stretch)
                self._entries = []

    def emitted(self) -> Emitted | None:
        if not self._entries and not self._put_away:
            return None
        return self._put_away, self._entries, self._parts_ended()


def _send_again(memory: Memory, emitted: Emitted, ctx: Context) -> None:
    at, parts, ended = ctx.at, emitted[2], 0
    end_part = at.begin_split() if parts else None

    def end_parts(until: int) -> None:
        nonlocal ended
        while end_part and ended < until:
            end_part()
            ended += 1

    for port, value, parts_before, failed in memory.entries(emitted):
        end_parts(parts_before)
        try:
            ctx.send(port, value)
        except Failed:
            if not failed:  # else the step caught it, and went on
                raise
    end_parts(parts)
