"""What a wire does to the messages on it, where it has options or goes back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from flownb.engine.calls.readers import Reader
from flownb.engine.calls.signals import mark_of
from flownb.engine.options.retry import Retry, pause
from flownb.engine.record.failure import Failed
from flownb.engine.run.item import ItemRun, Send
from flownb.engine.run.step import WiredStep
from flownb.engine.values.copies import private_copy

MAX_CYCLE_DEPTH = 256


def unwired(message: Any, at: ItemRun) -> None:
    pass


def dead_end(message: Any, at: ItemRun) -> None:
    at.reached = True


def from_step(send: Send, source: str) -> Send:
    def sent_by(message: Any, at: ItemRun) -> Any:
        at.source = source
        return send(message, at)

    return sent_by


def mapped(send: Send, step: WiredStep, reader: Reader, wire: str) -> Send:
    def through_template(message: Any, at: ItemRun) -> Any:
        run = at.loop.run
        try:
            result = reader.read(message, at, run.tools.workers)
        except Exception as error:
            raise Failed(step.failure(error, message, at.loop, at.index)) from None
        if run.watch is not None:
            run.watch.note_wire(wire, message, result)
        return send(result, at)

    return through_template


def keeping(send: Send, step: str, port: str) -> Send:
    def keep(message: Any, at: ItemRun) -> Any:
        kept = message if isinstance(message, Iterator) else private_copy(message)
        at.inside.keep(step, port, kept)
        return send(message, at)

    return keep


def retried(send: Send, policy: Retry, step: WiredStep) -> Send:
    """Repeats all that is downstream. The retries are counted on *step*."""

    def send_again(message: Any, at: ItemRun) -> Any:
        take_back, run = at.checkpoint(), at.loop.run
        attempt = 1
        while True:
            try:
                return send(step.copies(message, at, 2)[0], at)
            except Failed as failed:
                failure = failed.failure
                worth_it = mark_of(failure.error) and not failure.retried
                seconds = policy.wait_after(failure.error, attempt) if worth_it else None
                if seconds is None:
                    if attempt > 1:
                        failure.attempts += attempt - 1
                        failure.retried = True
                    raise
                pause(run.tools, step.number, at, failure.error, attempt, seconds)
                run.record.failed_steps.discard(failure.step)
            take_back()
            attempt += 1

    return send_again


def round_a_cycle(send: Send, step: WiredStep, cycle: str) -> Send:
    def round_again(message: Any, at: ItemRun) -> Any:
        if at.depth >= MAX_CYCLE_DEPTH:
            error = RecursionError(
                f"the cycle {cycle} reached the depth limit of {MAX_CYCLE_DEPTH}. Give it a "
                "way out, or use a generator step for longer repeats."
            )
            raise Failed(step.failure(error, message, at.loop, at.index))
        at.loop.run.stop.check()
        at.depth += 1
        try:
            return send(message, at)
        finally:
            at.depth -= 1

    return round_again
