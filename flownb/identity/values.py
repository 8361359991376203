"""128 bits that tell values apart by their content, the same way in every process.

Stored work is found by these digests, so they are part of each store's format.
"""

from __future__ import annotations

import functools
import marshal
import pickle
import sys
from collections.abc import Callable
from pathlib import PurePath
from types import FunctionType, SimpleNamespace
from typing import Any

import xxhash

IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None), complex})
DIGEST_BYTES = 16
UNKNOWN = 0  # the fingerprint of a value that has none
_PROTOCOL = 3  # the last one that writes a set by its class's name, which can be looked for
_MARSHAL = 2  # later versions depend on how objects are shared


class Unreadable(TypeError):
    """A value's content cannot be read, as a connection's cannot."""


@functools.cache
def _packer() -> Callable[[Any], bytes]:
    import msgspec

    return msgspec.msgpack.Encoder().encode


def _may_have_bytes(packed: bytes) -> bool:
    """By MessagePack's marks for them. A pattern would be slow on long texts."""
    return 0xC4 in packed or 0xC5 in packed or 0xC6 in packed


def plain_bytes(value: Any) -> bytes | None:
    """What Python's own numbers, strings and containers hold; None if anything else is in it."""
    try:
        # marshal goes round a cycle for ever, and takes an array or a bytearray for bytes.
        if type(value) not in IMMUTABLE and _may_have_bytes(_packer()(value)):
            return None
        return marshal.dumps(value, _MARSHAL)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None


def digest(value: Any) -> bytes:
    """A class or a function counts by its name. Raises Unreadable."""
    data = plain_bytes(value)
    return digest_by(Encoder, SetSorter, value) if data is None else xxhash.xxh3_128_digest(data)


def digest_of_format_1(value: Any) -> bytes:
    """That of journals of format 1, and of ``once=`` keys."""
    return digest_by(EncoderOfFormat1, SorterOfFormat1, value)


def fingerprint(value: Any) -> int:
    """Half of ``digest``, to keep one for each item; or UNKNOWN."""
    try:
        return int.from_bytes(digest(value)[:8])
    except Unreadable:
        return UNKNOWN


def is_same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if (before := fingerprint(old)) != UNKNOWN:
        return before == fingerprint(new)
    try:
        return bool(old == new)
    except Exception:
        return False


def is_ours(definition: Any) -> bool:
    return (getattr(definition, "__module__", None) or "").partition(".")[0] == "flownb"


def is_instance(value: Any, module: str, name: str) -> bool:
    """Of a library's class, without importing the library."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def is_namespace(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or is_instance(value, "argparse", "Namespace")


class Hasher:
    """A file for a pickler to write to, which keeps nothing."""

    def __init__(self) -> None:
        self.hash = xxhash.xxh3_128()
        self.may_have_sets = False

    def write(self, data: bytes) -> None:
        self.hash.update(data)
        self.may_have_sets = self.may_have_sets or b"set\n" in data


class Encoder(pickle.Pickler):
    """Writes what a value holds, and nothing of how that lies in memory. It is never loaded."""

    def __init__(self, file: Hasher) -> None:
        super().__init__(file, _PROTOCOL, fix_imports=False)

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
        if is_ours(kind):
            if kind.__name__ == "Records":
                return "records", value.identity()
            if isinstance(value, tuple):
                return tuple(value)
        if isinstance(value, set | frozenset):  # of a subclass, so `persistent_id` must see it
            return ("set\n",)
        if is_instance(value, "pydantic.main", "BaseModel"):
            return kind, vars(value), value.model_extra, value.__pydantic_private__
        if is_namespace(value):
            return kind, vars(value)
        if isinstance(value, PurePath):  # its pickle shows the pieces that it was made of
            return kind, str(value)
        if (numpy := sys.modules.get("numpy")) and (
            kind is numpy.ndarray or isinstance(value, numpy.generic)
        ):
            content = value.tolist() if value.dtype.hasobject else self.bytes_of(value)
            return kind is numpy.ndarray, str(value.dtype), value.shape, content
        if pandas := sys.modules.get("pandas"):
            if kind is pandas.Timestamp:
                return kind, value.isoformat(), str(value.tzinfo)
            if isinstance(value, pandas.DataFrame):
                return kind, value.columns, value.index, [each.array for _, each in value.items()]
            if isinstance(value, pandas.Series):
                return kind, value.name, value.index, value.array
            if isinstance(value, pandas.Index):
                return kind, list(value.names), self.type_of(value), value.to_numpy()
            if isinstance(value, pandas.api.extensions.ExtensionArray):
                return self.type_of(value), value.isna(), value[~value.isna()].to_numpy()
        return None

    def bytes_of(self, array: Any) -> bytes:
        """With no copy of it, where it lies in one piece."""
        flat = sys.modules["numpy"].ascontiguousarray(array).reshape(-1)
        return xxhash.xxh3_128_digest(flat.view("u1") if flat.itemsize else b"")

    def type_of(self, column: Any) -> Any:
        kind = column.dtype
        return (kind.categories, kind.ordered) if str(kind) == "category" else str(kind)


class SetSorter(Encoder):
    """A set's order depends on the process. Looking at each object for sets is slow."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return type(value).__qualname__, sorted(map(self.digest_of_member, value))
        return None

    def digest_of_member(self, member: Any) -> bytes:
        return digest(member)


class EncoderOfFormat1(Encoder):
    def bytes_of(self, array: Any) -> bytes:
        return bytes(array.tobytes())

    def type_of(self, column: Any) -> Any:
        return str(column.dtype)


class SorterOfFormat1(EncoderOfFormat1, SetSorter):
    def digest_of_member(self, member: Any) -> bytes:
        return digest_of_format_1(member)


MakeEncoder = Callable[[Hasher], Encoder]


def digest_by(encoder: MakeEncoder, set_sorter: MakeEncoder | None, value: Any) -> bytes:
    """*set_sorter* is used in place of *encoder* if there may be a set in *value*."""

    def encode(*, notes_sharing: bool) -> Hasher:
        pickler = encoder(file := Hasher())
        pickler.fast = not notes_sharing  # equal strings may be one object or two
        pickler.dump(value)
        return file

    try:
        try:
            file = encode(notes_sharing=False)
        except (ValueError, RecursionError):  # it holds itself
            file = encode(notes_sharing=True)
    except Exception as error:
        raise Unreadable(str(error)) from None
    if set_sorter is not None and file.may_have_sets:
        return digest_by(set_sorter, None, value)
    return file.hash.digest()
