"""A failure as a value."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import TracebackType
from typing import Any, NamedTuple


@dataclass(slots=True)
class Failure:
    step: str
    error: BaseException
    input: Any
    index: int | None
    parent: tuple[int, ...]
    attempts: int = 1
    retried: bool = False  # it has used up a retry, so no other takes it up
    from_inner_loop: bool = False  # it has a row of its own there
    shared: bool = False  # by the items of a batch or a match

    def passed_up(self) -> Failure:
        """As the failure of the item around its loop."""
        return replace(self, from_inner_loop=True)


class Halt(NamedTuple):
    """Why a run has ended early, with its other items pending."""

    step: str
    why: str
    cause: BaseException | None


class Failed(BaseException):
    """Carries a Failure upstream. It is no Exception, so no step takes it for its own error."""

    @property
    def failure(self) -> Failure:
        return self.args[0]  # type: ignore[no-any-return]


class RemoteTraceback(Exception):
    """The text of a traceback from another process."""


def without_engine_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The user's part of a traceback. Letting go of the engine's frames also frees their data."""
    first = last = None
    while traceback is not None:
        if not (traceback.tb_frame.f_globals.get("__name__") or "").startswith("flownb."):
            if last is None:
                first = traceback
            elif last.tb_next is not traceback:
                last.tb_next = traceback
            last = traceback
        traceback = traceback.tb_next
    if last is not None:
        last.tb_next = None
    return first
