"""Where an item leaves fused code, and goes on through the wired steps as any other does."""

from __future__ import annotations

import functools
from functools import cached_property
from time import perf_counter
from types import CoroutineType
from typing import Any

from flownb.engine.calls.answers import answer_in
from flownb.engine.calls.context import Call, Context, Tools
from flownb.engine.calls.work import awaiting, passing_failures_up
from flownb.engine.options.retry import try_again
from flownb.engine.options.shaping import put_into
from flownb.engine.run.bundles import Entry
from flownb.engine.run.item import ItemRun, LoopRun
from flownb.engine.run.step import WiredStep


def conclude(
    step: WiredStep, leg: int, loop: LoopRun, index: int, item: Any, message: Any, result: Any
) -> None:
    loop.run.tally.arrived(leg, step.number)
    loop.item_run(index, item).deliver(functools.partial(step.conclude, result), message)


def conclude_in_branch(
    step: WiredStep, leg: int, loop: LoopRun, index: int, item: Any, message: Any, *more: Any
) -> None:
    """After the result come the fork, and the first arguments of its ``go_on``."""
    result, forking, *so_far = more
    loop.run.tally.arrived(leg, step.number)
    go_on = functools.partial(forking.go_on, *so_far, functools.partial(step.conclude, result))
    loop.item_run(index, item).deliver(go_on, message)


def fail_step(
    step: WiredStep, leg: int, loop: LoopRun, index: int, item: Any, message: Any, error: Exception
) -> None:
    loop.run.tally.arrived(leg, step.number)
    loop.item_run(index, item).deliver(functools.partial(step.fail, error), message)


def fail_item(
    step: WiredStep, leg: int, loop: LoopRun, index: int, item: Any, message: Any, error: Exception
) -> None:
    """``fail_step`` for a step with no error block, which needs no ItemRun."""
    loop.run.tally.arrived(leg, step.number)
    loop.fail_item(index, item, step.failure(error, message, loop, index))


def holds(verdict: Any, tools: Tools) -> bool:
    return bool(tools.workers.awaited(verdict) if type(verdict) is CoroutineType else verdict)


def call_each(in_process: Any, step: int, requests: Any, tools: Tools, on_slow: Any) -> Any:
    """A bundle's time runs from when a process is free for it."""
    started, results, last = None, [], None

    def clocked_requests() -> Any:
        nonlocal started
        started = perf_counter()
        return requests()

    try:
        results, last = in_process.call_each(clocked_requests, tools, on_slow)
        tools.tally.calls[step] += len(results) + (last is not None)
        return results, last
    finally:
        seconds = 0.0 if started is None else perf_counter() - started
        has_only_failed = not results and last is not None and last.error is not None
        (tools.tally.wasted if has_only_failed else tools.tally.seconds)[step] += seconds


def go_on_from_call(
    step: WiredStep, one_try: Call, leg: int, loop: LoopRun, entry: Entry, outcome: Any
) -> None:
    """A bundled call has failed, or has counted something. Further tries are made one by one."""
    index, item, message, row, given = entry
    options, put = step.binding.options, loop.run.tally.fields_put

    def rest_of_call(_: Any, ctx: Context) -> Any:
        try:
            result = outcome.replay(ctx)
        except Exception as error:
            if "retry" not in options:
                raise
            first = error
        else:
            return result if row is None else put_into(row, options["into"], result, put)
        if answer_in(first).meaning == "slow down":  # a bundle would go past the gate
            loop.is_unbundled = loop.attention = True
        result = try_again(one_try, options["retry"], step.name, first, given, ctx)
        return result if row is None else put_into(row, options["into"], result, put)

    loop.run.tally.fused[leg] += 1
    ItemRun(loop, index, item).deliver(step.receiver(rest_of_call), message)


class WorkersContext(Context):
    """A worker uses one for all its items, where nothing emits through it or can keep it."""

    __slots__ = ("_loop", "index", "item")
    index: int
    item: Any

    def __init__(self, loop: LoopRun, step: int) -> None:
        self._loop, self.tools = loop, loop.run.tools
        self.step = self.visit = step
        self.source = None

    @property
    def at(self) -> ItemRun:  # type: ignore[override]
        return ItemRun(self._loop, self.index, self.item)


class ItemContext(Context):
    """Fused code sets the slots itself, as a constructor would cost as much as the step."""

    __slots__ = ("home", "index", "item", "tools")
    __init__ = object.__init__
    home: tuple[LoopRun, WiredStep, str]  # the last is the step before
    index: int
    item: Any
    has_emitted = False

    @cached_property
    def at(self) -> ItemRun:  # type: ignore[override]
        return ItemRun(self.home[0], self.index, self.item)

    @cached_property
    def source(self) -> str:  # type: ignore[override]
        return self.home[2]

    @cached_property
    def step(self) -> int:  # type: ignore[override]
        return self.home[1].number

    @cached_property
    def visit(self) -> int:  # type: ignore[override]
        return self.step  # no step on a cycle is fused, so this is its only one

    def outlet(self, port: str, value: Any, at: ItemRun) -> Any:
        self.has_emitted = True
        return self.home[1].send(port, value, at)

    def conclude(self, message: Any, result: Any, error: BaseException | None = None) -> None:
        """Go on from a call that has ended, as if the wired step had made it."""
        loop, step, _ = self.home

        @passing_failures_up
        @awaiting
        def outcome(*_: Any) -> Any:
            if error is not None:
                raise error
            return result

        def go_on(message: Any, at: ItemRun) -> Any:
            try:
                value = outcome(message, self)
            except Exception as own:
                return step.fail(own, message, at)
            return step.conclude(value, message, at, bool(self.sent))

        loop.run.tally.received[step.number] += 1
        self.at.deliver(go_on, message)
