"""Calls a user's function in the way that its shape asks for."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import AsyncGeneratorType, CoroutineType
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.shape import Shape
from flownb.engine.calls.signals import DROP, NOTHING, Emit
from flownb.engine.concurrency.fibers import in_fiber
from flownb.engine.concurrency.waiting import Cancelled
from flownb.engine.concurrency.workers import Workers
from flownb.engine.record.failure import Failed
from flownb.engine.values.models import is_model
from flownb.engine.values.reuse import Distinct
from flownb.identity.values import IMMUTABLE

CALLS_USERS_CODE = True


@dataclass(frozen=True)
class Work:
    """A function with all that is needed to call it, here or in another process."""

    function: Callable[..., Any]
    shape: Shape
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    core: Callable[..., Any] | None = None
    gathers: bool = False  # what a generator yields is one list

    @property
    def may_emit(self) -> bool:
        return self._splits or self.shape.context_parameter is not None

    @property
    def _splits(self) -> bool:
        return self.shape.is_generator and not self.gathers

    def call(self) -> Call:
        """The innermost call. A generator's values are sent through the context, one at a time."""
        if self.shape.context_parameter is None:
            call = _awaiting_plain(self._of_message())
        else:
            call = awaiting(self._of_message_and_context())
        if self.shape.is_generator:
            call = splitting(call) if self._splits else _gathering(call)
        if self.shape.context_parameter is not None:
            call = passing_failures_up(call)
        return call if self.core is None else _after_core(call, self.core)

    def plain(self) -> Callable[[Any], Any] | None:
        """The work as a function of the message alone, if that is all there is to it."""
        return None if self.may_emit or self.gathers or self.core else self._of_message()

    def contextual(self) -> Call | None:
        """The work as a function of the message and a context, if that is all there is to it."""
        shape = self.shape
        if shape.context_parameter is None or shape.is_generator or shape.is_async or self.core:
            return None
        return self._of_message_and_context()

    def _of_message_and_context(self) -> Call:
        name, signature = self.shape.context_parameter, self.shape.signature
        assert name is not None
        assert signature is not None
        function, args, kwargs = self.function, self.args, self.kwargs
        position = list(signature.parameters).index(name)
        is_keyword = signature.parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
        if is_keyword or position > len(args) + 1:
            return lambda message, ctx: function(message, *args, **kwargs, **{name: ctx})
        if position == 1 and not args and not kwargs:
            return function

        def in_its_position(message: Any, ctx: Context) -> Any:
            positional = [message, *args]
            positional.insert(position, ctx)
            return function(*positional, **kwargs)

        return in_its_position

    def _of_message(self) -> Callable[[Any], Any]:
        function, args, kwargs = self.function, self.args, self.kwargs
        if is_model(function):  # validating it was the work
            return unchanged
        if not args and not kwargs:
            return function
        return lambda message: function(message, *args, **kwargs)


def unchanged(message: Any) -> Any:
    return message


def _awaiting_plain(function: Callable[[Any], Any]) -> Call:
    def awaited(message: Any, ctx: Context) -> Any:
        result = function(message)
        return ctx.tools.workers.awaited(result) if type(result) is CoroutineType else result

    return awaited


def awaiting(call: Call) -> Call:
    """Any step may return a coroutine, whatever it looks like."""

    def awaited(message: Any, ctx: Context) -> Any:
        result = call(message, ctx)
        return ctx.tools.workers.awaited(result) if type(result) is CoroutineType else result

    return awaited


def splitting(call: Call) -> Call:
    def split(message: Any, ctx: Context) -> Any:
        parts = own = call(message, ctx)
        if isinstance(parts, AsyncGeneratorType):
            parts = _iterate_async(parts, ctx.tools.workers)
        elif not isinstance(parts, Iterator):  # a decorator has made something else of it
            return parts
        at = ctx.at
        end_part = at.begin_split()
        if at.has_enough:
            at.has_enough = False
        distinct = None
        try:
            for part in parts:
                port, value = (part.port, part.value) if type(part) is Emit else ("out", part)
                if type(value) not in IMMUTABLE:
                    value = (distinct := distinct or Distinct(own)).of(value)
                if part is not DROP:
                    ctx.send(port, value)
                if distinct:
                    distinct.before_next()
                if end_part:
                    end_part()
                if at.has_enough:
                    break
        finally:
            if distinct:
                distinct.at_the_end()
            if hasattr(parts, "close"):
                parts.close()
        return NOTHING if ctx.sent else DROP

    return split


def _gathering(call: Call) -> Call:
    def gathered(message: Any, ctx: Context) -> Any:
        parts = own = call(message, ctx)
        if isinstance(parts, AsyncGeneratorType):
            parts = _iterate_async(parts, ctx.tools.workers)
        elif not isinstance(parts, Iterator):
            return parts
        distinct, results = Distinct(own), []
        for part in parts:
            results.append(part if type(part) in IMMUTABLE or part is DROP else distinct.of(part))
            distinct.before_next()
        distinct.at_the_end()
        return results

    return gathered


def _iterate_async(source: Any, workers: Workers) -> Iterator[Any]:
    from flownb.engine.concurrency.async_items import InOneTask

    iterator = source if in_fiber() else InOneTask(source)
    try:
        while True:
            try:
                item = workers.awaited(anext(iterator))
            except StopAsyncIteration:
                return
            yield item
    except GeneratorExit:
        with contextlib.suppress(BaseException):  # the run, and its event loop, may be over
            workers.awaited(iterator.aclose())
        raise


def passing_failures_up(call: Call) -> Call:
    """``ctx.emit`` raises a downstream step's own exception. It is not this step's failure.

    Nor is anything a result, or a failure, of a step that was told to give up.
    """

    def guarded(message: Any, ctx: Context) -> Any:
        try:
            result = call(message, ctx)
        except Exception as error:
            if ctx.saw_stop:
                raise Cancelled from None
            if ctx.passing is None or error is not ctx.passing.error:
                raise
            raise Failed(ctx.passing) from None
        if ctx.saw_stop:
            raise Cancelled
        return result

    return guarded


def _after_core(effect: Call, core: Callable[..., Any]) -> Call:
    compute = _awaiting_plain(core)

    def core_then_effect(message: Any, ctx: Context) -> Any:
        result = compute(message, ctx)
        return result if type(result) is Emit else effect(result, ctx)

    return core_then_effect
