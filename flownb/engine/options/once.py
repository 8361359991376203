"""``once=``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from flownb.engine.calls.context import Context
from flownb.engine.calls.readers import PLAIN_KEYS, Reader
from flownb.engine.options.remember import Emitted, Entry, Memory, Outcome
from flownb.engine.values.copies import private_copy
from flownb.identity.keys import hashable_key
from flownb.identity.values import IMMUTABLE


class Once(Memory):
    """Keeps its outcomes in *outcomes*, for a run and its resumes."""

    may_repeat = False

    def __init__(self, step: str, key_of: Reader, outcomes: dict[Any, Outcome]) -> None:
        self._step, self._key_of, self._outcomes = step, key_of, outcomes
        self.running = {}

    def ask(self, message: Any, ctx: Context) -> tuple[Any, Any]:
        key = self._key_of.read(message, ctx, ctx.tools.workers)
        if type(key) not in PLAIN_KEYS and (key := hashable_key(key)) is None:
            raise ValueError(f"{self._step} has once=, but this message's key is empty")
        return key, key

    def peek(self, key: Any, asked: Any) -> Outcome | None:
        outcome = self._outcomes.get(key)
        if outcome is None or type(outcome[4]) in IMMUTABLE:
            return outcome
        return outcome[0], None, outcome[2], outcome[3], private_copy(outcome[4])

    find = peek

    def store(self, key: Any, asked: Any, emitted: Emitted | None, *ending: Any) -> None:
        how, port, value = ending
        self._outcomes[key] = emitted, None, how, port, private_copy(value)

    def reused(self, asked: Any, outcome: Outcome, message: Any, ctx: Context) -> Any:
        if ctx.tools.listener is not None:
            ctx.tools.tell("duplicate", ctx.step, ctx.at, key=asked)
        return message

    def freeze(self, value: Any) -> Any:
        return private_copy(value)

    def entries(self, emitted: Emitted) -> Iterator[Entry]:
        return ((port, private_copy(value), *rest) for port, value, *rest in emitted[1])  # type: ignore[misc]
