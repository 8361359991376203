"""What a function does with one of its parameters."""

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from flownb.identity.code import NOWHERE, Op, attributes_after, facts_of, operations
from flownb.identity.libraries import is_users_function, only_passes_on, package_of
from flownb.identity.values import IMMUTABLE

_SEES_ITS_LOCALS = frozenset({"locals", "vars", "eval", "exec", "_getframe", "currentframe"})


# None of these changes what it is given.
_READERS = frozenset(
    {"abs", "all", "any", "bool", "dict", "divmod", "enumerate", "float", "format", "int", "len"}
    | {"isinstance", "list", "max", "min", "print", "range", "repr", "round", "set", "sorted"}
    | {"str", "sum", "tuple", "type", "zip", "ValueError", "KeyError", "TypeError", "OSError"}
)
_LIBRARY_READERS = frozenset(
    {"DataFrame", "Series", "concat", "array", "stack", "vstack", "concatenate", "mean", "dumps"}
)
_READING_ATTRIBUTES = frozenset(
    {"get", "keys", "values", "items", "copy", "join", "split", "strip", "lower", "upper"}
    | {"startswith", "endswith", "item", "index", "total", "parent", "key", "attempt"}
)
_EDITS = (
    "STORE_ATTR",
    "STORE_SUBSCR",
    "STORE_SLICE",
    "DELETE_ATTR",
    "DELETE_SUBSCR",
    "IMPORT_NAME",
)
_FIRST_IN_PLACE = 13  # of the arguments of BINARY_OP, as in `+=`


class Use(NamedTuple):
    """Each is None if the function does anything else with the parameter."""

    fields: tuple[str, ...] | None = None  # it reads only `value["name"]` and `value.get("name")`
    attributes: frozenset[str] | None = None  # it reads only `value.name`
    fields_of_item: tuple[str, ...] | None = None  # of that, `value.item` only as for `fields`


def may_edit(function: Any) -> bool:
    """False if it is plain to see that it changes nothing that it is given."""
    if not is_users_function(function):
        package, name = package_of(function), getattr(function, "__name__", None)
        is_librarys = package in ("pandas", "numpy", "json") and name in _LIBRARY_READERS
        return not (is_librarys or (name in _READERS and vars(builtins)[name] is function))
    code, facts = function.__code__, facts_of(function.__code__)
    if stores_into_something(code):
        return True
    if not calls_something(code):
        return False
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    for load in facts.loads:
        found = function.__globals__.get(load.name, vars(builtins).get(load.name, load))
        is_reader = load.name in _READERS and found is vars(builtins)[load.name]
        if not load.is_global or not (is_reader or type(found) in IMMUTABLE):
            return True
    attributes = {name for name, _ in facts.attributes}
    return any(map(callable, defaults)) or not attributes <= _READING_ATTRIBUTES


@functools.lru_cache(maxsize=256)
def calls_something(code: CodeType) -> bool:
    """Raising a class calls it."""
    return any(op.name.startswith(("CALL", "RAISE")) for op in all_operations(code))


@functools.lru_cache(maxsize=256)
def stores_into_something(code: CodeType) -> bool:
    return any(
        op.name in _EDITS or (op.name == "BINARY_OP" and op.value >= _FIRST_IN_PLACE)
        for op in all_operations(code)
    )


def all_operations(code: CodeType) -> Iterator[Op]:
    for op in operations(code)[0]:
        yield from all_operations(op.value) if isinstance(op.value, CodeType) else [op]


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
    of_item = [
        _field_at(ops, place + 1) if attribute else None
        for (ops, place), attribute in zip(uses, attributes, strict=True)
        if attribute in ("item", None)
    ]
    named_only = None if None in attributes else frozenset(filter(None, attributes))
    return Use(_if_all_known(fields), named_only, _if_all_known(of_item))


def _if_all_known(fields: list[str | None]) -> tuple[str, ...] | None:
    return None if None in fields else tuple(sorted(set(filter(None, fields))))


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
