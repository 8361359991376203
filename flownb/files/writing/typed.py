"""Records that wait as MessagePack, extended so that each value keeps its type."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from flownb.files.writing.floats import narrowed
from flownb.files.writing.values import VALUE_COLUMN, Float32, NanoTime, to_plain

_PARSERS: dict[type, Callable[[str], object]] = {
    int: lambda text: int(text, 16),
    Decimal: Decimal,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    time: time.fromisoformat,
    timedelta: lambda text: timedelta(microseconds=int(text)),
    NanoTime: NanoTime,
    Float32: Float32,
}
_TAGGED = list(_PARSERS)

pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(
    ext_hook=lambda tag, text: _PARSERS[_TAGGED[tag]](str(text, "ascii"))
).decode


def encode_typed(record: object) -> bytes:
    plain = to_plain(record, tag)
    return pack(plain if type(plain) is dict else {VALUE_COLUMN: plain})


def narrow_typed(batch: list[bytes], columns: Mapping[str, str]) -> list[bytes]:
    rows = list(map(msgspec.msgpack.decode, batch))
    for name, narrow_type in columns.items():
        for index, number in narrowed([row.get(name) for row in rows], narrow_type):
            rows[index][name] = tag(Float32(number))
    return list(map(pack, rows))


def tag(scalar: Any) -> object:
    kind = type(scalar)
    if kind is str:
        scalar.encode()  # refuses half a surrogate pair while the field is known
        return scalar
    if kind is float:
        return scalar if scalar == scalar else None
    if kind not in _PARSERS or (kind is int and -(2**63) <= scalar < 2**64):
        return scalar
    if (kind is Decimal and scalar.is_nan()) or (kind is Float32 and scalar != scalar):
        return None
    if kind is timedelta:
        scalar //= timedelta(microseconds=1)
    text = hex(scalar) if kind is int else str(scalar)
    return msgspec.msgpack.Ext(_TAGGED.index(kind), text.encode())
