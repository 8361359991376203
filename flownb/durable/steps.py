"""Stores each finished call of a step, and answers the same call from the journal in a resume."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, cast

import xxhash

from flownb.durable.attempt import Attempt
from flownb.durable.database import JournalError, sealed
from flownb.durable.digests import digest_of
from flownb.durable.edits import make_like
from flownb.durable.emitted import Emitted, replay
from flownb.durable.marks import Mark
from flownb.durable.pickling import Unloadable, Unstorable, is_ours
from flownb.durable.settings import digest_of_settings
from flownb.engine import (
    DROP,
    IMMUTABLE,
    NOTHING,
    Call,
    Cancelled,
    ComponentBinding,
    Context,
    Emit,
    FunctionBinding,
    ItemRun,
    OutOfTries,
    Switch,
    Transform,
    private_copy,
    shape_of,
)
from flownb.files.reading import Records
from flownb.graph.model import Step

# How a call ended. These numbers are part of the journal's format.
RETURNED, PASSED_ON, DROPPED, ENDED, RAISED = range(5)


def is_worth_storing(step: Step) -> bool:
    """False for work that has no effects and gives the same result again."""
    binding = step.binding
    if "once" in binding.options or not isinstance(binding, ComponentBinding):
        return True
    component = binding.component
    if is_ours(type(component)) and component.name in ("read", "debug"):
        return False
    if isinstance(component, Transform):
        return component.reader.template is None
    if isinstance(component, Switch):
        return any(test.template is None for test, _ in component.cases)
    return True


def validates_what_arrives(step: Step) -> bool:
    """A model may fill in a new id or the time, so such a step is known by its raw message."""
    binding = step.binding
    if not isinstance(binding, FunctionBinding) or "map" in binding.options:
        return False
    return binding.schema is not None or "schema" in binding.options


def _takes_context(step: Step) -> bool:
    binding = step.binding
    if isinstance(binding, FunctionBinding):
        return binding.shape.context_parameter is not None or "module" in binding.options
    component = getattr(binding, "component", None)
    if isinstance(component, Transform):
        return shape_of(component.reader.function).context_parameter is not None
    return not isinstance(component, Switch)


@dataclass(slots=True)
class _Call:
    """One message at one step."""

    message: Any
    given: Any  # all that the step is handed and may edit: the message, and its context's item
    ctx: Context
    at: ItemRun
    mark: Mark
    key: bytes
    is_first: bool  # no wire's retry has brought it here again
    before: bytes  # the digests of *given*
    after: bytes | None = None


class StoredStep:
    """One step in one attempt. Called in place of the step's own work."""

    def __init__(self, attempt: Attempt, step: Step, work: Call) -> None:
        self._attempt, self._step, self._work = attempt, step, work
        self._database, self._pickles, self._marks = (
            attempt.database,
            attempt.pickles,
            attempt.marks,
        )
        graph = attempt.record.graph
        self._sees_item = _takes_context(step)
        self._validates = validates_what_arrives(step)
        self._may_emit = self._sees_item or step.binding.splits
        self._loops_before = sorted(graph.upstream(step.name).intersection(graph.loops))
        self._handles_errors = bool(graph.wires_from(step.name, "error"))
        targets = {wire.target for wire in graph.wires_from(step.name, "out")}
        self._feeds_loops = bool(targets) and targets.issubset(graph.loops)
        self._state = attempt.state_of(step)
        self._port = attempt.next_in_port(step)
        self._component = getattr(step.binding, "component", None)
        self._settings = getattr(self._component, "settings", None)
        self._arguments = attempt.arguments_of(step)

    def __call__(self, message: Any, ctx: Context) -> Any:
        try:
            return self._call(message, ctx, cast(ItemRun, ctx.at))
        except JournalError as error:
            raise self._attempt.stop(error) from None
        except Unloadable as error:
            reason = (
                f"a stored result of {self._step.name} cannot be loaded: {error}. Define or "
                "install what it needs, then resume."
            )
            raise self._attempt.stop(JournalError(reason)) from None

    def _call(self, message: Any, ctx: Context, at: ItemRun) -> Any:
        given = (message, at.item) if self._sees_item and at.item is not message else message
        try:
            mark, before = self._marks.of(at), digest_of(given)
        except Unstorable as error:
            raise Unstorable(
                f"a durable run cannot tell this input from another ({error}). Send plain data, "
                "and give the step a connection or the like as an argument."
            ) from None
        arrived = mark.arrived if self._validates else None
        attempt, key = self._attempt, self._key(mark, arrived or before, ctx.visit)
        ctx.visit = int.from_bytes(key)  # so that a changed input gets another `ctx.key`
        call = _Call(message, given, ctx, at, mark, key, attempt.is_first_use(key), before)
        attempt.items.open(at.loop)
        as_it_came = _copy_of(given) if mark.is_users and type(given) not in IMMUTABLE else None
        try:
            if call.is_first and (stored := attempt.look_up(key, at)):
                return self._replay(call, *stored)
            return self._run(call)
        except Unstorable as error:
            raise Unstorable(
                f"a durable run cannot store what this step sent ({error}). Send values that "
                "pickle takes, with their classes defined at the top level."
            ) from None
        finally:
            if as_it_came is not None and call.after != before:
                self._note_edit(call, as_it_came)

    def _run(self, call: _Call) -> Any:
        ctx = call.ctx
        emitted = Emitted(self._database, self._pickles, ctx, call.at) if self._may_emit else None
        try:
            result = self._work(call.message, ctx.through(emitted.send) if emitted else ctx)
        except Exception as error:
            if self._handles_errors and not isinstance(error, Unstorable | Unloadable):
                call.mark.handled.append(self._finish(call, emitted, self._raising(error)))
            raise
        if not self._is_source(result):
            self._finish(call, emitted, self._ending(result, call.message))
        return result

    def _finish(self, call: _Call, emitted: Emitted | None, ending: tuple[Any, ...]) -> int:
        if call.ctx.tools.stop.abandoned:
            raise Cancelled
        given = call.given
        call.after = call.before if type(given) in IMMUTABLE else digest_of(given)
        edit = None if call.after == call.before else (given, call.after)
        outcome = (self._marks.parent_seen(call.at), emitted and emitted.stored(), edit, *ending)
        row = self._store(call.key, sealed(self._pickles.dumps(outcome)))
        if call.is_first:
            self._marks.add_work(call.at, call.mark, call.key)
        return row

    def _key(self, mark: Mark, given: bytes, visit: int) -> bytes:
        if self._component is not None and self._component.settings is not self._settings:
            self._settings = self._component.settings  # a wire has changed them
            self._arguments = digest_of_settings(self._step.binding)
        text = b"%b%b%b%d.%d" % (mark.digest, given, self._arguments, visit, self._port)
        if mark.inner_work:
            for loop in self._loops_before:
                if work := mark.inner_work.get(loop):
                    text += b" %d" % work
        return xxhash.xxh3_128_digest(text)

    def _is_source(self, result: Any) -> bool:
        """An iterator for a loop is made again by a resume, as a loop's own source is."""
        return (
            type(result) not in IMMUTABLE
            and self._feeds_loops
            and isinstance(result, Iterator | AsyncIterator | Records)
        )

    def _ending(self, result: Any, message: Any) -> tuple[int, str | None, Any]:
        port = None
        if type(result) is Emit:
            if result is DROP or result is NOTHING:
                return DROPPED if result is DROP else ENDED, None, None
            port, result = result.port, result.value
        is_passed_on = result is message and not self._validates
        return (PASSED_ON, port, None) if is_passed_on else (RETURNED, port, result)

    def _raising(self, error: Exception) -> tuple[int, None, Any]:
        cause, tries = (
            (error.error, error.attempts) if isinstance(error, OutOfTries) else (error, 1)
        )
        return RAISED, None, (self._pickles.pack_error(cause), tries)

    def _store(self, key: bytes, data: bytes) -> int:
        if self._state is None:
            return self._database.write("INSERT INTO steps VALUES (?, ?)", key, data)
        with self._database.transaction():
            self._state.save()
            return self._database.write("INSERT INTO steps VALUES (?, ?)", key, data)

    def _replay(self, call: _Call, row: int, outcome: tuple[Any, ...]) -> Any:
        _, emitted, edit, how, port, value = outcome
        message, given = call.message, call.given
        if emitted is not None:
            replay(emitted, self._database, self._pickles, call.ctx, call.at)
        self._marks.add_work(call.at, call.mark, call.key)
        if edit is not None:
            edited, digest = edit
            make_like(given, edited)
            if digest_of(given) != digest:  # it is of a kind that cannot be changed from outside
                message = edited if given is message else edited[0]
        if how == RAISED:
            call.mark.handled.append(row)
            raise OutOfTries(self._pickles.unpack_error(value[0]), value[1])
        if how in (DROPPED, ENDED):
            return DROP if how == DROPPED else NOTHING
        result = message if how == PASSED_ON else value
        return result if port is None else Emit(port, result)

    def _note_edit(self, call: _Call, as_it_came: Any) -> None:
        with contextlib.suppress(Unstorable):
            if (after := call.after or digest_of(call.given)) != call.before:
                self._attempt.leftovers.note_edit(call.given, as_it_came, after)


def _copy_of(value: Any) -> Any:
    with contextlib.suppress(TypeError):
        return private_copy(value)
    return None
