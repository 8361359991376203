"""``retry=``."""

from __future__ import annotations

import math
import numbers
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from flownb.engine.calls.context import Call, Context, Tools
from flownb.engine.calls.signals import OutOfTries, Retryable, causes, mark_of
from flownb.errors import FlowError

LONGEST_ASKED_WAIT = 3600.0  # a server that asks for more has refused
_jitter = random.Random()  # not the module's own, whose sequence the user may have seeded

ErrorKinds = type[BaseException] | tuple[type[BaseException], ...]


@dataclass(frozen=True)
class Retry:
    """Up to *times* more tries.

    *on* narrows what is retried: exception classes, or a function of the error. The waits start
    at about *wait* seconds and double up to *max_wait*. A longer wait that the error asks for is
    honoured, up to an hour; past that the step fails at once.
    """

    times: int = 3
    _: KW_ONLY
    on: ErrorKinds | Callable[[BaseException], bool] | None = None
    wait: float = 0.2
    max_wait: float = 30.0

    def __post_init__(self) -> None:
        times = self.times
        if isinstance(times, bool) or not isinstance(times, numbers.Integral) or times < 0:
            raise ValueError(f"needs a whole number of further tries, not {times!r}")
        if not (0 <= self.wait < math.inf and self.max_wait >= 0):
            raise ValueError("wait and max_wait are seconds, 0 or more")
        if isinstance(self.on, list | set):
            object.__setattr__(self, "on", tuple(self.on))
        if not (self.on is None or callable(self.on) or isinstance(self.on, tuple)):
            raise ValueError(f"on= takes exception classes or a function, not {self.on!r}")

    def wait_after(self, error: BaseException, attempt: int) -> float | None:
        """The seconds to wait once try number *attempt* has failed, or None to give up."""
        if attempt > self.times or mark_of(error) is False or not self._covers(error):
            return None
        asked = asked_wait(error) or 0.0
        if asked > LONGEST_ASKED_WAIT:
            return None
        backoff = self.wait * 2.0 ** min(attempt - 1, 64) * _jitter.uniform(0.5, 1.5)
        return max(asked, min(backoff, self.max_wait))

    def _covers(self, error: BaseException) -> bool:
        if isinstance(error, FlowError) and error.retried:
            return False
        if isinstance(self.on, type | tuple):
            return isinstance(error, self.on)
        return self.on is None or bool(self.on(error))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a ``Retry-After`` header asks for, as a number or as a date."""
    value = next((v for name, v in headers.items() if str(name).lower() == "retry-after"), None)
    if value is None:
        return None
    from email.utils import mktime_tz, parsedate_tz

    try:
        return max(0.0, float(value))
    except ValueError:
        date = parsedate_tz(value)
        return None if date is None else max(0.0, mktime_tz(date) - time.time())


def asked_wait(error: BaseException) -> float | None:
    """The seconds that *error* asks to be left alone for."""
    for cause in causes(error):
        if isinstance(cause, Retryable) and cause.after is not None:
            return float(cause.after)
        # urllib and aiohttp put the headers on the error; httpx and requests, on its response.
        for holder in (cause, getattr(cause, "response", None)):
            headers: Any = getattr(holder, "headers", None)
            if hasattr(headers, "items") and (seconds := retry_after(headers)) is not None:
                return seconds
    return None


def with_retry(call: Call, policy: Retry) -> Call:
    def retried(message: Any, ctx: Context) -> Any:
        try:
            return call(message, ctx)
        except Exception as error:
            first = error
        return try_again(call, policy, first, message, ctx)

    return retried


def try_again(call: Call, policy: Retry, error: Exception, message: Any, ctx: Context) -> Any:
    """The tries that follow a first one, which raised *error*."""
    attempt = 1
    try:
        # What has been sent cannot be taken back, and another try would send it twice.
        while not ctx.sent and (seconds := policy.wait_after(error, attempt)) is not None:
            pause(ctx.tools, ctx.step, ctx.at, error, attempt, seconds)
            attempt = ctx.attempt = attempt + 1
            try:
                return call(message, ctx)
            except Exception as later:
                error = later
    finally:
        ctx.attempt = 1  # a fused loop uses it for the next item too
    raise error if attempt == 1 else OutOfTries(error, attempt)


def pause(tools: Tools, step: int, at: Any, error: BaseException, tries: int, wait: float) -> None:
    tools.tell("retry", step, at, error=error, attempt=tries, wait=wait)
    tools.stop.sleep(wait)
    tools.stop.check()
    tools.tally.retries[step] += 1
