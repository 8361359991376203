"""How a step's own error crosses the wire."""

from __future__ import annotations

import builtins
import contextlib
import functools
import json
import traceback
from collections.abc import Iterable
from typing import Any

import msgspec
from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from flownb.engine import (
    Answer,
    Busy,
    Meaning,
    OutOfTries,
    Permanent,
    RemoteTraceback,
    Retryable,
    answer_in,
    carrying,
    causes,
    describe,
    mark_of,
    without_engine_frames,
)
from flownb.errors import Stop
from flownb.masking import mask_text
from flownb.remote.errors import (
    ContextWanted,
    ModuleError,
    ModuleRefusal,
    ModuleUnavailable,
    TooDeep,
)

# A report travels in a header, and JetStream takes 64 KiB of those.
MAX_MESSAGE_BYTES = 4_000
MAX_TRACEBACK_BYTES = 24_000
MAX_PROBLEMS = 20
_OWN = (
    Busy,
    Retryable,
    Permanent,
    Stop,
    ModuleError,
    ModuleUnavailable,
    ModuleRefusal,
    ContextWanted,
    TooDeep,
)


class Report(msgspec.Struct, omit_defaults=True):
    """An exception as plain data."""

    kinds: list[str]  # the names of its class and of that one's bases
    message: str
    traceback: str = ""
    retryable: bool | None = None
    after: float | None = None
    meaning: Meaning = "try later"
    status: int | None = None
    is_outage: bool = False
    attempts: int = 1
    title: str = ""  # of the model, for a validation error
    problems: list[tuple[str, list[str | int], str]] = []


def is_invalid_input(error: BaseException) -> bool:
    """Whether the check before the step raised it, rather than the step's own code."""
    frames = traceback.walk_tb(error.__traceback__)
    return isinstance(error, ValidationError) and all(
        frame.f_globals.get("__name__", "").startswith("flownb.") for frame, _ in frames
    )


def report_of(error: BaseException) -> Report:
    attempts = 1
    if isinstance(error, OutOfTries):
        attempts, error = error.attempts, error.error
    # Else hundreds of flows would each add their own failure, and bury this one.
    error = next((cause for cause in causes(error) if isinstance(cause, TooDeep)), error)
    retryable = False if is_invalid_input(error) else mark_of(error)
    error.__traceback__ = without_engine_frames(error.__traceback__)
    text = "" if isinstance(error, ModuleError) else "".join(traceback.format_exception(error))
    report = Report(
        [kind.__name__ for kind in type(error).__mro__[:-2]] or ["BaseException"],
        _fitted(describe(error), MAX_MESSAGE_BYTES),
        _fitted(text, MAX_TRACEBACK_BYTES),
        retryable,
        attempts=attempts,
    )
    report.meaning, report.status, report.after, report.is_outage = answer_in(error)
    if isinstance(error, ValidationError) and error.error_count() <= MAX_PROBLEMS:
        report.title = error.title
        report.problems = [
            (each["type"], list(each["loc"]), _fitted(each["msg"], 300)) for each in error.errors()
        ]
        if len(ascii(report.problems)) > MAX_MESSAGE_BYTES:
            report.problems = []
    return report


def _fitted(text: str, room: int) -> str:
    """*text* with no credentials, and with its middle left out if it is too long."""
    text = mask_text(text).encode(errors="backslashreplace").decode()
    while len(json.dumps(text)) > room:
        kept = min(len(text), room) * 2 // 5
        text = f"{text[:kept]} [...] {text[-kept:]}"
    return text


def error_of(report: Report, message: Any = None, awaited: Iterable[type] = ()) -> Exception:
    """An exception with the name, text, mark and built-in bases of the one reported.

    It is also an instance of each class in *awaited* that the original was, going by names.
    Nothing is imported, and none of the user's constructors is called.
    """
    error: Exception
    if report.problems:
        details: Any = [
            {"type": PydanticCustomError(kind, text), "loc": tuple(where), "input": message}
            for kind, where, text in report.problems
        ]
        error = ValidationError.from_exception_data(report.title, details, hide_input=True)
    else:
        known = {**vars(builtins), **{kind.__name__: kind for kind in (*_OWN, *awaited)}}
        found = [known.get(name) for name in report.kinds]
        bases = [kind for kind in found if isinstance(kind, type) and issubclass(kind, Exception)]
        error = _like(report.kinds[0] if report.kinds else "Exception", report.message, *bases)
    last: BaseException = error
    if report.traceback:
        last = error.__cause__ = RemoteTraceback(f"\n{report.traceback}")
    if isinstance(error, Retryable):
        error.after = report.after
    if report.retryable is not None and mark_of(error) != report.retryable:
        last.__cause__ = Retryable() if report.retryable else Permanent()
        last.__cause__.args = ("as marked by the worker",)
    details = report.status, report.after, report.is_outage
    is_never = mark_of(error) is False and report.meaning == "try later"
    return carrying(error, Answer("never" if is_never else report.meaning, *details))


def _like(name: str, message: str, *bases: Any) -> Exception:
    if bases and bases[0].__name__ == name and (bases[0] in _OWN or hasattr(builtins, name)):
        with contextlib.suppress(TypeError):
            real: Exception = bases[0](message)
            if str(real) == message:
                return real
    try:
        kind = _stand_in(name, bases or (Exception,))
        error = kind.__new__(kind, message)
    except (TypeError, ValueError):  # such as a group, which cannot be made without its members
        error = _stand_in(name.replace("\0", ""), (Exception,))()
    error.args = (message,)
    return error


@functools.lru_cache(maxsize=256)
def _stand_in(name: str, bases: tuple[Any, ...]) -> type[Exception]:
    def missing(self: Exception, attribute: str) -> Any:
        raise AttributeError(f"{attribute} of this {name} stayed on the worker")

    members = {
        "__module__": "builtins",  # so that tracebacks show the bare name
        "__str__": lambda self: self.args[0],
        "__repr__": BaseException.__repr__,
        "__getattr__": missing,
        "__reduce__": lambda self: (_like, (name, self.args[0], *bases), vars(self)),
    }
    return type(name, bases, members)
