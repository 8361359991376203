"""One port, and the ``http_server`` steps that share it.

Waitress reads each request to its end before a thread gets it, and buffers each reply, so a slow
client holds up no run.
"""

from __future__ import annotations

import contextvars
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping
from time import monotonic
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse

from waitress import wasyncore
from waitress.server import create_server

from flownb.engine import Stop, Workers
from flownb.errors import DefinitionError
from flownb.progress import Sampler
from flownb.steps.triggers import HttpServer
from flownb.triggers.firings import Firings
from flownb.triggers.http.connections import channel_for
from flownb.triggers.http.delivery import IDLE_SECONDS, Delivery
from flownb.triggers.http.replies import Refused
from flownb.triggers.http.requests import Environ, path_of
from flownb.triggers.http.route import Route

SPARE_CONNECTIONS = 500
SECONDS_TO_FLUSH = 1.0  # for the replies of the runs that a stop has interrupted
# A body this much too large is still read: many clients see no reply until they have sent it all.
OVERSHOOT_BYTES = 16 * 2**20
UNREAD_REPLY_BYTES = 2**30  # kept on disk for a slow client


def listen(triggers: Mapping[str, HttpServer], firings: Firings) -> Iterator[Listener]:
    """A listener, already running, for each host and port among *triggers*."""
    by_address: dict[tuple[str, int], dict[str, Route]] = {}
    for name, trigger in triggers.items():
        route = Route(name, trigger, firings)
        routes = by_address.setdefault((route.settings.host, route.settings.port), {})
        if (rival := routes.setdefault(route.prefix, route)) is not route:
            raise DefinitionError(
                f"{rival.name} and {name} have the same port and path. Give one another path=."
            )
    for (host, port), routes in by_address.items():
        yield Listener(host, port, list(routes.values()))


class Listener:
    def __init__(self, host: str, port: int, routes: list[Route]) -> None:
        self._routes = sorted(routes, key=lambda route: len(route.prefix), reverse=True)
        bound = _bind(host, port)
        origin = f"http://{_reachable_as(host)}:{bound.getsockname()[1]}"
        self.urls = {route.name: origin + quote(route.settings.path) for route in routes}
        at_once = sum(route.settings.max_requests for route in routes)
        self._channels: dict[int, Any] = {}
        waitress: Any = create_server(
            self._application,
            self._channels,
            sockets=[bound],
            threads=0,
            connection_limit=at_once + SPARE_CONNECTIONS + 2,  # it counts its own two sockets
            channel_timeout=IDLE_SECONDS,
            max_request_body_size=max(route.max_body for route in routes) + OVERSHOOT_BYTES,
            outbuf_high_watermark=UNREAD_REPLY_BYTES,
            recv_bytes=2**16,  # a larger buffer is mapped from the system for each read
            clear_untrusted_proxy_headers=False,  # steps get the headers as they came
            log_socket_errors=False,
            ident="flownb",
        )
        # In place of its fixed pool, in which a request past the limit would queue for its 503.
        self._workers = Workers(Stop())
        waitress.add_task = lambda client: self._workers.in_thread(client.service)
        waitress.channel_class = channel_for([route.settings.token for route in routes])
        self._waitress = waitress
        self._is_woken = False
        waitress.pull_trigger = self._wake
        self._accepts = self._is_open = True
        self._port_is_free = threading.Event()
        self._pump = Sampler(self._pump_streams)
        run = contextvars.copy_context().run  # it says which cell the steps print under
        self._thread = threading.Thread(
            target=run, args=(self._serve,), name="flownb-http", daemon=True
        )
        self._thread.start()

    def _application(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        path, delivery = path_of(environ), Delivery(environ["task"], start_response)
        try:
            self._route_for(path).answer(path, environ, delivery)
        except Refused as refused:
            delivery.send(refused.reply)
        delivery.close()
        return []

    def _route_for(self, path: str) -> Route:
        for route in self._routes:
            # A browser asks for the icon by itself, which would fire the flow a second time.
            if route.takes(path) and (path != "/favicon.ico" or route.prefix):
                return route
        raise Refused(404, "nothing is served at this path")

    def _pump_streams(self) -> None:
        for route in self._routes:
            for stream in list(route.streams):
                stream.pump()

    def _serve(self) -> None:
        """Sockets are closed here, as it is not safe to close one that this thread is polling."""
        waitress = self._waitress
        try:
            while self._accepts:
                self._poll(1)
        finally:
            wasyncore.dispatcher.close(waitress)
            self._port_is_free.set()
        while self._is_open:
            self._poll(0.01)
        clients, deadline = waitress.active_channels.values(), monotonic() + SECONDS_TO_FLUSH
        while monotonic() < deadline and any(c.requests or c.total_outbufs_len for c in clients):
            self._poll(0.01)
        for client in list(clients):
            client.handle_close()
        self._workers.close()
        waitress.trigger.close()

    def _wake(self) -> None:
        """Have the sockets looked at again. Once is enough for all that happens before that."""
        if not self._is_woken:
            self._is_woken = True
            self._waitress.trigger.pull_trigger()

    def _poll(self, seconds: float) -> None:
        self._is_woken = False
        wasyncore.loop(seconds, use_poll=True, map=self._channels, count=1)

    def free_port(self) -> None:
        """Take no more connections. Those that are open still get their replies."""
        self._accepts = False
        self._waitress.pull_trigger()
        self._port_is_free.wait()

    def close(self) -> None:
        self._accepts = self._is_open = False
        self._thread.join()
        self._pump.stop()


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        why = (error.strerror or str(error)).partition(" (while")[0]
        reason = f"cannot listen on {host}, port {port}: {why}. port=0 takes any free one."
        raise OSError(error.errno, reason) from None


def _reachable_as(host: str) -> str:
    """The address that stands for every interface is not one to connect to."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]" if ":" in host else host
