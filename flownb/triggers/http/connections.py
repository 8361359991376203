"""How flownb's connections differ from those of waitress."""

from __future__ import annotations

from collections.abc import Sequence
from io import BytesIO
from typing import Any

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import WSGITask

from flownb.triggers.http.guards import check_sender
from flownb.triggers.http.replies import Refused

SMALL_REPLY_BYTES = 2**16


class _Task(WSGITask):
    def write(self, data: bytes) -> None:
        """Sends a small reply with its headers, where waitress would wake the client twice."""
        is_whole = len(data) == self.content_length and not self.wrote_header and self.has_body
        if not is_whole or len(data) > SMALL_REPLY_BYTES:
            return super().write(data)
        self.channel.write_soon(self.build_response_header() + data)
        self.wrote_header, self.content_bytes_written = True, len(data)
        return None


def channel_for(tokens: Sequence[str | None]) -> type[HTTPChannel]:
    """A connection that throws away a large body if none of the *tokens* lets its sender in.

    Waitress would store it on disk before the application saw the request.
    """

    class Parser(HTTPRequestParser):
        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            if self.chunked or self.content_length >= self.adj.inbuf_overflow:
                headers = {key.replace("_", "-").lower(): v for key, v in self.headers.items()}
                if not any(_lets_in(headers, token) for token in tokens):
                    receiver: Any = self.body_rcv
                    receiver.buf = _Nowhere()

    class Channel(HTTPChannel):
        parser_class = Parser
        task_class = _Task

    return Channel


def _lets_in(headers: dict[str, str], token: str | None) -> bool:
    try:
        check_sender(headers, token)
    except Refused:
        return False
    return True


class _Nowhere:
    """In place of waitress's buffer. The body is still read, or the client would see no reply."""

    def __len__(self) -> int:
        return 0

    def append(self, data: bytes) -> None:
        pass

    def getfile(self) -> BytesIO:
        return BytesIO()

    def close(self) -> None:
        pass
