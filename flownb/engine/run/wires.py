"""What a wire does to the messages on it, where it has options or goes back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from flownb.engine.calls.readers import Reader
from flownb.engine.calls.signals import mark_of
from flownb.engine.calls.work import unchanged
from flownb.engine.options.retry import Retry, pause
from flownb.engine.options.shaping import read_sampled
from flownb.engine.record.failure import Failed, Failure, without_engine_frames
from flownb.engine.run.item import ItemRun, Send
from flownb.engine.run.step import WiredStep
from flownb.engine.run.stopping import stop_if_asked
from flownb.engine.run.watch import SAMPLES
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


def watched(send: Send, wire: str) -> Send:
    def sample(message: Any, at: ItemRun) -> Any:
        watch = at.loop.run.watch
        if watch is not None and len(watch.samples[wire]) < SAMPLES:
            watch.sampled(wire, unchanged, message)
        return send(message, at)

    return sample


def mapped(send: Send, reader: Reader, wire: str) -> Send:
    def through_template(message: Any, at: ItemRun) -> Any:
        try:
            result = read_sampled(reader, message, at, at.loop.run.tools, wire)
        except Exception as error:
            error.__traceback__ = without_engine_frames(error.__traceback__)
            stop_if_asked(wire, error, at.loop.run.tools)
            failure = Failure(wire, error, message, at.position, at.loop.record.parent)
            raise Failed(failure) from None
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
