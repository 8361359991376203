"""128 bits that tell values apart by their content, the same way in every process.

Stored work is found by these digests, so they are part of the journal's format.
"""

from __future__ import annotations

import argparse
import dataclasses
import enum
import io
import pickle
import sys
from collections.abc import Mapping
from pathlib import PurePath
from types import FunctionType, SimpleNamespace
from typing import Any

import xxhash
from pydantic import BaseModel

from flownb.durable.pickling import Unstorable, is_ours
from flownb.engine import describe
from flownb.files.reading import Records
from flownb.masking import is_credential

DIGEST_BYTES = 16
_PROTOCOL = 3  # the last one that writes a set by its class's name, which can be looked for
_DATA_PACKAGES = frozenset(
    {"builtins", "collections", "datetime", "decimal", "fractions", "pathlib", "re", "uuid"}
    | {"numpy", "pandas", "zoneinfo"}
)
_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_DATA_CLASSES = (BaseModel, enum.Enum, Records, dict, list, tuple, type, *_NAMESPACES)
_MOST_SETTINGS = 64  # a larger dict is a table, and is not searched for credentials
_PATIENCE = ("timeout", "max_bytes")  # raised after a failure, these make no earlier result wrong


class _Encoder(pickle.Pickler):
    """Writes what a value holds, and nothing of how that lies in memory. It is never loaded."""

    def reducer_override(self, value: Any) -> Any:
        if value is slice or value is set or value is frozenset:
            return NotImplemented
        parts = self.parts_of(value)
        # Any class will do as the mark of a value that was taken apart.
        return NotImplemented if parts is None else (slice, parts)

    def parts_of(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        if isinstance(value, type | FunctionType):
            return (value.__qualname__,)
        if kind is Records:
            return "records", value.identity()
        if isinstance(value, tuple) and is_ours(kind):
            return tuple(value)
        if isinstance(value, set | frozenset):  # of a subclass, so `persistent_id` must see it
            return ("set\n",)
        if isinstance(value, BaseModel):
            return kind, vars(value), value.model_extra, value.__pydantic_private__
        if isinstance(value, _NAMESPACES):
            return kind, vars(value)
        if isinstance(value, PurePath):  # its pickle shows the pieces that it was made of
            return kind, str(value)
        if (numpy := sys.modules.get("numpy")) and (
            kind is numpy.ndarray or isinstance(value, numpy.generic)
        ):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return kind is numpy.ndarray, str(value.dtype), value.shape, content
        if pandas := sys.modules.get("pandas"):
            if kind is pandas.Timestamp:
                return kind, value.isoformat(), str(value.tzinfo)
            if isinstance(value, pandas.DataFrame):
                return kind, value.columns, value.index, [each.array for _, each in value.items()]
            if isinstance(value, pandas.Series):
                return kind, value.name, value.index, value.array
            if isinstance(value, pandas.Index):
                return kind, list(value.names), str(value.dtype), value.to_numpy()
            if isinstance(value, pandas.api.extensions.ExtensionArray):
                return str(value.dtype), value.isna(), value[~value.isna()].to_numpy()
        return None


class _SetSorter(_Encoder):
    """A set's order depends on the process. Looking at each object for sets is slow."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return type(value).__qualname__, sorted(map(digest_of, value))
        return None


class _DataOnly(_SetSorter):
    """Takes a client, a model or a connection for part of the function: only its class counts."""

    def parts_of(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        is_data = (
            (kind.__module__.partition(".")[0] in _DATA_PACKAGES and not _is_machinery(value))
            or isinstance(value, _DATA_CLASSES)
            or dataclasses.is_dataclass(value)
        )
        return super().parts_of(value) if is_data else (kind,)


def _is_machinery(value: Any) -> bool:
    return hasattr(value, "__next__") or "random" in type(value).__module__


def _encoded(value: Any, encoder: type[_Encoder]) -> bytes:
    def encode(*, notes_sharing: bool) -> bytes:
        file = io.BytesIO()
        pickler = encoder(file, _PROTOCOL, fix_imports=False)
        pickler.fast = not notes_sharing  # equal strings may be one object or two
        pickler.dump(value)
        return file.getvalue()

    try:
        try:
            return encode(notes_sharing=False)
        except (ValueError, RecursionError):  # it holds itself
            return encode(notes_sharing=True)
    except Exception as error:
        raise Unstorable(describe(error)) from None


def digest_of(value: Any) -> bytes:
    """Raises Unstorable for a value whose content cannot be read, such as a connection."""
    data = _encoded(value, _Encoder)
    if b"set\n" in data:
        data = _encoded(value, _SetSorter)
    return xxhash.xxh3_128_digest(data)


def digest_of_arguments(arguments: Mapping[str, Any]) -> bytes:
    """Of the data among a step's arguments. A renewed credential changes nothing."""
    parts = []
    for name, value in sorted(_without_credentials(arguments).items()):
        if name not in _PATIENCE:
            try:
                parts.append((name, xxhash.xxh3_128_digest(_encoded(value, _DataOnly))))
            except Unstorable:
                parts.append((name, b""))
    return digest_of(parts)


def _without_credentials(settings: Mapping[Any, Any], in_query: bool = False) -> dict[Any, Any]:
    return {
        name: _without_credentials(value, name == "params")
        if type(value) is dict and len(value) <= _MOST_SETTINGS
        else value
        for name, value in settings.items()
        if not is_credential(name, in_query=in_query)
    }
