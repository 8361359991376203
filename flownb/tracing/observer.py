"""What listeners and spans share: each failure is told of once, at the step it belongs to."""

from __future__ import annotations

import weakref
from typing import Any

from flownb.engine import Failure, ItemRun, Plugin


class Observer(Plugin):
    def __init__(self, flow_name: str) -> None:
        self.flow_name = flow_name
        self._told_of: weakref.WeakKeyDictionary[ItemRun, BaseException] = (
            weakref.WeakKeyDictionary()
        )

    def tell(self, name: str, step: str, at: ItemRun | None, details: dict[str, Any]) -> None:
        raise NotImplementedError

    def event(self, name: str, step: str, at: ItemRun | None, details: dict[str, Any]) -> None:
        if name == "error" and at is not None:
            self._told_of[at] = details["error"]
        self.tell(name, step, at, details)

    def hop_failed(self, step: str, at: ItemRun, failure: Failure) -> None:
        """A wire's template or a cycle's limit fails a step with no event of the engine's."""
        is_its_own = failure.step.partition(".")[0] == step and not failure.from_inner_loop
        if is_its_own and self._told_of.get(at) is not failure.error:
            self.event("error", step, at, {"error": failure.error, "attempts": failure.attempts})


def place_of(at: ItemRun | None) -> tuple[int | None, tuple[int, ...]]:
    """The item's index, and those of the items around it."""
    return (None, ()) if at is None else (at.position, at.loop.record.parent)
