"""Finds a step's own work, and puts its options round it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CoroutineType, FunctionType
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.readers import Reader
from flownb.engine.calls.shape import Shape, element_of, shape_of
from flownb.engine.calls.signals import DROP, NOTHING, Emit
from flownb.engine.calls.validation import validator_for
from flownb.engine.calls.work import Work, awaiting, passing_failures_up, splitting, unchanged
from flownb.engine.concurrency.fibers import in_fiber
from flownb.engine.concurrency.waiting import Permits
from flownb.engine.define.binding import Binding, ComponentBinding, FunctionBinding
from flownb.engine.define.component import Component, Switch, Transform
from flownb.engine.define.editing import reads_its_item, work_may_edit
from flownb.engine.options.batch import for_halves, with_a_result_each
from flownb.engine.options.clock import clocked, counted_from_afar
from flownb.engine.options.once import Once
from flownb.engine.options.rate import Pace, with_rate
from flownb.engine.options.remember import Memory, remembering
from flownb.engine.options.retry import with_retry
from flownb.engine.options.shaping import with_into, with_map, with_schema, without_hidden_fields
from flownb.engine.options.timeout import with_async_timeout, with_timeout
from flownb.engine.options.together import from_its_batch
from flownb.engine.options.undo import on_a_copy, undone_if_it_fails
from flownb.graph.model import Step
from flownb.identity.parameters import calls_something

CALLS_USERS_CODE = True
# Among async steps, quick blocking calls share a few threads. A slow one gives up its turn.
SHARED_THREADS = 16
TURN_SECONDS = 0.02

Plain = Callable[[Any], Any]
_shape_of = functools.lru_cache(maxsize=256)(shape_of)


@dataclass
class OwnWork:
    """A step's work before any option."""

    call: Call
    emits: bool = False  # through its context
    reads_place: bool = False
    schema: Any = None
    may_block: bool = True
    work: Work | None = None  # if it is one function
    contextual: Call | None = None


@dataclass
class StepCall:
    """A step's work with its options, in each form that it can take."""

    call: Call
    own: OwnWork
    one_try: Call  # without the options that are outside `retry`
    plain: Plain | None = None  # of the message alone, if it needs no context
    contextual: Call | None = None  # the user's function itself, if it takes one
    is_bare: bool = False  # no option stands between a message and its one call
    elsewhere: Call | None = None  # on its executor
    prepare: Plain | None = None  # its `map` and its validation, if they need no context
    # With `batch=`, `call` is only its `map` and its validation. These are the rest.
    remembered: Call | None = None
    whole_and_half: tuple[Call, Call] | None = None


def is_async(binding: Binding) -> bool:
    if "executor" in binding.options or "module" in binding.options:
        return False
    if isinstance(binding, FunctionBinding):
        return binding.shape.is_async
    if not isinstance(binding, ComponentBinding):
        return False
    component = binding.component
    if isinstance(component, Transform):
        return _reader_shape(component.reader).is_async
    if isinstance(component, Switch):
        return any(_reader_shape(test).is_async for test, _ in component.cases)
    return _shape_of(type(component).handle).is_async


def build_call(
    step: Step,
    port: str,
    *,
    among_async: bool = False,
    placed: Call | None = None,
    remember: Callable[[Call, bool], Call] | None = None,
    undoes: bool = False,
) -> StepCall:
    """From the outside in: into, map, validation, *remember*, once, cache, retry and one try.

    *placed* is the work of a step on a module. *remember* is told whether the step emits. If
    it *undoes*, a call that fails leaves no edits, as a try that is repeated never does.
    """
    options = step.binding.options
    own = OwnWork(placed, emits=True, may_block=False) if placed else _own_work(step, port)
    elsewhere = _on_its_executor(own, step)
    policy, is_batched = options.get("retry"), "batch" in options
    undoes = undoes or policy is not None or is_batched
    call = one_try = _one_try(own, elsewhere, step, among_async, undoes=undoes)
    if policy is not None:
        service_of = getattr(getattr(step.binding, "component", None), "service_of", None)
        call = with_retry(call, policy, step.name, service_of)
    whole_and_half, schema, emits = None, own.schema, own.emits and not is_batched
    if is_batched:
        half = with_retry(one_try, for_halves(policy), step.name) if policy else one_try
        whole_and_half, call, schema = (call, half), from_its_batch, element_of(schema)
    if "cache" in options:
        call = remembering(call, _memory_of("cache", step, port), emits=emits)
    if "once" in options:
        call = remembering(call, _memory_of("once", step, port), emits=emits)
    checks = [options["schema"].check] if "schema" in options else []
    checks += [validator_for(schema).check] if schema is not None else []
    is_off_the_loop = among_async and own.may_block and not is_async(step.binding)
    is_undone = undoes and work_may_edit(step.binding)
    is_bare = options.keys() <= {"map", "schema", "keep"} and not (is_off_the_loop or is_undone)
    if remember is not None:
        call = remember(call, emits)
    remembered = None if call is from_its_batch else call
    if is_batched:
        call = _as_it_is
    for check in reversed(checks):
        call = with_schema(call, check)
    if "map" in options:
        call = with_map(call, options["map"], step.name)
    if options.keys() >= {"cache", "into"}:
        call = without_hidden_fields(call)
    if "into" in options and not is_batched:
        call = with_into(call, options["into"], emits=emits)
    built = StepCall(
        call,
        own,
        one_try,
        is_bare=is_bare,
        elsewhere=elsewhere,
        prepare=_preparing(options, checks),
        remembered=remembered,
        whole_and_half=whole_and_half,
    )
    if is_bare and built.prepare is not None:
        plain = own.work.plain() if own.work else None
        built.plain = plain and _in_turn([built.prepare, plain])
        built.contextual = own.contextual if built.prepare is unchanged else None
    return built


def _as_it_is(message: Any, ctx: Context) -> Any:
    return message


def _memory_of(option: str, step: Step, port: str) -> Callable[[Context], Memory]:
    """A plugin gives a run its memories. Without one, ``once=`` keeps its own."""
    place, key_of = (option, step.name, port), step.binding.options.get("once")

    def memory_of(ctx: Context) -> Any:
        try:
            return ctx.tools.memories[place]
        except KeyError:
            once = Once(step.name, key_of, ctx.tools.once[step.name])
            return ctx.tools.memories.setdefault(place, once)

    return memory_of


def _preparing(options: Mapping[str, Any], checks: list[Plain]) -> Plain | None:
    if (reader := options.get("map")) is None:
        return _in_turn(checks)
    is_plain = reader.template is not None and not reader.needs_place
    return _in_turn([reader.function, *checks]) if is_plain else None


def _in_turn(functions: Sequence[Plain]) -> Plain:
    first, *rest = [each for each in functions if each is not unchanged] or [unchanged]
    if not rest:
        return first
    then = _in_turn(rest)
    return lambda message: then(first(message))


def _on_its_executor(own: OwnWork, step: Step) -> Call | None:
    options = step.binding.options
    if "executor" not in options or own.work is None:
        return None
    from flownb.engine.options.executor import InProcess, on_executor

    if options["executor"] == "process":
        return InProcess(own.work, step.name, options.get("timeout"))
    return on_executor(own.work, options["executor"])


def _one_try(
    own: OwnWork, elsewhere: Call | None, step: Step, among_async: bool, *, undoes: bool
) -> Call:
    """If it *undoes*, a try that fails leaves no edits."""
    binding, options = step.binding, step.binding.options
    call, blocks, seconds = elsewhere or own.call, own.may_block, options.get("timeout")
    if elsewhere is not None and (blocks := options["executor"] == "process"):
        seconds = None
    awaits = is_async(binding)
    if "batch" in options:
        call = with_a_result_each(call, step.name, emits=own.emits)
    if seconds is not None:
        limit = with_async_timeout if awaits else with_timeout
        call = limit(call, seconds, step.name, sees_context=own.emits or elsewhere is not None)
    if (undoes or seconds is not None) and work_may_edit(binding):
        guard = undone_if_it_fails if seconds is None or awaits else on_a_copy
        call = guard(call, sees_item=reads_its_item(binding))
    is_afar = awaits or seconds is not None or elsewhere is not None
    call = clocked(counted_from_afar(call) if is_afar else call)
    if among_async and blocks and not awaits:
        call = _off_the_event_loop(call)
    if "rate" in options:
        if binding.pace is None or binding.pace.per_second != options["rate"]:
            binding.pace = Pace(options["rate"])
        call = with_rate(call, binding.pace)
    return call


def _off_the_event_loop(call: Call) -> Call:
    def shared_threads() -> Permits:
        return Permits(SHARED_THREADS)

    def blocking(message: Any, ctx: Context) -> Any:
        if not in_fiber():
            return call(message, ctx)
        tools = ctx.tools
        turns = tools.own(shared_threads)
        turns.acquire(tools.stop)
        try:
            promise = tools.workers.in_thread(call, message, ctx)
            tools.stop.wait(promise, TURN_SECONDS, patient=True)
        finally:
            turns.release()
        return tools.workers.finish(promise)

    return blocking


def _own_work(step: Step, port: str) -> OwnWork:
    binding = step.binding
    if isinstance(binding, FunctionBinding):
        parts = binding.function, binding.shape, binding.args, binding.kwargs, binding.core
        work = Work(*parts, gathers="batch" in binding.options)
        return _of_function(work, binding.schema)
    component = binding.component
    if isinstance(component, Transform):
        reader = component.reader
        if reader.needs_place:
            function = reader.function
            return OwnWork(awaiting(function), False, True, may_block=False, contextual=function)
        shape = _reader_shape(reader)
        own = _of_function(
            Work(reader.function, shape, gathers="batch" in binding.options), shape.schema
        )
        own.may_block &= reader.template is None
        return own
    if isinstance(component, Switch):
        tests = [test for test, _ in component.cases]
        return OwnWork(
            _chooser(component),
            reads_place=any(test.needs_place for test in tests),
            may_block=any(test.template is None and _may_call(test.function) for test in tests),
        )
    schema = next((each.schema for each in step.inputs if each.name == port), None)
    return OwnWork(_handler(component, port), True, schema=schema, may_block=component.may_block)


def _of_function(work: Work, schema: Any) -> OwnWork:
    may_block = _may_call(work.function) or work.core is not None
    return OwnWork(work.call(), work.may_emit, False, schema, may_block, work, work.contextual())


def _chooser(switch: Switch) -> Call:
    cases, otherwise = tuple(switch.cases), switch.otherwise

    def choose(message: Any, ctx: Context) -> Emit:
        for test, port in cases:
            if test.read(message, ctx, ctx.tools.workers):
                return Emit(port, message)
        return DROP if otherwise is None else Emit(otherwise, message)

    return choose


def _handler(component: Component, port: str) -> Call:
    """A component's ``handle`` for one in-port, as a call whose result goes on."""
    has_out_ports = any(each.flows_on for each in component.ports)
    yields = _shape_of(type(component).handle).is_generator

    def handle(message: Any, ctx: Context) -> Any:
        result = component.handle(ctx, port, message)
        if type(result) is CoroutineType:
            result = ctx.tools.workers.awaited(result)
        if type(result) is Emit or yields:
            return result
        if ctx.sent or not has_out_ports:
            return NOTHING
        return DROP if result is None else result

    return passing_failures_up(splitting(handle) if yields else handle)


def _reader_shape(reader: Reader) -> Shape:
    if reader.template is not None:
        return Shape()
    function = reader.function
    return _shape_of(function) if type(function) is FunctionType else shape_of(function)


def _may_call(function: Any) -> bool:
    """A function that calls nothing, such as ``lambda n: n > 0``, is taken not to block."""
    if type(function) is not FunctionType:
        return True
    return bool(function.__code__.co_flags & inspect.CO_COROUTINE) or calls_something(
        function.__code__
    )
