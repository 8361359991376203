"""A WSGI request, as a message."""

from __future__ import annotations

import codecs
import functools
from collections.abc import Mapping
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl

from flownb.files.reading.errors import TOO_DEEP
from flownb.files.reading.json_values import UNREADABLE, decode
from flownb.triggers.http.replies import JSON, Refused

MOST_FIELDS = 10_000  # of a query or a form
_FORM = "application/x-www-form-urlencoded"

Environ = Mapping[str, Any]


def path_of(environ: Environ) -> str:
    path: str = environ["PATH_INFO"]
    return path.encode("latin-1").decode(errors="replace")


def fields_of(encoded: bytes) -> dict[str, Any]:
    """A query's or a form's values, as text. A name that comes several times gives a list."""
    if not encoded:
        return {}
    try:
        pairs = parse_qsl(
            encoded.decode(), keep_blank_values=True, errors="strict", max_num_fields=MOST_FIELDS
        )
    except UnicodeDecodeError:
        raise Refused(400, "the query or the form is not in UTF-8") from None
    except ValueError:
        raise Refused(400, f"a query or a form may have {MOST_FIELDS:,} fields at most") from None
    fields: dict[str, list[str]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in fields.items()}


def body_of(content: bytes, headers: Mapping[str, str]) -> Any:
    """JSON and forms are parsed, text is decoded, and the rest stays bytes. None if it is empty."""
    if not content:
        return None
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise Refused(415, "this flow takes no compressed body. Send it as it is.")
    media_type, charset = _media_type(headers.get("content-type") or _FORM)
    unmarked = content.removeprefix(codecs.BOM_UTF8)
    # `curl -d` calls whatever it sends a form.
    looks_like_json = media_type == _FORM and unmarked.lstrip().startswith((b"[", b"{"))
    if media_type == JSON or media_type.endswith("+json") or looks_like_json:
        try:
            return decode(unmarked)
        except UNREADABLE as error:
            why = TOO_DEEP if isinstance(error, RecursionError) else error
            raise Refused(400, f"the body is not valid JSON: {why}") from None
    if media_type == _FORM:
        return fields_of(content) if "content-type" in headers else content
    if not media_type.startswith("text/"):
        return content
    try:
        return unmarked.decode(charset)
    except (LookupError, ValueError):
        raise Refused(400, "the body is not text in its charset (UTF-8 unless given)") from None


@functools.lru_cache(maxsize=16)
def _media_type(content_type: str) -> tuple[str, str]:
    parsed = Message()
    parsed["content-type"] = content_type
    return parsed.get_content_type(), parsed.get_content_charset("utf-8")
