"""How flownb's connections differ from those of waitress."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import WSGITask
from waitress.utilities import build_http_date

from flownb.triggers.http.guards import check_sender
from flownb.triggers.http.replies import NO_SNIFFING, Refused

SMALL_REPLY_BYTES = 2**16
_USUAL_HEADERS = ["Content-Type", "Content-Length", NO_SNIFFING[0], "X-Run-Id", "X-Run-Status"]
_date_of = functools.lru_cache(maxsize=1)(build_http_date)


class _Task(WSGITask):
    def get_environment(self) -> dict[str, Any]:
        """Only what a route reads, of all that WSGI would give."""
        request: Any = self.request
        path = f"/{request.path.lstrip('/')}" if request.path.startswith("/") else request.path
        return {
            "REQUEST_METHOD": request.command.upper(),
            "PATH_INFO": path,
            "QUERY_STRING": request.query,
            "wsgi.input": request.get_body_stream(),
            "headers": _in_lower_case(request.headers),
            "task": self,
        }

    def build_response_header(self) -> bytes:
        """The usual case, which needs none of the care that waitress takes over the others."""
        request: Any = self.request
        closes = request.headers.get("CONNECTION", "").lower() == "close"
        names = [name for name, _ in self.response_headers]
        if closes or self.version != "1.1" or names != _USUAL_HEADERS:
            return super().build_response_header()
        lines = "".join([f"{name}: {value}\r\n" for name, value in self.response_headers])
        own = f"Date: {_date_of(int(self.start_time))}\r\nServer: flownb\r\n"
        return f"HTTP/1.1 {self.status}\r\n{lines}{own}\r\n".encode("latin-1")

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
                headers = _in_lower_case(self.headers)
                if not any(_lets_in(headers, token) for token in tokens):
                    receiver: Any = self.body_rcv
                    receiver.buf = _Nowhere()

    class Channel(HTTPChannel):
        parser_class = Parser
        task_class = _Task
        has_lost_output = False

        def handle_close(self) -> None:
            with self.outbuf_lock:
                self.has_lost_output |= self.total_outbufs_len > 0
                super().handle_close()

    return Channel


def _in_lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.replace("_", "-").lower(): value for name, value in headers.items()}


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
