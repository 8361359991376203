"""What a step returns or raises to steer its message."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import CoroutineType
from typing import Any, final

from flownb.errors import FlowError


@final
@dataclass(slots=True)
class Emit:
    """Return or yield this to send *value* on *port* instead of ``out``."""

    port: str
    value: Any

    def __repr__(self) -> str:
        return "flownb.DROP" if self is DROP else f"Emit({self.port!r}, {self.value!r})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        # The markers are told apart by identity, also after a trip to another process.
        if self is DROP or self is NOTHING:
            return "DROP" if self is DROP else "NOTHING"
        return Emit, (self.port, self.value)


# Both are Emits, so that one class check tells a plain result from everything else.
DROP = Emit("<drop>", None)
NOTHING = Emit("<nothing>", None)  # the step has finished with the message and sends no more
HAS_FAILED = "_flownb_has_failed"  # on the error of a step that has an error block
STEERING = frozenset({Emit, CoroutineType})  # the results that do not simply go on


class Retryable(Exception):
    """A failure that may pass. *after* is the least wait before the next try, in seconds."""

    def __init__(self, *args: object, after: float | None = None) -> None:
        super().__init__(*args)
        if after is not None and math.isnan(float(after)):
            raise ValueError(f"after= is a number of seconds, not {after!r}")
        self.after = after


class Busy(Retryable):
    """The service says to slow down. With ``retry=``, the whole step does, using up no try."""


class Permanent(Exception):
    """A failure that no further try can mend, so it is never retried."""


class Deferred(BaseException):
    """The step's work goes on elsewhere. Its item stays pending for a resume; the loop goes on."""


class OutOfTries(Exception):
    """Carries a step's last error out of its ``retry``."""

    def __init__(self, error: Exception, attempts: int) -> None:
        super().__init__(error, attempts)
        self.error = error
        self.attempts = attempts


class SharedError(OutOfTries):
    """Carries the error of a batch's call to each of its items but the first."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """*error*, then what it was raised from or while handling, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        context = None if error.__suppress_context__ else error.__context__
        # An error block runs while the engine handles the error before it, which is no cause.
        error = (
            error.__cause__
            if error.__cause__ is not None
            else None
            if context is None or HAS_FAILED in vars(context)
            else context
        )


def mark_of(error: BaseException) -> bool | None:
    """True for a Retryable, False for a Permanent, None with no mark. The outermost one counts."""
    for cause in causes(error):
        if isinstance(cause, Permanent):
            return False
        if isinstance(cause, Retryable) or (isinstance(cause, FlowError) and cause.retryable):
            return True
    return None
