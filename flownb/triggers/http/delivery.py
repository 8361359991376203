"""One reply on its way to the client, and whether all of it left."""

from __future__ import annotations

import contextlib
import socket
from typing import Any
from wsgiref.types import StartResponse

from waitress.channel import ClientDisconnected

from flownb.triggers.http.replies import Reply

IDLE_SECONDS = 60


class Delivery:
    """Writing only fills waitress's buffer, and never raises. *task* is waitress's."""

    def __init__(self, task: Any, start_response: StartResponse) -> None:
        self._task, self._channel, self._start_response = task, task.channel, start_response
        self._is_written = self._is_lost = self._is_broken_off = False
        self.has_begun = False

    @property
    def can_stream(self) -> bool:
        """HTTP/1.0 ends a stream by closing, so a broken one would look like a whole one."""
        return bool(self._task.version == "1.1") and not self._is_head

    @property
    def _is_head(self) -> bool:
        return bool(self._task.request.command.upper() == "HEAD")

    def send(self, reply: Reply) -> None:
        self.begin(reply.status_line, reply.headers)
        self.end(reply.body)

    def begin(self, status_line: str, headers: list[tuple[str, str]]) -> None:
        self._start_response(status_line, headers)
        self.has_begun = True

    def write(self, data: bytes) -> bool:
        """Says whether the client is still there."""
        try:
            self._task.write(b"" if self._is_head else data)
        except ClientDisconnected:
            self._is_lost = True
        return not self._is_lost

    def end(self, data: bytes, *, break_off: bool = False) -> None:
        """Write the last of it. A stream that is broken off gets no closing chunk."""
        with self._channel.outbuf_lock:
            self._is_lost |= self._has_hung_up()
            self.write(data)
            if not break_off:
                try:
                    self._task.finish()
                except ClientDisconnected:
                    self._is_lost = True
            self._task.chunked_response = False  # or waitress would finish it again
            self._is_written, self._is_broken_off = True, break_off

    def is_over(self) -> bool:
        with self._channel.outbuf_lock:
            return self._is_written and not self._channel.total_outbufs_len

    def wait(self) -> bool:
        """Until the last byte has left, or none will. Says whether they all have."""
        channel = self._channel
        with channel.outbuf_lock:
            while channel.connected and channel.total_outbufs_len:
                if not channel.outbuf_lock.wait(IDLE_SECONDS):
                    self._is_lost = True
                    with contextlib.suppress(OSError):  # the listener sees this, and closes it
                        channel.socket.shutdown(socket.SHUT_RDWR)
                    break
            self._is_lost |= channel.has_lost_output
        return not self._is_lost

    def close(self) -> None:
        if self._is_lost or self._is_broken_off:
            raise ClientDisconnected  # the one way to have the connection dropped with no log

    def _has_hung_up(self) -> bool:
        """The first write to a client that has gone succeeds, so that cannot tell."""
        link = self._channel.socket
        try:
            return link is None or not link.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        except OSError:
            return True
