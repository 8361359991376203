"""Sending one message down several branches, and putting their results together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from flownb.engine.run.item import ItemRun, Send
from flownb.engine.run.step import WiredStep
from flownb.identity.values import IMMUTABLE


def to_each(step: WiredStep, branches: Sequence[Send], *, counts: bool = False) -> Send:
    """Gives each branch its own copy, in turn. It *counts* them for a step that does only that."""

    def send_copies(message: Any, at: ItemRun) -> Any:
        tally, answer = at.loop.run.tally, None
        tally.received[step.number] += counts
        tally.finished[step.number] += counts
        for send, own in zip(branches, step.copies(message, at, len(branches)), strict=True):
            tally.sent[step.number] += counts
            result = send(own, at)
            answer = result if answer is None else answer
        return answer

    return send_copies


def fork_to_merge(fork: WiredStep, branches: Mapping[str, Send], merge: WiredStep) -> Send:
    """Delivery blocks, so once the branches have returned, all that will come has come."""
    named, count = list(branches.items()), len(branches)
    forking, merging, outlets = fork.number, merge.number, merge.outlets

    def gather(message: Any, at: ItemRun) -> Any:
        tally = at.loop.run.tally
        sent = tally.sent
        tally.received[forking] += 1
        tally.finished[forking] += 1
        around, merged = at.gathered, {}
        try:
            is_immutable = type(message) in IMMUTABLE
            owns = [message] * count if is_immutable else fork.copies(message, at, count)
            for name, send in named:
                sent[forking] += 1
                arrived: list[Any] = []
                at.gathered = arrived
                send(owns.pop(), at)
                if arrived:
                    merged[name] = arrived[0] if len(arrived) == 1 else arrived
        finally:
            at.gathered = around
        if len(merged) < count:
            tally.finished[merging] += 1
            return merge.drop(at)
        tally.passed[merging] += 1
        return outlets["out"](merged, at)

    return gather


def into_merge(merge: WiredStep, loop: str | None) -> Send:
    def arrive(message: Any, at: ItemRun) -> Any:
        at.loop.run.tally.received[merge.number] += 1
        gathered = at.gathered if at.gathered is not None else at.within(loop).gathered
        if gathered is None:
            error = RuntimeError(f"{merge.name} takes messages from its fork's branches only")
            return merge.fail(error, message, at)
        gathered.append(message)
        return message

    return arrive
