"""What a service has said by an error, whichever client raised it. It imports none of them."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from flownb.engine.calls.signals import Busy, Permanent, Retryable, causes
from flownb.errors import FlowError, Stop

Meaning = Literal["slow down", "try later", "wrong", "may not", "never"]
CARRIED = "_flownb_answer"  # on an error that no longer has the reply itself

_THROTTLING = frozenset(
    {"Throttling", "ThrottlingException", "ThrottledException", "RequestThrottledException"}
    | {"TooManyRequestsException", "ProvisionedThroughputExceededException", "SlowDown"}
    | {"TransactionInProgressException", "RequestLimitExceeded", "BandwidthLimitExceeded"}
    | {"LimitExceededException", "RequestThrottled", "PriorRequestNotComplete"}
    | {"EC2ThrottledException"}
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|billing_error"
    r"|ServiceQuotaExceededException"
)
_NO_CREDIT_IN_WORDS = re.compile(r"credit balance is too low|reached your .{0,40}usage limits")
_DAILY_QUOTA = re.compile(r"quota_?id\W+\w*PerDay", re.IGNORECASE)
_GOOGLES_DELAY = re.compile(r"retryDelay\W+([\d.]+)s|retry_delay \{\W+seconds: (\d+)")
_OF_THE_NETWORK = re.compile(r"Timeout|Connect|TransportError|URLError|ClientPayloadError")


class Answer(NamedTuple):
    meaning: Meaning = "try later"
    status: int | None = None
    after: float | None = None  # the seconds that it asks to be left alone for
    is_outage: bool = False  # it has no status, and says nothing against what was sent

    @property
    def is_about_content(self) -> bool:
        """Whether a call with other inputs may succeed."""
        is_trouble = self.is_outage or (self.status or 0) >= 500
        return not is_trouble and self.meaning not in ("slow down", "may not")


def answer_in(error: BaseException) -> Answer:
    """The outermost mark, status, timeout or network error decides."""
    answer, after = None, None
    for cause in causes(error):
        with contextlib.suppress(Exception):  # it reads attributes of others' errors
            carried: Answer | None = vars(cause).get(CARRIED)
            own = carried.after if carried else _asked_wait(cause)
            answer = answer or carried or _answer_of(cause, own)
            after = own if after is None else after
    return (answer or Answer())._replace(after=after)


def carrying(error: Exception, answer: Answer) -> Exception:
    vars(error)[CARRIED] = answer
    return error


def meaning_of(status: int, after: float | None) -> Meaning:
    if status in (429, 529) or (status in (403, 503) and after is not None):
        return "slow down"
    if status in (408, 409) or status >= 500:
        return "try later"
    return "may not" if status in (401, 402) else "wrong"


def _answer_of(error: BaseException, after: float | None) -> Answer | None:
    if isinstance(error, Permanent | Stop):
        return Answer("never")
    if isinstance(error, Retryable) or (isinstance(error, FlowError) and error.retryable):
        return Answer("slow down" if isinstance(error, Busy) else "try later", is_outage=True)
    if (status := _status_of(error)) is None:
        is_of_the_network = any(_OF_THE_NETWORK.search(at.__name__) for at in type(error).__mro__)
        return Answer(is_outage=True) if is_of_the_network else None
    reply = _attribute(error, "response")
    code = reply.get("Error", {}).get("Code") if isinstance(reply, dict) else None
    if status < 500 and _has_no_credit(error, code):
        return Answer("may not", status)
    return Answer("slow down" if code in _THROTTLING else meaning_of(status, after), status)


def _attribute(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name, None)
    except Exception:  # urllib's raises KeyError, and httpx's RuntimeError
        return None


def _is_of(error: BaseException, *packages: str) -> bool:
    return any(kind.__module__.partition(".")[0] in packages for kind in type(error).__mro__)


def _status_of(error: BaseException) -> int | None:
    reply = _attribute(error, "response")
    found = [_attribute(error, "status_code"), _attribute(reply, "status_code")]
    if isinstance(reply, dict):
        found.append(reply.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    # Any error may have a `code` or a `status`, which is seldom HTTP's.
    if _is_of(error, "aiohttp"):
        found.append(_attribute(error, "status"))
    elif _is_of(error, "urllib", "google"):
        found.append(_attribute(error, "code"))
    return next((int(each) for each in found if isinstance(each, int) and 400 <= each < 600), None)


def _has_no_credit(error: BaseException, code: str | None) -> bool:
    if _is_of(error, "aiohttp"):  # it keeps no body, and warns whoever reads its `code`
        return False
    marks = [code, *(_attribute(error, name) for name in ("type", "code", "error_code", "body"))]
    return bool(
        _NO_CREDIT.search(str(marks))
        or _NO_CREDIT_IN_WORDS.search(str(_attribute(error, "body")))
        or _DAILY_QUOTA.search(str(_attribute(error, "details")))
    )


def _asked_wait(error: BaseException) -> float | None:
    if isinstance(error, Retryable) and error.after is not None:
        return float(error.after)
    reply = _attribute(error, "response")
    of_botocore = reply.get("ResponseMetadata", {}) if isinstance(reply, dict) else {}
    headers: Any
    for headers in (
        _attribute(error, "headers"),
        _attribute(reply, "headers"),
        of_botocore.get("HTTPHeaders"),
    ):
        if hasattr(headers, "items") and (seconds := retry_after(headers)) is not None:
            return seconds
    delay = _GOOGLES_DELAY.search(str(_attribute(error, "details")))
    return float(delay[1] or delay[2]) if delay else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that headers ask for: in milliseconds, in seconds, or by a date."""
    given = {str(name).lower(): value for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("x-amz-retry-after", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(given[name]) * unit)
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(given.get("retry-after", ""))
    return None if date is None else max(0.0, mktime_tz(date) - time.time())
