"""Sending one message down several branches, and putting their results together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from flownb.engine.run.item import ItemRun, Send
from flownb.engine.run.step import WiredStep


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


class Forking:
    """Delivery blocks, so once the branches have returned, all that will come has come."""

    def __init__(self, fork: WiredStep, branches: Mapping[str, Send], merge: WiredStep) -> None:
        self.fork, self.merge, self.names = fork, merge, list(branches)
        self._branches = list(branches.items())

    def receive(self, message: Any, at: ItemRun) -> Any:
        tally, fork = at.loop.run.tally, self.fork
        tally.received[fork.number] += 1
        owns = fork.copies(message, at, len(self.names))
        tally.finished[fork.number] += 1
        return self._gather({}, self._branches, owns, at)

    def go_on(
        self, results: Sequence[Any], later: Sequence[Any], send: Send, message: Any, at: ItemRun
    ) -> Any:
        """From inside the branch after those with *results*. The rest get the *later* messages."""
        at.loop.run.tally.sent[self.fork.number] -= 1  # that branch has been counted
        (name, _), *rest = self._branches[len(results) :]
        merged = dict(zip(self.names, results, strict=False))
        return self._gather(merged, [(name, send), *rest], [*later[::-1], message], at)

    def _gather(
        self, merged: dict[str, Any], branches: list[tuple[str, Send]], owns: list[Any], at: ItemRun
    ) -> Any:
        tally, around, merge = at.loop.run.tally, at.gathered, self.merge
        try:
            for name, send in branches:
                tally.sent[self.fork.number] += 1
                arrived: list[Any] = []
                at.gathered = arrived
                send(owns.pop(), at)
                if arrived:
                    merged[name] = arrived[0] if len(arrived) == 1 else arrived
        finally:
            at.gathered = around
        if len(merged) < len(self.names):
            tally.finished[merge.number] += 1
            return merge.drop(at)
        tally.passed[merge.number] += 1
        return merge.outlets["out"](merged, at)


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
