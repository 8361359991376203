"""The keys of ``once=`` and ``join``, which compare as a dict's do."""

from __future__ import annotations

import math
import numbers
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from flownb.identity.values import digest_of_format_1


def hashable_key(key: Any) -> Any:
    """*key* in a form that can be looked up, or None where it is no key: None, NaN, NaT or NA."""
    kind = type(key)
    if kind is str or kind is int or key is None:
        return key
    if kind is bool:
        return bool, key  # True is not the key 1
    if isinstance(key, list | tuple):
        return tuple(map(hashable_key, key))
    if isinstance(key, dict):
        return frozenset((name, hashable_key(value)) for name, value in key.items())
    hash(key)
    return None if kind.__name__ == "NAType" or key != key else key


def digest_of_key(key: Any) -> bytes:
    """Of what ``hashable_key`` gave. Keys that are equal, such as 1, 1.0 and NumPy's 1, are one."""
    return digest_of_format_1(_plain(key))


def _plain(key: Any) -> Any:
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, tuple):
        return tuple(map(_plain, key))
    if isinstance(key, frozenset):
        return frozenset(map(_plain, key))
    if isinstance(key, datetime):  # as a list, which no other key can be
        return [(key.astimezone(UTC) if key.tzinfo else key).isoformat()]
    if isinstance(key, numbers.Integral):
        return int(key)
    if isinstance(key, numbers.Real | Decimal) and math.isfinite(number := float(key)):
        if number == key:
            return int(number) if number.is_integer() else number
        if isinstance(key, Decimal):
            return int(key) if key == int(key) else list(key.as_integer_ratio())
    return key
