"""``retry=``."""

from __future__ import annotations

import math
import numbers
import random
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from flownb.engine.calls.answers import Answer, answer_in
from flownb.engine.calls.context import Call, Context, Tools
from flownb.engine.calls.signals import OutOfTries
from flownb.engine.options.allowance import Ticket
from flownb.engine.options.gate import Gate
from flownb.errors import FlowError, rough_time

LONGEST_ASKED_WAIT = 3600.0  # a server that asks for more has refused
MOST_REFUSALS = 10  # of one item, while others succeed
_jitter = random.Random()  # not the module's own, whose sequence the user may have seeded

ErrorKinds = type[BaseException] | tuple[type[BaseException], ...]


@dataclass(frozen=True)
class Retry:
    """Up to *times* more tries.

    *on* chooses what is retried: exception classes, or a function of the error. The waits start
    at about *wait* seconds and double up to *max_wait*. A longer wait that the error asks for is
    honoured, up to an hour; past that the step fails at once. A service that says to slow down
    uses up no try, and stops the run once it has refused every call for *patience* seconds.
    """

    times: int = 3
    _: KW_ONLY
    on: ErrorKinds | Callable[[BaseException], bool] | None = None
    wait: float = 0.2
    max_wait: float = 30.0
    patience: float = 120.0

    def __post_init__(self) -> None:
        times = self.times
        if isinstance(times, bool) or not isinstance(times, numbers.Integral) or times < 0:
            raise ValueError(f"needs a whole number of further tries, not {times!r}")
        if not (0 <= self.wait < math.inf and self.max_wait >= 0):
            raise ValueError("wait and max_wait are seconds, 0 or more")
        if not (isinstance(self.patience, numbers.Real) and self.patience >= 0):
            raise ValueError(f"patience is seconds, 0 or more, not {self.patience!r}")
        if isinstance(self.on, list | set):
            object.__setattr__(self, "on", tuple(self.on))
        if not (self.on is None or callable(self.on) or isinstance(self.on, tuple)):
            raise ValueError(f"on= takes exception classes or a function, not {self.on!r}")

    def wait_after(self, error: BaseException, attempt: int) -> float | None:
        """The seconds to wait once try number *attempt* has failed, or None to give up."""
        is_worth_it = attempt <= self.times and self.covers(error, answer := answer_in(error))
        return self.wait_for(answer, attempt) if is_worth_it else None

    def wait_for(self, answer: Answer, attempt: int) -> float:
        backoff = self.wait * 2.0 ** min(attempt - 1, 64) * _jitter.uniform(0.5, 1.5)
        return max(answer.after or 0.0, min(backoff, self.max_wait))

    def covers(self, error: BaseException, answer: Answer) -> bool:
        if answer.meaning in ("never", "may not") or (answer.after or 0) > LONGEST_ASKED_WAIT:
            return False
        if isinstance(error, FlowError) and error.retried:
            return False
        if self.on is None:
            return answer.meaning != "wrong"
        return (
            isinstance(error, self.on)
            if isinstance(self.on, type | tuple)
            else bool(self.on(error))
        )


ServiceOf = Callable[[Any, Context], Any]


def with_retry(call: Call, policy: Retry, step: str, service_of: ServiceOf | None = None) -> Call:
    """*service_of* tells the services apart, if the step calls several."""

    def retried(message: Any, ctx: Context) -> Any:
        gate = ctx.tools.gates.get(
            key := step if service_of is None else (step, service_of(message, ctx))
        ) or ctx.tools.gates.setdefault(key, Gate())
        if gate.allowance is not None:
            return _Tries(call, policy, step, gate, ctx).make(message, None)
        gate.out += 1
        try:
            result = call(message, ctx)
        except BaseException as error:
            first = error
        else:
            if gate.allowance is None:
                gate.out -= 1
            else:
                gate.succeeded(None)
            return result
        return _Tries(call, policy, step, gate, ctx).make(message, first)

    return retried


def try_again(
    call: Call, policy: Retry, step: str, error: Exception, message: Any, ctx: Context
) -> Any:
    """The tries that follow a first one, which raised *error*."""
    (gate := ctx.tools.gates.setdefault(step, Gate())).out += 1
    return _Tries(call, policy, step, gate, ctx).make(message, error)


class _Tries:
    """Of one message."""

    def __init__(self, call: Call, policy: Retry, step: str, gate: Gate, ctx: Context) -> None:
        self._call, self._policy, self._step, self._gate, self._ctx = call, policy, step, gate, ctx
        self._used = self._refusals = 0
        self._successes: int | None = None  # of others, as of its last refusal
        self._goes_first = False

    def make(self, message: Any, error: BaseException | None) -> Any:
        """*error* is that of a first try, which has not yet left the gate."""
        ctx, gate, ticket = self._ctx, self._gate, None
        try:
            while True:
                if error is not None:
                    if not self._may_follow(error, ticket):
                        break
                    ctx.attempt += 1
                if gate.allowance is None:
                    gate.out += 1
                else:
                    ticket = gate.enter(ctx.tools, first=self._goes_first)
                try:
                    result = self._call(message, ctx)
                except BaseException as later:
                    error = later
                else:
                    gate.succeeded(ticket)
                    return result
            raise (
                error
                if ctx.attempt == 1 or not isinstance(error, Exception)
                else OutOfTries(error, ctx.attempt)
            )
        finally:
            ctx.attempt = 1  # a fused loop uses it for the next item too

    def _may_follow(self, error: BaseException, ticket: Ticket | None) -> bool:
        """Whether another try does. If so, it has waited for that."""
        ctx, policy = self._ctx, self._policy
        answer = answer_in(error) if isinstance(error, Exception) else Answer("never")
        try:
            # What has been sent cannot be taken back, and another try would send it twice.
            is_worth_it = not ctx.sent and policy.covers(error, answer)
        except BaseException:
            self._gate.failed()
            raise
        if is_worth_it and answer.meaning == "slow down":
            return self._refused(error, answer, ticket)
        self._gate.failed()
        self._used += 1
        if not is_worth_it or self._used > policy.times:
            return False
        pause(ctx.tools, ctx.step, ctx.at, error, ctx.attempt, policy.wait_for(answer, self._used))
        return True

    def _refused(self, error: BaseException, answer: Answer, ticket: Ticket | None) -> bool:
        ctx, gate, tools = self._ctx, self._gate, self._ctx.tools
        seconds = gate.refused(ticket, answer.after)
        # While nothing succeeds, the items take turns, as this one may be what is refused.
        self._goes_first = gate.successes != self._successes
        self._refusals += self._goes_first
        self._successes = gate.successes
        if self._refusals >= MOST_REFUSALS:
            return False
        if ticket is not None and ticket.is_scout and gate.seconds_in_vain >= self._policy.patience:
            why = f"the service has refused every call for {rough_time(gate.seconds_in_vain)}"
            if not tools.halt(
                self._step, f"{why}. Try later, or give it more Retry(patience=)", error
            ):
                return False
        tools.tally.refused[ctx.step] += 1
        tools.tell(
            "retry", ctx.step, ctx.at, error=error, attempt=ctx.attempt, wait=answer.after or 0.0
        )
        tools.stop.sleep(seconds)
        tools.stop.check()
        return True


def pause(tools: Tools, step: int, at: Any, error: BaseException, tries: int, wait: float) -> None:
    tools.tell("retry", step, at, error=error, attempt=tries, wait=wait)
    tools.stop.sleep(wait)
    tools.stop.check()
    tools.tally.retries[step] += 1
