"""Copying users' values, whatever they are."""

from __future__ import annotations

import contextlib
import copy
import copyreg
import functools
from collections.abc import Iterator
from typing import Any

from flownb.engine.values.containers import FIXED, OPAQUE, are_scalars, container_of
from flownb.identity.libraries import attributes_of, is_users_class
from flownb.identity.values import IMMUTABLE

_WAYS_TO_COPY = frozenset(
    {"__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"}
    | {"__new__", "__slots__", "__getattr__", "__getattribute__"}
)


def private_copy(value: Any) -> Any:
    """A deep copy. What cannot be copied, such as a connection or a lock, is shared."""
    if type(value) in IMMUTABLE:
        return value
    try:
        return _copy_plain(value)
    except RecursionError:  # it holds itself
        return _copy_other(value)


def copies_for_branches(message: Any, item: Any, count: int) -> list[Any]:
    """A branch may read the *item* through its context, so none gets the item itself."""
    copies = [private_copy(message) if message is item else message]
    while len(copies) < count:
        copies.append(private_copy(message))
    return copies


def _copy_plain(value: Any) -> Any:
    kind: Any = type(value)
    if kind is dict or kind is list:
        twin = value.copy()
        for key, part in value.items() if kind is dict else enumerate(value):
            if type(part) not in IMMUTABLE:
                twin[key] = _copy_plain(part)
        return twin
    if kind is tuple:
        return tuple(_copy_plain(list(value)))
    if _is_only_its_dict(kind) and are_scalars((fields := vars(value)).values()):
        vars(twin := object.__new__(kind)).update(fields)
        return twin
    return _copy_other(value)


@functools.lru_cache(maxsize=512)
def _is_only_its_dict(kind: type) -> bool:
    """Whether it is a class of the user's that has no say in how it is copied."""
    bases = kind.__mro__[:-1]
    is_plain = all(is_users_class(base) and _WAYS_TO_COPY.isdisjoint(vars(base)) for base in bases)
    return is_plain and bool(bases) and kind not in copyreg.dispatch_table


def _copy_other(value: Any) -> Any:
    with contextlib.suppress(Exception):
        return copy.deepcopy(value)
    if isinstance(value, Iterator):
        raise TypeError(
            f"a {type(value).__name__} can be read only once, so it cannot go to several places. "
            "Make a list of it first."
        )
    with contextlib.suppress(Exception):
        return copy.deepcopy(value, _what_to_share(value))
    return value


def _what_to_share(value: Any) -> dict[int, Any]:
    """The parts of containers and of the user's objects that cannot be copied, by their ids."""
    shared: dict[int, Any] = {}
    seen, todo = set(), [value]
    while todo:
        if type(part := todo.pop()) in IMMUTABLE or id(part) in seen:
            continue
        seen.add(id(part))
        container, is_users = container_of(type(part)), is_users_class(type(part))
        if container not in (FIXED, OPAQUE):
            todo += container.parts([container.read(part)])
        elif not is_users:
            try:
                copy.deepcopy(part)
            except Exception:
                shared[id(part)] = part
        todo += attributes_of(part).values() if is_users else ()
    return shared
