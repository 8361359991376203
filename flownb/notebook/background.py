"""A cell's run on a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable

from flownb.engine import Promise, in_a_thread
from flownb.flow import Flow


class Background:
    """*finish* is called once, from some thread, with what *action* has raised."""

    def __init__(
        self,
        flow: Flow,
        action: Callable[[], object],
        finish: Callable[[BaseException | None], None],
    ) -> None:
        self._flow, self._action, self._finish = flow, action, finish
        self._earlier, self._ended = flow.last, Promise()
        self._first_to_end, self._returned = threading.Lock(), threading.Event()

    def start(self) -> None:
        """Returns once there is a run, so that the next cell finds it."""
        in_a_thread(self._work, self._ended)
        while self._flow.last is self._earlier and not self._returned.wait(0.002):
            pass

    def _work(self) -> None:
        try:
            self._action()
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)
        finally:
            self._returned.set()

    def look(self) -> None:
        """A run that was stopped may have left this thread in a call that is stuck."""
        run = self._flow.last
        is_own = run is not None and run is not self._earlier
        if run and is_own and run.status == "cancelled" and run.execution.ended.done:
            self._end(run.error())

    def _end(self, error: BaseException | None) -> None:
        if self._first_to_end.acquire(blocking=False):
            try:
                self._finish(error)
            finally:
                self._ended.keep()
