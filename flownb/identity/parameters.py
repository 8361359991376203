"""What a function does with one of its parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from flownb.identity.code import NOWHERE, Op, attributes_after, facts_of, operations
from flownb.identity.libraries import is_users_function, only_passes_on

_SEES_ITS_LOCALS = frozenset({"locals", "vars", "eval", "exec", "_getframe", "currentframe"})


class Use(NamedTuple):
    """Each is None if the function does anything else with the parameter."""

    fields: tuple[str, ...] | None = None  # it reads only `value["name"]` and `value.get("name")`
    attributes: frozenset[str] | None = None  # it reads only `value.name`


def use_of(function: Any, parameter: str | None) -> Use:
    inner = _called_with_the_same(function)
    return Use() if inner is None or parameter is None else _use_in(inner.__code__, parameter)


def _called_with_the_same(function: Any) -> FunctionType | None:
    """The user's function that gets the arguments of *function*, if nothing else can see them."""
    while not is_users_function(function):
        if isinstance(function, functools.partial):
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        elif only_passes_on(function):
            function = function.__wrapped__
        else:
            function = None if inspect.isclass(function) else type(function).__call__
            return function if is_users_function(function) else None
    return None if hasattr(function, "__wrapped__") else function


@functools.lru_cache(maxsize=256)
def _use_in(code: CodeType, parameter: str) -> Use:
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if parameter not in named or not _SEES_ITS_LOCALS.isdisjoint(facts_of(code).names):
        return Use()
    uses = list(_uses_of(code, parameter))
    if any(not ops[place].name.startswith("LOAD_") for ops, place in uses):
        return Use()
    fields = [_field_at(ops, place) for ops, place in uses]
    attributes = [next(attributes_after(ops, place), None) for ops, place in uses]
    return Use(
        None if None in fields else tuple(sorted(set(filter(None, fields)))),
        None if None in attributes else frozenset(filter(None, attributes)),
    )


def _uses_of(code: CodeType, name: str) -> Iterator[tuple[list[Op], int]]:
    ops, _ = operations(code)
    kind = "_DEREF" if name in (*code.co_cellvars, *code.co_freevars) else "_FAST"
    for place, op in enumerate(ops):
        if isinstance(op.value, CodeType):
            if name in op.value.co_freevars:
                yield from _uses_of(op.value, name)
        elif kind in op.name and op.value == name:
            yield ops, place


def _field_at(ops: list[Op], place: int) -> str | None:
    after = ops[place + 1 : place + 3]
    if len(after) < 2:
        return None
    if after[0].name == "LOAD_CONST" and after[1].name == "BINARY_SUBSCR":
        key, is_all_of_it = after[0], _is_whole_argument(ops, place + 1)
    elif after[0][:2] == ("LOAD_ATTR", "get") and after[1].name == "LOAD_CONST":
        key = after[1]
        is_all_of_it = _is_whole_argument(ops, place + 2)
    else:
        return None
    return key.value if is_all_of_it and type(key.value) is str and key.value else None


def _is_whole_argument(ops: list[Op], constant: int) -> bool:
    """False for the likes of ``row.get("a" + b)``, where a larger expression starts with it."""
    own, after = ops[constant], ops[constant + 1]
    if after.name == "BINARY_SUBSCR" or after[:2] == ("CALL", 1):
        return True
    # Or a default follows. No operation but the call then covers both it and the name.
    method = ops[constant - 1].start
    return own.start != NOWHERE and not any(
        method < op.start <= own.start and op.end > own.end for op in ops[constant + 1 :]
    )
