"""The errors that flownb raises at its users, and phrases for its messages."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


class DefinitionError(Exception):
    """A mistake in a flow, found before any step is called.

    *line* counts from 1 and *column* from 0; *source* is the text of that line.
    """

    def __init__(
        self, reason: str, line: int | None = None, column: int = 0, source: str = ""
    ) -> None:
        super().__init__(reason, line, column, source)
        self.reason = reason
        self.line = line
        self.column = column
        self.source = source

    def __str__(self) -> str:
        from flownb.masking import mask_text

        heading = mask_text(
            self.reason if self.line is None else f"line {self.line}: {self.reason}"
        )
        if not self.source:
            return heading
        shown, before = mask_text(self.source), mask_text(self.source[: self.column])
        margin = len(os.path.commonprefix([shown, before]).expandtabs(4))  # noqa: RUF071
        return f"{heading}\n    {shown.expandtabs(4).rstrip()}\n    {' ' * margin}^"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class FlowError(Exception):
    """A run failed. ``__cause__`` is the step's own exception, and ``run`` holds what finished.

    ``index`` is the item's position in the innermost loop, or None outside any loop.
    """

    retried = False  # the error has used up a retry, so a flow around this one tries no more

    def __init__(
        self,
        message: str,
        run: Any = None,
        step: str | None = None,
        index: int | None = None,
        retryable: bool = False,
    ) -> None:
        super().__init__(message)
        self.run = run
        self.step = step
        self.index = index
        self.retryable = retryable

    def __reduce__(self) -> tuple[Any, ...]:
        # A run holds live objects, so it stays in its own process.
        arguments = (str(self), None, self.step, self.index, self.retryable)
        return type(self), arguments, {"retried": self.retried}


class Stop(Exception):
    """Raise it in a step to stop the run. Calls in flight finish, and its item stays pending."""


class RepeatError(FlowError):
    """A resume would do costly work again. ``what`` says how much, and why."""

    what = ""


class OnceWarning(UserWarning):
    """``once=`` has sent on a result that other code or arguments made."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence `` Did you mean 'x'?`` for the known name nearest to *name*, or ``""``."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    more = len(names) - most
    *first, last = [*names[:most], *[f"{more} more"] * (more > 0)]
    return f"{', '.join(first)} and {last}" if first else last


def amount(number: float) -> str:
    """To two or three figures, as in ``0.04``, ``812`` and ``6.3M``."""
    for size, letter in ((1e9, "G"), (1e6, "M")):
        if number >= size:
            return f"{number / size:,.1f}".removesuffix(".0") + letter
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def rough_time(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def calls_of_steps(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counted(count, 'call')} of {step}" for step, count in counts.items())


def say(text: str) -> None:
    """Tell the user something now: under the cell, or beside a command's results."""
    from flownb.masking import mask_text

    sys.stderr.write(f"{mask_text(text)}\n")
    sys.stderr.flush()
