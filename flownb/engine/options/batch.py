"""``batch=``: one call for many inputs, halved until the bad ones fail alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

from flownb.engine.calls.answers import answer_in
from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.signals import DROP, NOTHING, Emit, OutOfTries
from flownb.engine.calls.validation import describe
from flownb.engine.options.retry import Retry
from flownb.engine.values.models import is_model_instance
from flownb.engine.values.tables import cells_of, is_column, names_of, rows_of, snapshot_of_table
from flownb.errors import counted

CALLS_USERS_CODE = True
MOST_ALIKE = 4  # single inputs that fail with none succeeding; then the fault is not theirs


class WrongLength(ValueError):
    """A reply that cannot be paired with the inputs."""


def with_a_result_each(call: Call, step: str, *, emits: bool) -> Call:
    """What the step emits counts as its list."""

    def paired(inputs: list[Any], ctx: Context) -> list[Any]:
        sent: list[Any] = []

        def note(port: str, value: Any) -> None:
            sent.append(value if port == "out" else Emit(port, value))

        reply = call(inputs.copy(), ctx.through(note) if emits else ctx)
        results = reply if type(reply) is list else sent or _as_list(reply, step)
        if len(results) != len(inputs):
            counts = f"{counted(len(results), 'result')} for {counted(len(inputs), 'input')}"
            raise WrongLength(f"{step} gave {counts}. It must give one for each, in their order")
        return results

    return paired


def _as_list(reply: Any, step: str) -> list[Any]:
    if reply is DROP or reply is NOTHING:  # a generator elsewhere has yielded nothing
        return []
    if (table := snapshot_of_table(reply)) is not None:
        return rows_of(table, names_of(table))
    if is_column(reply):
        return cells_of(reply)
    if (
        isinstance(reply, str | bytes | Mapping | Set)
        or is_model_instance(reply)
        or not isinstance(reply, Iterable)
    ):
        came = "None" if reply is None else f"a {type(reply).__name__}"
        raise TypeError(f"{step} has batch=, so it must give a list of results, not {came}")
    return list(reply)


def for_halves(policy: Retry) -> Retry:
    def may_pass(error: BaseException) -> bool:
        return not (answer := answer_in(error)).is_about_content and policy.covers(error, answer)

    return dataclasses.replace(policy, on=may_pass)


class Halving:
    """Of one step in one run. It knows how the last single inputs have failed."""

    def __init__(self, whole: Call, half: Call) -> None:
        self._whole, self._half = whole, half
        self._alike: tuple[Any, int] = None, 0

    def outcomes(
        self, inputs: list[Any], make_call: Callable[[Call, range], list[Any]]
    ) -> Iterator[tuple[range, list[Any] | Exception]]:
        """The results, or the error, of one stretch of *inputs* after another."""
        parts: list[tuple[range, Exception | None]] = [(range(len(inputs)), None)]
        first, has_succeeded = None, False
        while parts:
            part, outer_error = parts.pop()
            if outer_error and not has_succeeded and self._alike[1] >= MOST_ALIKE:
                yield part, outer_error
                continue
            try:
                results = make_call(self._half if outer_error else self._whole, part)
            except Exception as own:
                error = own
            else:
                has_succeeded, self._alike = True, (None, 0)
                yield part, results
                continue
            cause = error.error if isinstance(error, OutOfTries) else error
            first = first or cause
            is_about_content = answer_in(cause).is_about_content
            if is_about_content and len(part) > 1:
                parts += (part[len(part) // 2 :], error), (part[: len(part) // 2], error)
                continue
            if is_about_content:
                kind = type(cause), describe(cause)
                self._alike = kind, 1 + self._alike[1] * (self._alike[0] == kind)
            if type(cause) is type(first) is WrongLength and cause is not first:
                cause.args = (
                    f"{cause}. With the rest of its batch, {str(first).partition('. ')[0]}",
                )
            yield part, error
