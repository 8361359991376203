"""JSON text to the values that `json.loads` gives, faster."""

import json
from decimal import Decimal
from typing import Any

import msgspec

from flownb.files.reading.errors import MAX_DIGITS, TOO_DEEP, WRONG_ENCODING, Damage

# Both libraries' errors, and UnicodeDecodeError, are ValueErrors in all but older msgspec.
UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)

decode_common = msgspec.json.Decoder().decode


def exact_int(text: str) -> int:
    """An integer of any length up to the limit; `int` alone stops at 4,300 digits."""
    if len(text) - text.startswith("-") > MAX_DIGITS:
        raise ValueError(f"an integer has more than {MAX_DIGITS:,} digits, which is the limit")
    return int(text) if len(text) < 600 else int(Decimal(text))


_decode_any = json.JSONDecoder(parse_int=exact_int).decode


def decode(data: bytes) -> Any:
    try:
        return decode_common(data)
    except UNREADABLE:
        # msgspec refuses NaN, 1e999, lone surrogates and very long integers.
        return _decode_any(data.decode())


def explain(error: Exception, raw: bytes, line: int, byte: int) -> Damage:
    """Why `raw`, which starts at that line and byte, did not decode."""
    problem, before = f"{error}.", b""
    if isinstance(error, json.JSONDecodeError):
        before = error.doc[: error.pos].encode()
        near = error.doc[max(error.pos - 30, 0) : error.pos + 20].strip()
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        problem = f"this is not valid JSON ({reason}) near {near!r}. Mend or remove the record."
    elif isinstance(error, UnicodeDecodeError):
        problem, before = WRONG_ENCODING, raw[: error.start]
    elif isinstance(error, RecursionError):
        problem = TOO_DEEP
    return Damage(problem, line + before.count(b"\n"), byte + len(before), raw)
