"""The loops, and the step that closes one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from flownb.engine import (
    BuiltInSettings,
    Lazy,
    Looping,
    LoopRecord,
    Reader,
    Structural,
    amount_of,
    describe,
    template_reader,
)
from flownb.errors import suggest
from flownb.expressions import has_expression
from flownb.graph.model import Port
from flownb.steps.registry import register

DEFAULT_PARALLEL = 5
MAX_PARALLEL = 100_000

_PARALLEL = Field(False, description="How many items at a time. True is 5.")
_ON_ERROR: Any = Field("stop", description="Whether a failed item stops the loop.")


def _error_list(record: LoopRecord) -> list[dict[str, Any]]:
    return [
        {
            "index": index,
            "step": failure.step,
            "type": type(failure.error).__name__,
            "error": describe(failure.error),
        }
        for index, (failure, _) in sorted(record.failures.items())
    ]


def _checked_budget(budget: Any) -> dict[str, float] | None:
    if budget is None:
        return None
    if not isinstance(budget, Mapping):
        raise ValueError(
            f'budget is a dict of names and amounts, as in {{"dollars": 5}}, not {budget!r}'
        )
    try:
        return {name: amount_of(name, most) for name, most in budget.items()}
    except (TypeError, ValueError) as error:
        raise ValueError(f"budget: {error}") from None


class _Loop(Looping):
    tags = ("loop",)

    @property
    def ports(self) -> Sequence[Port]:
        return (Port.input(), Port.output(), Port.output("done"))

    def on_settings(self, settings: Any) -> None:
        asked = settings.parallel
        parallel = DEFAULT_PARALLEL if asked is True else 1 if asked is False else asked
        if not 1 <= parallel <= MAX_PARALLEL:
            raise ValueError(
                f"parallel is True or a number from 1 to {MAX_PARALLEL:,}, not {asked}"
            )
        self.parallel, self.stops = parallel, settings.on_error == "stop"


@register
class Each(_Loop):
    """Runs its body for each item of a source, or of what arrives, and then sends the counts."""

    class Settings(BuiltInSettings):
        source: Any = Field(
            None,
            description='An iterable, a DataFrame or an "{{expression}}". Left out: what arrives.',
        )
        parallel: bool | int = _PARALLEL
        on_error: Literal["stop", "continue"] = _ON_ERROR
        max_errors: int | None = Field(
            None,
            ge=1,
            strict=True,
            description='Stops a "continue" loop at that many failed items.',
        )
        budget: Any = Field(
            None,
            description='Starts no new item once flownb.count has a total: {"dollars": 5}.',
        )

    lazy_arguments = ("source",)
    _template: Reader | None = None

    def on_settings(self, settings: Any) -> None:
        source = settings.source
        is_template = isinstance(source, str) and has_expression(source)
        template = template_reader(source) if is_template else None
        if settings.max_errors is not None and settings.on_error == "stop":
            raise ValueError('max_errors goes with on_error="continue"')
        budget = _checked_budget(settings.budget)
        super().on_settings(settings)
        self.max_errors, self.budget = settings.max_errors, budget
        self._template, self.lazy = template, source if isinstance(source, Lazy) else None

    def templates(self) -> Sequence[Any]:
        return [self._template.template] if self._template else []

    def unpack(self, message: Any, place: Any) -> tuple[Any, Any]:
        if self.lazy is not None:
            return self.lazy.evaluate(), None
        if self._template is not None:
            return self._template.function(message, place), None
        return message if self.settings.source is None else self.settings.source, None

    def done(self, record: LoopRecord) -> dict[str, Any]:
        return {**record.progress(), "errors": _error_list(record)}


@register
class ArrayIterator(_Loop):
    """Loops over the `array` of `{context, array}`, sending each item with its place."""

    class Settings(BuiltInSettings):
        parallel: bool | int = _PARALLEL
        on_error: Literal["stop", "continue"] = _ON_ERROR

    wraps_items = tells_position = True

    def unpack(self, message: Any, place: Any) -> tuple[Any, Any]:
        fields = dict(message) if isinstance(message, BaseModel) else message
        if not isinstance(fields, dict | Mapping):
            raise TypeError(
                f'{self.name} takes {{"array": [...], "context": ...}}, but a '
                f"{type(message).__name__} arrived. For bare items, use each."
            )
        if "array" not in fields:
            raise KeyError(
                f'{self.name} needs the field "array", but the message has {list(fields)[:8]}.'
                + suggest("array", map(str, fields))
            )
        return self._with_length(fields["array"]), fields.get("context")

    def _with_length(self, array: Any) -> Any:
        """Each message says how many there are, so an iterator is read to its end first."""
        return list(array) if hasattr(array, "__iter__") and not isinstance(array, Sized) else array

    def envelope(self, record: LoopRecord) -> Callable[[int, Any], Any]:
        context, total = record.context, record.source.total
        last = -1 if total is None else total - 1
        fields = {"context": context, "item": None, "index": 0, "total": total}
        usual = {**fields, "isFirst": False, "isLast": False}

        def wrap(index: int, item: Any) -> dict[str, Any]:
            message = usual.copy()  # in half the time of a new one
            message["item"] = item
            message["index"] = index
            if index == 0 or index == last:
                message["isFirst"], message["isLast"] = index == 0, index == last
            return message

        return wrap

    def done(self, record: LoopRecord) -> dict[str, Any]:
        message = {"context": record.context, "totalProcessed": len(record.status)}
        return message if self.stops else {**message, "errors": _error_list(record)}


@register
class ArraySplit(ArrayIterator):
    """Sends `{context, item}` for each item in the `array` of `{context, array}`."""

    tells_position = False

    @property
    def ports(self) -> Sequence[Port]:
        return (Port.input(), Port.output())

    def _with_length(self, array: Any) -> Any:
        return array

    def envelope(self, record: LoopRecord) -> Callable[[int, Any], Any]:
        context = record.context
        return lambda index, item: {"context": context, "item": item}


@register
class Collect(Structural):
    """Closes a loop, and sends the list of what left its body, in input order."""

    role = "collect"
    tags: ClassVar[Sequence[str]] = ("loop",)
