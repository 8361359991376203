"""Values and refusals, as HTTP replies."""

from __future__ import annotations

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

from flownb.files.reading import Records
from flownb.files.writing import encode_json
from flownb.triggers.response import Response

JSON = "application/json"
# Text from a request may come back in a reply, and a browser must not take it for a page.
NO_SNIFFING = ("X-Content-Type-Options", "nosniff")
_NEVER_HAVE_A_BODY = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @property
    def status_line(self) -> str:
        return _STATUS_LINES.get(self.status) or f"{self.status} Unknown"


class Refused(Exception):
    """A request that starts no run."""

    def __init__(self, status: int, reason: str, **headers: str) -> None:
        super().__init__(reason)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.reply = reply_of(Response({"error": reason}, status, named))


def in_full(value: Any) -> Any:
    return list(value) if isinstance(value, Records | Iterator) else value


def reply_of(value: Any) -> Reply:
    """Text and bytes go as they are, None as no content, and all else as JSON."""
    if type(value) is dict or type(value) is list:
        body = encode_json(value)
        return Reply(
            200, [("Content-Type", JSON), ("Content-Length", str(len(body))), NO_SNIFFING], body
        )
    if isinstance(value, Response):
        status, headers, value = int(value.status), value.header_lines(), value.body
    else:
        status, headers = 204 if value is None else 200, []
    if status in _NEVER_HAVE_A_BODY:
        return Reply(status, headers, b"")
    if value is None or isinstance(value, bytes | bytearray):
        body, media_type = bytes(value or b""), "application/octet-stream"
    elif isinstance(value, str):
        body, media_type = value.encode(), "text/plain; charset=utf-8"
    else:
        body, media_type = encode_json(in_full(value)), JSON
    if all(name.lower() != "content-type" for name, _ in headers):
        headers.append(("Content-Type", media_type))
    headers += [("Content-Length", str(len(body))), NO_SNIFFING]
    return Reply(status, headers, body)
