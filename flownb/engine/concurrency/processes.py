"""The pool of processes, with at most one for each core.

Each has a pipe of its own, and is sent a bundle of calls, which it makes in turn until one is slow.
It also writes each result to memory that both sides share. So when a call crashes or hangs, the
results before it are safe, those after it have not begun, and ending the process fails no other.
"""

from __future__ import annotations

import contextlib
import io
import math
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from multiprocessing.connection import Pipe
from pathlib import Path
from time import monotonic
from typing import Any

import loky
from loky.backend import get_context

from flownb.engine.concurrency.in_process import (
    BEGAN,
    CALLED,
    FINISHED,
    HEADER_BYTES,
    CallFailed,
    NotSent,
    NotSentBack,
    Server,
    share,
)
from flownb.engine.concurrency.lifeline import new_lifeline
from flownb.engine.concurrency.shipment import Messages, Shipment
from flownb.engine.concurrency.waiting import Cancelled, Permits, Stop
from flownb.identity.values import IMMUTABLE

BUNDLE_SECONDS = 0.01  # no call of a bundle begins later than this, but for the first
BUNDLE_BYTES = 1 << 19  # of its requests, and of its results, but for the last
POLL_SECONDS = 0.05

# The results of a bundle's first calls, and why the next has none, if it was begun.
Results = tuple[list[Any], CallFailed | None]

# Processes last from run to run, since starting one takes a good part of a second.
_idle: list[Process] = []
_permits = Permits(loky.cpu_count())
_starting = threading.Lock()


class Died(CallFailed):
    """With the exit code."""


class Overran(CallFailed):
    pass


class Task(Shipment):
    """A function, with what the user may have changed since a process started, as they are now."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__(function)
        self.surroundings = Path.cwd(), dict(os.environ), sys.path[:]


@contextlib.contextmanager
def lease(stop: Stop) -> Iterator[Process]:
    """A process that is ready, so that waiting for one is no part of a timeout."""
    _permits.acquire(stop)
    try:
        process = _take(stop)
        try:
            yield process
        finally:
            if process.is_busy:
                process.end()
            else:
                _idle.append(process)
    finally:
        _permits.release()


def _take(stop: Stop) -> Process:
    while True:
        try:
            process = _idle.pop()
        except IndexError:
            return Process(stop)
        if process.is_alive():
            return process


class Process:
    def __init__(self, stop: Stop) -> None:
        self.is_busy = True
        self._task_id, self._parcels_sent = b"", 0
        with tempfile.TemporaryDirectory(prefix="flownb-", ignore_cleanup_errors=True) as folder:
            (path := Path(folder, "results")).write_bytes(bytes(BUNDLE_BYTES))
            self._memory, self._header = share(path)
            with _starting:
                self._pipe, theirs = Pipe()
                lifeline, self._lifeline = new_lifeline()
                # loky neither forks a threaded kernel nor runs __main__ again.
                self._process: Any = get_context("loky").Process(
                    target=Server.serve, args=(theirs, lifeline, path), daemon=True
                )
                self._process.start()
                theirs.close()
                lifeline.close()
            try:
                self._receive(stop, math.inf)
            except BaseException:
                self.end()
                raise
        self.is_busy = False

    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    def end(self) -> None:
        if self.is_alive():
            os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._lifeline.close()
        self._process.join(1)

    def call_each(
        self,
        task: Task,
        requests: Sequence[Any],
        timeout: float,
        stop: Stop,
        on_slow: Callable[[list[Any]], None] | None = None,
    ) -> Results:
        """Make the first call, and as many more as are quick.

        If one is slow, *on_slow* gets the results before it meanwhile, which are then not given
        again. No call after that one is made.
        """
        self._header[FINISHED] = self._header[CALLED] = 0
        if IMMUTABLE.issuperset(map(type, requests)) and (
            sum(map(sys.getsizeof, requests)) < BUNDLE_BYTES
        ):
            return self._call_bundle(task, (False, requests), timeout, stop, on_slow)
        messages = Messages(task)
        try:
            bundle = True, _dump_each(requests, messages)
            return self._call_bundle(task, bundle, timeout, stop, on_slow)
        except NotSent as error:
            return [], error
        finally:
            messages.settle(int(self._header[CALLED]))

    def _call_bundle(
        self,
        task: Task,
        bundle: tuple[bool, Sequence[Any]],
        timeout: float,
        stop: Stop,
        on_slow: Callable[[list[Any]], None] | None,
    ) -> Results:
        given = 0

        def meanwhile() -> None:
            nonlocal given, on_slow
            if on_slow is not None:
                tell, on_slow = on_slow, None
                results, error = self._saved_results()
                if error is None:
                    given = len(results)
                    tell(results)

        news = self._news_of(task)
        self.is_busy = True
        self._header[BEGAN] = now = monotonic()
        try:
            with contextlib.suppress(OSError):  # it has died, which the wait finds
                self._pipe.send((news, now + BUNDLE_SECONDS, *bundle))
            pickles, failed = self._receive(stop, timeout, meanwhile)
        except CallFailed as ended:
            results, unloadable = self._saved_results()
            return results[given:], unloadable or ended
        self.is_busy = False
        if isinstance(failed, NotSent):
            self._task_id = b""
        results, unloadable = _loaded(map(pickle.loads, pickles[given:]))
        return results, unloadable or failed

    def _news_of(self, task: Task) -> tuple[Any, ...] | None:
        is_new, parcels = task.id != self._task_id, task.parcels[:]
        has_news = is_new or len(parcels) > self._parcels_sent
        self._task_id, self._parcels_sent = task.id, len(parcels)
        return (task.id, parcels, task.surroundings) if has_news else None

    def _receive(
        self, stop: Stop, timeout: float, meanwhile: Callable[[], None] = lambda: None
    ) -> Any:
        wait, since = min(timeout, POLL_SECONDS), monotonic()
        while True:
            try:
                reply = self._pipe.recv() if self._pipe.poll(wait) else None
            except (EOFError, OSError):
                self._process.join(1)
                raise Died(self._process.exitcode) from None
            if type(reply) is tuple:
                return reply
            for stream, text in reply or ():
                getattr(sys, stream).write(text)
            if stop.is_overdue():
                raise Cancelled
            now = monotonic()
            wait = min(self._header[BEGAN] + timeout - now, POLL_SECONDS)
            if wait <= 0 and reply is None:
                raise Overran
            if now - since >= POLL_SECONDS:
                meanwhile()

    def _saved_results(self) -> Results:
        finished = int(self._header[FINISHED])
        return _loaded(map(pickle.load, repeat(io.BytesIO(self._memory[HEADER_BYTES:]), finished)))


def _dump_each(requests: Sequence[Any], messages: Messages) -> list[bytes]:
    """Each by itself, so that no call sees another's edits."""
    pickles: list[bytes] = []
    room = BUNDLE_BYTES
    for request in requests:
        try:
            pickles.append(data := messages.pickled(request))
        except Exception as error:
            if pickles:
                break
            raise NotSent(error) from None
        if (room := room - len(data)) < 0:
            break
    return pickles


def _loaded(loading: Iterator[Any]) -> Results:
    results: list[Any] = []
    try:
        results += loading
    except Exception as error:
        return results, NotSentBack(error)
    return results, None
