"""A step with its wires: its way in, and what becomes of its result or its error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter
from types import CoroutineType, FrameType
from typing import Any, NamedTuple

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.counting import COUNTED, Counted
from flownb.engine.calls.signals import (
    DROP,
    HAS_FAILED,
    NOTHING,
    STEERING,
    Emit,
    OutOfTries,
    SharedError,
)
from flownb.engine.calls.validation import describe
from flownb.engine.concurrency.waiting import Cancelled
from flownb.engine.define.binding import Binding
from flownb.engine.record.failure import Failed, Failure, without_engine_frames
from flownb.engine.run.item import ItemRun, LoopRun, Send
from flownb.engine.run.stopping import after_error
from flownb.engine.values.copies import copies_for_branches
from flownb.engine.values.models import is_validation_error
from flownb.expressions import ExpressionError
from flownb.graph.model import CONTROL_PORT, Step
from flownb.identity.values import IMMUTABLE

CALLS_USERS_CODE = True
QUICK_ITEMS, QUICK_SECONDS = 64, 50e-6  # so many in a row, each in that time, end a loop's timing


class Fused(NamedTuple):
    """Steps that are written into one function, as plan/fused.py says."""

    run: Callable[..., Any]
    steps: frozenset[int]
    timed: Callable[..., Any] | None = None  # the same, adding up the time of the *calling* steps
    calling: Sequence[int] = ()


class WiredStep:
    """It is part of a plan, so whatever it needs of a run comes with the item."""

    def __init__(self, step: Step, number: int) -> None:
        self.name, self.number = step.name, number
        self.binding: Binding = step.binding
        self.outlets: dict[str, Send] = {}

    def receiver(
        self, call: Call, plain: Callable[[Any], Any] | None = None, *, remembers: bool = False
    ) -> Send:
        """The way in for work that is a *call*. *plain* is the same with no context.

        If *call* *remembers* its results for a resume, those of *plain* are noted likewise.
        """
        number, send, out = self.number, self.send, self.outlets.get("out")

        def receive(message: Any, at: ItemRun) -> Any:
            run = at.loop.run
            run.tally.received[number] += 1
            probe = None if run.watch is None else run.watch.armed.get(number)
            ctx = Context(at, number, at.visit(number), send, run.tools)
            try:
                result = call(message, ctx) if probe is None else probe(call, message, ctx)
            except Exception as error:
                return self.fail(error, message, at)
            if run.stop.abandoned or out is None or type(result) in STEERING:
                return self.conclude(result, message, at, bool(ctx.sent))
            run.tally.passed[number] += 1
            return out(result, at)

        if plain is None:
            return receive

        def receive_plain(message: Any, at: ItemRun) -> Any:
            run = at.loop.run
            if (run.watch is not None and number in run.watch.armed) or (remembers and run.resume):
                return receive(message, at)
            run.tally.received[number] += 1
            started = perf_counter()
            try:
                result = plain(message)
                if remembers:
                    if type(result) is CoroutineType:
                        result = run.tools.workers.awaited(result)
                    if not run.stop.abandoned:
                        run.memo.calls[at.path, at.visit(number)] = message, (), result
            except Exception as error:
                seconds = perf_counter() - started
                run.tally.wasted[number] += seconds
                return self.fail(error, message, at)
            seconds = perf_counter() - started
            run.tally.seconds[number] += seconds
            if run.stop.abandoned or out is None or type(result) in STEERING:
                return self.conclude(result, message, at)
            run.tally.passed[number] += 1
            return out(result, at)

        return receive_plain

    def conclude(self, result: Any, message: Any, at: ItemRun, has_sent: bool = False) -> Any:
        """Send on, or drop, what the step's work returned."""
        run = at.loop.run
        if run.stop.abandoned:
            raise Cancelled
        if type(result) is CoroutineType:
            started, token = perf_counter(), COUNTED.set(run.tally.counted[self.number])
            try:
                result = run.tools.workers.awaited(result)
            except Exception as error:
                seconds = perf_counter() - started
                run.tally.wasted[self.number] += seconds
                return self.fail(error, message, at)
            finally:
                COUNTED.reset(token)
            seconds = perf_counter() - started
            run.tally.seconds[self.number] += seconds
        finished = run.tally.finished
        if result is DROP or result is NOTHING:
            finished[self.number] += 1
            if result is DROP and not has_sent:
                self.drop(at)
            elif not has_sent:  # a sink has done its work
                at.reached = True
            return None
        port, value = (result.port, result.value) if type(result) is Emit else ("out", result)
        try:
            answer = self.send(port, value, at)
        except Exception as error:
            return self.fail(error, message, at)
        except Failed:
            finished[self.number] += 1
            raise
        finished[self.number] += 1
        return answer

    def send(self, port: str, value: Any, at: ItemRun) -> Any:
        if port == CONTROL_PORT:
            at.loop.run.record.controls[self.name] = value
        outlet = self.outlets.get(port)
        if outlet is None:
            return self.binding.check_port(self.name, port, value)
        if port != CONTROL_PORT:
            at.loop.run.tally.sent[self.number] += 1
        return outlet(value, at)

    def copies(self, message: Any, at: ItemRun, count: int) -> list[Any]:
        """A *message* for each of *count* branches, such that none sees another's edits."""
        if type(message) in IMMUTABLE:
            return [message] * count
        try:
            return copies_for_branches(message, at.item, count)[::-1]
        except Exception as error:
            raise Failed(self.failure(error, message, at.loop, at.index)) from None

    def drop(self, at: ItemRun) -> None:
        tools = at.loop.run.tools
        tools.tally.dropped[self.number] += 1
        if tools.listener is not None:
            tools.tell("drop", self.number, at)

    def failure(self, error: Exception, message: Any, loop: LoopRun, index: int) -> Failure:
        """Count this step's own error, and make a value of it."""
        run = loop.run
        if run.stop.abandoned:
            raise Cancelled
        attempts, is_shared = 1, type(error) is SharedError
        if isinstance(error, OutOfTries):
            attempts, error = error.attempts, error.error
        error.__traceback__ = without_engine_frames(error.__traceback__)
        if not is_shared:
            after_error(self.name, self.number, error, loop)
        if (
            is_validation_error(error) or isinstance(error, ExpressionError)
        ) and not _has_users_frames(error):
            run.tally.not_called[self.number] += 1
        run.tally.failed[self.number] += 1
        run.tally.finished[self.number] += 1
        position = None if loop.outer is None else index
        parent = loop.record.parent
        return Failure(self.name, error, message, position, parent, attempts, attempts > 1)

    def fail(self, error: Exception, message: Any, at: ItemRun) -> Any:
        """Hand this step's own error to its error block, or raise it upstream."""
        failure = self.failure(error, message, at.loop, at.index)
        tools = at.loop.run.tools
        if tools.listener is not None:
            tools.tell("error", self.number, at, error=failure.error, attempts=failure.attempts)
        handler = self.outlets.get("error")
        if handler is None:
            raise Failed(failure)
        vars(failure.error)[HAS_FAILED] = True
        at.loop.run.record.note_handled(at.loop.record, at.index, failure)
        at.loop.spare_memory(failure.error)
        report = {
            "error": describe(failure.error),
            "type": type(failure.error).__name__,
            "step": self.name,
            "input": message,
        }
        return handler(report, at)


def _has_users_frames(error: Exception) -> bool:
    frames = error.__traceback__
    return frames is not None and "pydantic" not in frames.tb_frame.f_globals.get("__name__", "")


def counts_in(frame: FrameType) -> Counted | None:
    """For ``flownb.count``."""
    if frame.f_code.co_name not in ("receive_plain", "conclude"):
        return None
    names = frame.f_locals
    number = names["self"].number
    return names["run"].tally.counted[number]  # type: ignore[no-any-return]
