"""The data among a step's arguments. A resume runs a step again when that differs."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Mapping
from typing import Any

from flownb.identity.credentials import is_credential, is_credential_in_format_1
from flownb.identity.values import (
    SetSorter,
    SorterOfFormat1,
    Unreadable,
    digest_by,
    digest_of_format_1,
    is_instance,
    is_namespace,
    is_ours,
)

MOST_SETTINGS = 64  # a larger dict is a table, and is not searched for credentials
PATIENCE = ("timeout", "max_bytes")  # raised after a failure, these make no earlier result wrong
_DATA_PACKAGES = frozenset(
    {"builtins", "collections", "datetime", "decimal", "fractions", "pathlib", "re", "uuid"}
    | {"numpy", "pandas", "zoneinfo"}
)

IsCredential = Callable[[object, object, bool], bool]


class _DataOnly(SetSorter):
    """Takes a client, a model or a connection for part of the function: only its class counts."""

    def parts_of(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        is_machinery = hasattr(value, "__next__") or "random" in kind.__module__
        is_data = (
            (kind.__module__.partition(".")[0] in _DATA_PACKAGES and not is_machinery)
            or isinstance(value, enum.Enum | dict | list | tuple | type)
            or is_instance(value, "pydantic.main", "BaseModel")
            or is_namespace(value)
            or (is_ours(kind) and kind.__name__ == "Records")
            or dataclasses.is_dataclass(value)
        )
        return super().parts_of(value) if is_data else (kind,)


class _DataOfFormat1(_DataOnly, SorterOfFormat1):
    pass


def digest_of_arguments(
    arguments: Mapping[str, Any], names: Mapping[str, str] = {}, *, format_1: bool = False
) -> bytes:
    """*names* has the parameter's name for those that are given by position."""
    is_secret = is_credential_in_format_1 if format_1 else is_credential
    given = {
        at: each for at, each in arguments.items() if not is_secret(names.get(at), each, False)
    }
    parts = []
    for name, value in sorted(_without_credentials(given, is_secret).items()):
        if name not in PATIENCE:
            try:
                parts.append(
                    (name, digest_by(_DataOfFormat1 if format_1 else _DataOnly, None, value))
                )
            except Unreadable:
                parts.append((name, b""))
    return digest_of_format_1(parts)


def _without_credentials(
    settings: Mapping[Any, Any], is_secret: IsCredential, in_query: bool = False
) -> dict[Any, Any]:
    return {
        name: _without_credentials(value, is_secret, name == "params")
        if type(value) is dict and len(value) <= MOST_SETTINGS
        else value
        for name, value in settings.items()
        if not is_secret(name, value, in_query)
    }
