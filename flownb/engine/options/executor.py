"""``executor=``: a step's function on any Executor, on Dask, or in flownb's own processes."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import linecache
import math
import pickle
import re
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import CoroutineType, FrameType
from typing import Any

import cloudpickle

from flownb.engine.calls.context import Call, Context, Place, Tools
from flownb.engine.calls.counting import COUNTED, Counted, add_counts
from flownb.engine.calls.signals import Emit, Permanent
from flownb.engine.calls.work import Work
from flownb.engine.concurrency.in_process import CallFailed, LastResult, NotSent, NotSentBack
from flownb.engine.concurrency.lifeline import end_with
from flownb.engine.concurrency.processes import POLL_SECONDS, Died, Task, lease
from flownb.engine.concurrency.shipment import Messages, Shipment
from flownb.engine.concurrency.unpacking import Arrivals, Parcel
from flownb.engine.concurrency.waiting import Cancelled, Promise
from flownb.engine.options.carried_errors import Packed, pack_error, unpack_error
from flownb.engine.options.timeout import timed_out
from flownb.engine.record.failure import RemoteTraceback, without_engine_frames

CALLS_USERS_CODE = True
_FRAME_WITH_NO_SOURCE = re.compile(r'File "(.+)", line (\d+), in .+\n(?!    )')


@dataclasses.dataclass
class Reply:
    """How one call ended. It turns to bytes only if it has to leave its process."""

    sent: list[Emit]
    result: Any = None
    error: Exception | None = None
    counted: Counted = dataclasses.field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        error, text = self.error, ""
        try:
            payload = cloudpickle.dumps((self.sent, self.result))
        except Exception as problem:
            payload, error = pickle.dumps(([], None)), _not_sent_back(problem)
        if error is not None:
            text = "".join(traceback.format_exception(error))
        return _load_reply, (
            payload,
            None if error is None else pack_error(error),
            text,
            self.counted,
        )

    def replay(self, ctx: Context) -> Any:
        """End here as the call did there."""
        add_counts(ctx.counted, self.counted)
        ctx.replay(self.sent)
        if self.error is not None:
            raise self.error
        return self.result


def _not_sent(why: object) -> Permanent:
    return Permanent(
        f"this call cannot be sent to another process: {why}. "
        "Make such objects inside the function, or leave out executor=."
    )


def _not_sent_back(why: object) -> Permanent:
    return Permanent(f"the result cannot be sent back from its process: {why}")


def _load_reply(payload: bytes, failure: Packed | None, text: str, counted: Counted) -> Reply:
    frames = RemoteTraceback(f"\n{_FRAME_WITH_NO_SOURCE.sub(_with_source, text)}")
    sent, result = pickle.loads(payload)
    return Reply(sent, result, None if failure is None else unpack_error(failure, frames), counted)


def _with_source(frame: re.Match[str]) -> str:
    """A notebook's cells are not files, so only this process knows their lines."""
    line = linecache.getline(frame[1], int(frame[2])).strip()
    return frame[0] + (f"    {line}\n" if line else "")


class Elsewhere:
    """A step's work, away from its run. It takes what ``request`` gives."""

    def __init__(self, work: Work) -> None:
        self._work, self._plain, self._call = work, work.plain(), work.call()

    def __reduce__(self) -> tuple[Any, ...]:
        return Elsewhere, (self._work,)

    def request(self, message: Any, ctx: Context) -> Any:
        if self._plain is not None:
            return message
        return message, ctx.place() if self._work.shape.context_parameter else None, ctx.attempt

    def __call__(self, request: Any) -> Any:
        """Gives a plain function's result, or else raises the Reply as a LastResult."""
        sent: list[Emit] = []
        counted: Counted = {}
        try:
            if self._plain is None:
                reply = Reply(sent, _in_context(self._call, sent, counted, *request))
            else:
                if type(result := self._plain(request)) is CoroutineType:
                    result = _in_context(_awaited, sent, counted, result, None, 1)
                if not counted:
                    return result
                reply = Reply(sent, result)
        except Exception as error:
            frames = without_engine_frames(error.__traceback__)
            reply = Reply(sent, error=error.with_traceback(frames))
        reply.counted = counted
        raise LastResult(reply)

    def reply(self, request: Any) -> Reply:
        try:
            return Reply([], self(request))
        except LastResult as last:
            return last.args[0]  # type: ignore[no-any-return]


def _awaited(coroutine: Any, ctx: Context) -> Any:
    return ctx.tools.workers.awaited(coroutine)


def counts_in(frame: FrameType) -> Counted | None:
    """For ``flownb.count``."""
    return frame.f_locals.get("counted")


def _in_context(
    call: Call, sent: list[Emit], counted: Counted, message: Any, at: Place | None, attempt: int
) -> Any:
    tools = Tools.for_lone_calls()
    ctx = Context(at or Place(), 0, 0, lambda port, value, _: sent.append(Emit(port, value)), tools)
    ctx.attempt, token = attempt, COUNTED.set(counted)
    try:
        return call(message, ctx)
    finally:
        COUNTED.reset(token)
        tools.workers.close()


class InProcess:
    """``executor="process"``. The pool keeps the step's *timeout*, as it can end a call."""

    def __init__(self, work: Work, step: str, timeout: float | None) -> None:
        self._elsewhere, self._step, self._timeout = Elsewhere(work), step, timeout or math.inf

    def __call__(self, message: Any, ctx: Context) -> Any:
        results, last = self.call_each(lambda: [self._elsewhere.request(message, ctx)], ctx.tools)
        return results[0] if last is None else last.replay(ctx)

    def call_each(
        self,
        requests: Callable[[], Sequence[Any]],
        tools: Tools,
        on_slow: Callable[[list[Any]], None] | None = None,
    ) -> tuple[list[Any], Reply | None]:
        """The results of the first calls, and how the next one ended, if it gave no plain result.

        *requests* is asked once a process is free. *on_slow* is as for ``Process.call_each``.
        """
        failed: CallFailed | None
        results: list[Any] = []
        asked = None
        try:
            task = tools.own(self._task)
            with lease(tools.stop) as process:
                if not (asked := requests()):
                    return [], None
                results, failed = process.call_each(task, asked, self._timeout, tools.stop, on_slow)
        except CallFailed as error:
            failed = error if asked or requests() else None
        if results and type(results[-1]) is Reply:
            return results, results.pop()
        return results, None if failed is None else Reply([], error=self._explained(failed))

    def _task(self) -> Task:
        return Task(self._elsewhere)

    def _explained(self, failed: CallFailed) -> Exception:
        if isinstance(failed, NotSent):
            return _not_sent(failed)
        if isinstance(failed, NotSentBack):
            return _not_sent_back(failed)
        if isinstance(failed, Died):
            return RuntimeError(
                f"the step's process died (exit code {failed}), "
                "as after a crash or for lack of memory"
            )
        return timed_out(self._step, self._timeout)


class Job:
    """One call, for an executor of the user's. It is pickled only if that has to."""

    def __init__(
        self, elsewhere: Elsewhere, shipment: Callable[[], Shipment], request: Any
    ) -> None:
        self._elsewhere, self._shipment, self._request = elsewhere, shipment, request
        self._messages: Messages | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            shipment = self._shipment()
            self.settle(called=False)
            self._messages = Messages(shipment)
            request = self._messages.pickled(self._request)
        except Exception as error:
            raise _not_sent(error) from None
        return functools.partial, (_reply_to, shipment.id, shipment.parcels[:], request)

    def __call__(self) -> Reply:
        return self._elsewhere.reply(self._request)

    def settle(self, called: bool) -> None:
        if self._messages is not None:
            self._messages.settle(called)


_arrivals = Arrivals(in_own_process=False)


def _reply_to(shipment: bytes, parcels: list[Parcel], request: bytes) -> Reply:
    end_with(parcels[0].origin[0])
    try:
        elsewhere: Elsewhere = _arrivals.function(shipment, parcels)
        message = pickle.loads(request)
    except Exception as error:
        return Reply([], error=_not_sent(f"{type(error).__name__}: {error}"))
    return elsewhere.reply(message)


def run_job(job: Callable[[], Reply]) -> Reply:
    return job()


def run_pickled_job(job: bytes) -> Reply:
    return run_job(pickle.loads(job))


def on_executor(work: Work, executor: Any) -> Call:
    elsewhere = Elsewhere(work)

    def shipment() -> Callable[[], Shipment]:
        return functools.cache(lambda: Shipment(elsewhere))

    def submitted(message: Any, ctx: Context) -> Any:
        job = Job(elsewhere, ctx.tools.own(shipment), elsewhere.request(message, ctx))
        try:
            reply = _wait_for(_submit(executor, job), ctx)
        finally:
            job.settle(called=True)
        return reply.replay(ctx)

    return submitted


def _submit(executor: Any, job: Job) -> Any:
    if isinstance(executor, ThreadPoolExecutor):
        return executor.submit(contextvars.copy_context().run, job)
    is_dasks = any(kind.__module__ == "distributed.cfexecutor" for kind in type(executor).__mro__)
    if is_dasks or hasattr(executor, "scheduler_info"):
        # Dask would run equal calls only once, and bury why a call cannot be pickled.
        return executor.submit(run_pickled_job, pickle.dumps(job), pure=False)
    return executor.submit(run_job, job)


def _wait_for(future: Any, ctx: Context) -> Reply:
    ended = Promise()
    future.add_done_callback(ended.keep)
    try:
        while not ctx.tools.stop.wait(ended, POLL_SECONDS, patient=True):
            if ctx.expired:
                raise Cancelled
    except BaseException:
        future.cancel()
        raise
    if future.cancelled():
        raise RuntimeError("the executor cancelled the call")
    return future.result()  # type: ignore[no-any-return]
