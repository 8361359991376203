"""Open connections, kept for the next request, and a deadline on all that each one does.

They are httpx transports. Its Client would share cookies between items, log every URL, and search
one pool under one lock, which grows slow with hundreds of workers.
"""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import logging
import os
import ssl
import threading
import time
import urllib.request
from typing import Any

import httpx

from flownb.masking import mask_text

MAX_IDLE = 256
IDLE_SECONDS = 30
_WRITE_BYTES = 16_384

Origin = tuple[str, str, int | None]


def origin_of(url: httpx.URL) -> Origin:
    return url.scheme, url.host, url.port


class Connection:
    """A connection to one origin, for one request at a time. It reconnects when it must."""

    def __init__(self, origin: Origin, proxy: str | None) -> None:
        self.origin = origin
        self._deadline = 0.0
        uses_tls = origin[0] == "https"
        self._transport = httpx.HTTPTransport(
            verify=_trusted_authorities() if uses_tls else _no_authorities(),
            limits=httpx.Limits(keepalive_expiry=IDLE_SECONDS),
            proxy=proxy,
        )

    def send(self, request: httpx.Request, deadline: float) -> httpx.Response:
        """The reply, with its body unread. Reading it is bound by *deadline* too."""
        self._deadline = deadline
        timeouts = dict.fromkeys(("connect", "read", "write", "pool"), self._seconds_left())
        request.extensions = {"timeout": timeouts, "trace": self._bind_new_stream}
        return self._transport.handle_request(request)

    def close(self) -> None:
        self._transport.close()

    def _seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise httpx.TimeoutException("timed out")
        return left

    def _bind_new_stream(self, event: str, details: dict[str, Any]) -> None:
        # httpx times each read alone, so a server that drips its headers would never time out.
        if not event.endswith(("connect_tcp.complete", "start_tls.complete")):
            return
        stream = details["return_value"]
        read, write = stream.read, stream.write

        def read_in_time(max_bytes: int, timeout: float | None = None) -> Any:
            return read(max_bytes, self._seconds_left())

        def write_in_time(buffer: bytes, timeout: float | None = None) -> None:
            for start in range(0, len(buffer), _WRITE_BYTES):
                write(buffer[start : start + _WRITE_BYTES], self._seconds_left())

        stream.read, stream.write = read_in_time, write_in_time


class Pool:
    """Idle connections. Taking one never waits: there are as many as there are workers."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []  # the latest used is last
        self._lock = threading.Lock()

    def take(self, url: httpx.URL) -> Connection:
        origin = origin_of(url)
        with self._lock:
            for index in reversed(range(len(self._idle))):
                if self._idle[index].origin == origin:
                    return self._idle.pop(index)
        return Connection(origin, _proxy_for(url))

    def give_back(self, connection: Connection) -> None:
        with self._lock:
            self._idle.append(connection)
            if len(self._idle) > MAX_IDLE:
                self._idle.pop(0).close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _proxy_for(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    if any(_is_in_range(url.host, entry) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in_range(host: str, entry: str) -> bool:
    """urllib matches the entries of NO_PROXY only as text."""
    network = entry.strip().replace("[", "").replace("]", "")
    with contextlib.suppress(ValueError):  # one of them is a name
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    return False


_loading_authorities = threading.Lock()  # it takes long, and every worker asks at the same moment


def _trusted_authorities() -> ssl.SSLContext:
    with _loading_authorities:
        return _load_authorities(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))


@functools.lru_cache(maxsize=1)
def _load_authorities(*environment: str | None) -> ssl.SSLContext:
    """httpx reads the *environment* itself. Here it makes a change to it load them anew."""
    return httpx.create_ssl_context()


@functools.cache
def _no_authorities() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask_text(record.getMessage()), None
    return True


# At DEBUG it logs each reply's headers, where a redirect repeats the query.
logging.getLogger("httpcore.http11").addFilter(_mask_record)
