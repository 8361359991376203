"""Copying users' values, whatever they are."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from flownb.identity.values import IMMUTABLE


def private_copy(value: Any) -> Any:
    """A deep copy. What cannot be copied, such as a connection or a lock, is shared."""
    if type(value) in IMMUTABLE:
        return value
    try:
        return _copy_plain(value)
    except RecursionError:  # it holds itself
        return _copy_other(value)


def _copy_plain(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        if IMMUTABLE.issuperset(map(type, value.values())):
            return value.copy()
        return {key: v if type(v) in IMMUTABLE else _copy_plain(v) for key, v in value.items()}
    if kind is list:
        return [v if type(v) in IMMUTABLE else _copy_plain(v) for v in value]
    if kind is tuple:
        return tuple(_copy_plain(list(value)))
    return _copy_other(value)


def _copy_other(value: Any) -> Any:
    with contextlib.suppress(Exception):
        return copy.deepcopy(value)
    if isinstance(value, Iterator):
        raise TypeError(
            f"a {type(value).__name__} can be read only once, so it cannot go to several places. "
            "Make a list of it first."
        )
    return value
