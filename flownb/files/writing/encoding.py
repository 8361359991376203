"""The project's one JSON encoder."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from flownb.files.writing.values import VALUE_COLUMN, simplify, to_plain

_encode = msgspec.json.Encoder(enc_hook=simplify, decimal_format="number").encode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_BRACE = ord("{")


def _require_no_keys(value: Any) -> None:
    if type(value).__module__ != "numpy" or value.dtype.hasobject:
        raise TypeError("it may hold keys")


# To sort keys, msgspec insists that they are text. Nothing else finds that out as quickly.
_require_text_keys = msgspec.msgpack.Encoder(
    enc_hook=_require_no_keys, order="deterministic"
).encode


def encode_common(value: object) -> bytes:
    """Right whenever it returns. After an error, `encode_json` has the answer or the reason."""
    encoded = _encode(value)
    try:
        _require_text_keys(value)
    except (TypeError, OverflowError):
        if _encode(msgspec.json.decode(encoded)).count(b'":') != encoded.count(b'":'):
            raise ValueError("two keys are the same as text") from None
    return encoded


def encode_json(value: object) -> bytes:
    """Return `value` as valid JSON on one line, in UTF-8.

    Integers and Decimals are exact, dates are ISO 8601, bytes are base64, and NaN, infinities, NaT
    and NA are null. What cannot be written is a TypeError or a ValueError that names the field.
    """
    try:
        return encode_common(value)
    except Exception:
        pass  # leaves the handler, so that the error below is shown alone
    return _encode(to_plain(value, _spell_out))


def narrow_json(batch: list[bytes], columns: Mapping[str, str]) -> list[bytes]:
    from flownb.files.writing.floats import narrowed

    rows: list[dict[str, Any]] = [_decode_fields(r) if r[0] == _BRACE else {} for r in batch]
    for name, narrow_type in columns.items():
        for index, number in narrowed([_as_float(row.get(name)) for row in rows], narrow_type):
            rows[index][name] = number
    if VALUE_COLUMN in columns:
        bare = [None if record[0] == _BRACE else _as_float(record) for record in batch]
        batch = batch.copy()
        for index, number in narrowed(bare, columns[VALUE_COLUMN]):
            batch[index] = _encode(number)
    return [_encode(row) if row else record for row, record in zip(rows, batch, strict=True)]


def _as_float(field: Any) -> float | None:
    """None unless it is spelled as a float is: an integer or a Decimal keeps its own digits."""
    try:
        number = float(text := bytes(field))
    except (TypeError, ValueError):
        return None
    return number if _encode(number) == text else None


def _spell_out(scalar: object) -> object:
    """Stand in for the scalars that JSON can express and msgspec refuses."""
    if isinstance(scalar, Decimal) and not scalar.is_finite():
        return None
    if type(scalar) is int:
        return Decimal(scalar)  # which has no limit on digits
    if isinstance(scalar, str):
        try:
            scalar.encode()
        except UnicodeEncodeError:
            return msgspec.Raw(json.dumps(scalar))
    return scalar
