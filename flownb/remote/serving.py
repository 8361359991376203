"""A worker's life, from listening to its exit status."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from flownb.masking import mask_text
from flownb.remote import environment
from flownb.remote.background import start
from flownb.remote.environment import File
from flownb.remote.errors import ModuleError
from flownb.remote.hosting import HOSTED, Host


class Listener(Protocol):
    @property
    def lost(self) -> str | None:
        """Why it can never listen again."""

    async def start(self) -> str:
        """Returns where it listens."""

    async def stop(self) -> None:
        """Take no more, and return when all that is in hand has been answered."""


def serve_module(
    module: str,
    names: Mapping[str, Any],
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    tls_cert: File = None,
    tls_key: File = None,
) -> int:
    """Serve the ``@step`` functions and the components in *names* until SIGTERM or SIGINT.

    It listens on NATS if TINY_NATS_URL is set, else on gRPC, where *token* defaults to
    FLOWNB_TOKEN. Returns the exit status: 0 once the work in hand is done, 1 if it could not
    serve or a second signal cut it short, 2 for a mistake in what it was given.
    """

    def say(text: str) -> None:
        print(f"flownb worker {module}: {mask_text(text)}", file=sys.stderr, flush=True)

    try:
        service = Host(environment.wire_name(module), names)
        if not service.offers.steps:
            raise ValueError("the file offers no step. Put @flownb.step on its functions")
        listener = _listener(service, say, host, port, token, tls_cert, tls_key)
    except (ImportError, OSError, ValueError) as error:
        say(str(error))
        return 2
    HOSTED[service.module] = service
    try:
        with _stop_signals() as received:
            where = start(listener.start()).result()
            say(f"ready on {where}, offering {', '.join(service.offers.steps)}")
            pause = threading.Event()  # never set: a handler that took its lock could deadlock
            while not (received or listener.lost):
                pause.wait(0.05)
            if listener.lost:
                raise ModuleError(listener.lost)
            say("finishing the work in hand. Signal again to leave it")
            stopped = start(listener.stop())
            while not stopped.done() and len(received) < 2:
                pause.wait(0.02)
            return 0 if stopped.done() and not stopped.exception() else 1
    except ModuleError as error:
        say(str(error))
        return 1
    finally:
        del HOSTED[service.module]
        service.offers.tools.stop.abandon()


def _listener(
    service: Host,
    say: Callable[[str], None],
    host: str,
    port: int,
    token: str | None,
    cert: File,
    key: File,
) -> Listener:
    if url := environment.nats_url():
        environment.require("nats")
        from flownb.remote.over_nats.replica import Replica

        return Replica(url, service, say, takes_stored_hops=True)
    environment.require("grpc")
    from flownb.remote.over_grpc.server import GrpcServer

    return GrpcServer(service, host, port, environment.token(token), cert, key)


@contextlib.contextmanager
def _stop_signals() -> Iterator[list[int]]:
    received: list[int] = []
    earlier = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
