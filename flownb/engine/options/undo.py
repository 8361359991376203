"""A try that fails leaves no edits in its message."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flownb.engine.calls.context import Call, Context
from flownb.engine.calls.signals import Emit
from flownb.engine.values.saved import Saved, Sharing
from flownb.identity.values import IMMUTABLE


def undone_if_it_fails(call: Call, *, sees_item: bool) -> Call:
    def undone(message: Any, ctx: Context, given: Any, saved: Saved) -> Any:
        try:
            return call(message, ctx)
        except BaseException:
            if not ctx.sent:  # else the steps after it have made edits too, and those stand
                saved.restore(given)
            raise

    return _saving(call, undone, sees_item=sees_item)


def on_a_copy(timed: Call, *, sees_item: bool) -> Call:
    """For a call that may go on after its timeout. Its edits count only if it returns in time."""

    def apart(message: Any, ctx: Context, given: Any, saved: Saved) -> Any:
        copies = saved.stand_ins(given)
        before = Saved([own := copies.get(id(given), given)], saved.left_alone)
        ctx.stand_ins = copies
        try:
            result = timed(copies.get(id(message), message), ctx)
        finally:
            ctx.stand_ins = {}
        originals = {id(each): saved.parts[at][0] for at, each in copies.items()}
        return _applied(before.changed_parts(own), originals, result)

    return _saving(timed, apart, sees_item=sees_item)


def _saving(
    call: Call, guarded: Callable[[Any, Context, Any, Saved], Any], *, sees_item: bool
) -> Call:
    """*guarded* takes the place of *call* where what the step is given can change."""

    def own_sharing() -> Sharing:
        return Sharing()

    def saving(message: Any, ctx: Context) -> Any:
        given = _given(message, ctx) if sees_item else message
        if type(given) in IMMUTABLE:
            return call(message, ctx)
        sharing = ctx.tools.own(own_sharing)
        saved = sharing.save(given, ctx.at.shared)
        try:
            return guarded(message, ctx, given, saved)
        finally:
            sharing.release(saved)

    return saving


def _given(message: Any, ctx: Context) -> Any:
    item = ctx.item
    return message if item is message or type(item) in IMMUTABLE else (message, item)


def _applied(edited: list[Any], originals: dict[int, Any], result: Any) -> Any:
    def original_of(part: Any) -> Any:
        return originals.get(id(part), part)

    for own, container, _ in edited:
        if id(own) in originals:
            container.write(originals[id(own)], container.mapped(container.read(own), original_of))
    if type(result) is Emit and id(result.value) in originals:
        return Emit(result.port, original_of(result.value))
    return original_of(result)
